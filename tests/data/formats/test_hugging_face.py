import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import datasets
import pandas as pd
import pytest

import kshseek
from kshseek.data import read_cqa
from kshseek.data.schema import CQA
from kshseek.errors import KshseekError
from tests.data.conftest import CSV, ROWS, list_rows, read_rows
from tests.servers import Hub, serve_http

pytestmark = pytest.mark.usefixtures("offline_datasets")

TEXT_FILES = {
    "trailing commas": ("train.csv", b"question,answer\nq,a,\nr,b,\n"),
    "numbers": ("train.csv", b"question,answer,id\n007,9.10,1\n\nNA,None,\n"),
    "semicolons and a title": ("train.csv", b"My quiz\nquestion;answer\nq;a, b\n"),
    "quotes in TSV": ("train.tsv", b'question\tanswer\n"Rain" is by?\ta band\nHow long?\t12"\n'),
    "gzip": ("train.csv.gz", gzip.compress(CSV.encode())),
    "JSON Lines": ("train.jsonl", b'{"question": "007", "answer": 9.10}\n'),
    "JSON": ("train.json", b'{"data": [{"question": "007", "answer": "NA"}]}'),
}


@pytest.mark.parametrize("case", TEXT_FILES)
def test_read_repository_equals_reading_the_file(write_source, case):
    path = write_source(*TEXT_FILES[case])
    pd.testing.assert_frame_equal(read_cqa(path.parent), read_cqa(path))


def test_read_repository_concatenates_files(write_source):
    write_source("train-1.csv", "question,answer\nq,a\n")
    assert read_rows(write_source("train-2.csv", "answer;question\nb;r\n").parent) == [["", "q", "a"], ["", "r", "b"]]


def test_read_repository_names_the_malformed_file(write_source):
    with pytest.raises(KshseekError, match=r"train\.csv, line 2: the header has 2 cells"):
        read_cqa(write_source("train.csv", "question,answer\nq,a,b\n").parent)


@pytest.mark.parametrize(("header_option", "content"), [("", "q~a\n"), ("  header: 0\n", "x~y\nq~a\n")])
def test_read_repository_takes_dialect_from_card(write_source, header_option, content):
    options = f"  data_files: train.csv\n  sep: '~'\n  column_names: [question, answer]\n{header_option}"
    write_source("README.md", f"---\nconfigs:\n- config_name: default\n{options}---\n")
    assert read_rows(write_source("train.csv", content).parent) == [["", "q", "a"]]


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize(
    ("header", "extra_columns", "columns"),
    [
        pytest.param(["support", "question", "correct_answer"], {"distractor1": "x"}, None, id="sciq"),
        pytest.param(CQA, {"ticker": "NA", "filing": "2023_10K"}, None, id="financial"),
        pytest.param(CQA, {}, None, id="trivia"),
        pytest.param(["summary", *CQA[1:]], {"is_hallucination": 0, "line_id": 1}, {"context": "summary"}, id="llm"),
    ],
)
def test_read_repository_reads_schemas_of_the_paper(tmp_path, suffix, header, extra_columns, columns):
    frame = pd.DataFrame(ROWS, columns=header).assign(**extra_columns)
    path = tmp_path / f"train.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    rows = read_cqa(tmp_path, columns=columns)
    assert list_rows(rows) == ROWS
    assert list(rows.columns) == [*CQA, *extra_columns]


def test_read_repository_selects_config_and_split(tmp_path, write_source):
    card = "---\nconfigs:\n- config_name: soccer\n  data_dir: soccer\n- config_name: basketball\n  data_dir: nba\n---\n"
    write_source("README.md", card)
    answers = [str({"text": text, "offset": [3, 4]}) for text in ("007", "")]
    for stem in ("soccer/train", "nba/train", "nba/test"):
        frame = pd.DataFrame({"context": [None, "c"], "question": stem, "answer": answers})
        write_source(f"{stem}.csv", frame.to_csv())
    assert read_rows(tmp_path, config="basketball", split="test") == [["", "nba/test", "007"], ["c", "nba/test", ""]]
    with pytest.raises(KshseekError, match="no split 'validation'"):
        read_cqa(tmp_path, config="basketball", split="validation")


@pytest.mark.usefixtures("three_row_limit")
def test_read_repository_checks_row_count_of_card_before_reading(write_source):
    write_source("README.md", "---\ndataset_info:\n  splits: [{name: train, num_examples: 4}]\n---\n")
    with pytest.raises(KshseekError, match="limit of 3 rows"):
        read_cqa(write_source("train.csv", "question,answer\nmalformed\n").parent)


def test_read_dataset_applies_selection_and_split(tmp_path):
    dataset = datasets.Dataset.from_pandas(pd.DataFrame(ROWS, columns=CQA))
    splits = datasets.DatasetDict(train=dataset, test=dataset.select([2, 0]))
    splits.save_to_disk(tmp_path)
    assert read_rows(dataset) == read_rows(splits) == read_rows(tmp_path) == ROWS
    assert read_rows(splits, split="test") == read_rows(tmp_path, split="test") == [ROWS[2], ROWS[0]]
    with pytest.raises(KshseekError, match="no split 'dev'"):
        read_cqa(splits, split="dev")


# The libraries read the Hub's address when they are imported, so the Hub is read in a subprocess.
READ_HUB_SCRIPT = """
import json, sys, datasets
from kshseek.data import read_cqa
datasets.config.USE_PARQUET_EXPORT = False  # that would query a second service
results = {}
for name in sys.argv[1:]:
    try:
        results[name] = read_cqa(name).to_numpy().tolist()
    except ValueError as error:
        results[name] = str(error)
print(json.dumps(results))
"""


def test_read_hub_dataset_equals_reading_the_file_or_names_the_refusal(write_source, tmp_path):
    hub = Hub()
    expected = {}
    for index, (file_name, content) in enumerate(TEXT_FILES.values()):
        hub.commit(f"datasets/mine/set{index}", {file_name: content})
        expected[f"mine/set{index}"] = read_cqa(write_source(file_name, content)).to_numpy().tolist()
    hub.commit("datasets/mine/forbidden", {"train.csv": CSV.encode()})

    def respond(request):
        if "forbidden/resolve" in request.path:
            return 403, {}, {"X-Error-Message": "The token lacks permission"}
        return hub(request)

    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment["PYTHONPATH"] = str(Path(kshseek.__file__).parent.parent)
    with serve_http(respond) as address:
        environment |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "cache"), "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
        command = [sys.executable, "-c", READ_HUB_SCRIPT, *expected, "mine/forbidden"]
        results = json.loads(subprocess.check_output(command, env=environment, cwd=tmp_path))
    message = results.pop("mine/forbidden")
    assert results == expected
    assert "403 Forbidden: The token lacks permission" in message
    assert "connection" not in message
