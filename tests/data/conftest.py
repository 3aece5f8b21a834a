import json

import datasets
import openpyxl
import pandas as pd
import pytest

from kshseek.data import read_cqa
from kshseek.data.schema import CQA

PASSAGE = "The Brill kiln burns gorse."
OTHER_PASSAGE = "It is cold in May."
QUESTION = "What does the Brill kiln burn?"
ANSWER = "gorse"
RECORD = {"question": QUESTION, "answer": ANSWER}

# Text that a careless reader would turn into numbers or missing values, or split.
ROWS = [["Zoë, 東京", "Who?", "007"], ["", "Which?", "NA"], ['a "b"\nc', "Version?", "9.10"], ["x; y", "", "None"]]
CSV = 'context,question,answer\n"Zoë, 東京",Who?,007\n,Which?,NA\n"a ""b""\nc",Version?,9.10\n"x; y",,None\n'


def make_message(role, content, **fields):
    return {"role": role, "content": content, **fields}


USER = make_message("user", QUESTION)
ASSISTANT = make_message("assistant", ANSWER)
TOOL_CALL = make_message("assistant", None, tool_calls=[{"function": {"name": "look", "arguments": "{}"}}])


def list_rows(frame):
    return frame[CQA].to_numpy().tolist()


def read_rows(source, **options):
    return list_rows(read_cqa(source, **options))


def save_records(records, path):
    if path.suffix == ".csv":
        pd.DataFrame(records).to_csv(path, index=False)
    else:
        path.write_text("\n".join(map(json.dumps, records)))
    return path


def make_workbook(*rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


@pytest.fixture
def write_source(tmp_path):
    """Write text, bytes or a workbook to a file under `tmp_path`, and return its path."""

    def write_content(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, openpyxl.Workbook):
            content.save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture
def offline_datasets(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path_factory.mktemp("cache"))
    monkeypatch.setattr(datasets.config, "DOWNLOADED_DATASETS_PATH", tmp_path_factory.mktemp("downloads"))


@pytest.fixture
def three_row_limit(monkeypatch):
    monkeypatch.setattr("kshseek.data.formats.table.MAX_ROWS", 3)
