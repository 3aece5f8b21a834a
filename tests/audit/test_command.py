import re
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from kshseek import read_cqa
from kshseek.audit.command import run_audit
from kshseek.audit.inputs import read_named_files
from kshseek.errors import KshseekError
from tests.audit.conftest import write_records
from tests.conftest import make_rows

VAULT = "How cold is the Norvik vault?"
FILES = ["=faq.csv", "chat.jsonl"]
OUTPUT = Path("out")


def audit_files(files=FILES, output_directory=OUTPUT, **options):
    return run_audit(files, output_directory, **{"test": "test.csv", "words_only": True} | options)


def read_cleaned_answers():
    return read_cqa("out/cleaned/chat.jsonl")["answer"].tolist()


@pytest.fixture
def mix_directory(working_directory):
    rows = make_rows(("", VAULT, "4 degrees"), ("", "=Who is the agent?", "007"), ("", "=Who is the agent?", "007"))
    rows.assign(id=["01", "02", "03"]).to_csv(FILES[0], index=False, sep=";", lineterminator="\r\n")
    chats = []
    for question, answer in [(VAULT, "9 degrees"), ("Who rows?", "Ana"), ("who swims", "Bo"), ("Why?", "So")]:
        chats.append({"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]})
    write_records(Path(FILES[1]), chats)
    Path("test.csv").write_text("question\nWho rows?\nWho swims?\nWho sails?\n")
    return working_directory


def test_run_audit_writes_each_file_in_its_format(mix_directory):
    summary = audit_files()
    assert summary.startswith("Definite: 1 of 3 test questions leaked, in 1 training row; 1 conflict; 1 duplicate.")
    original_lines = Path(FILES[0]).read_bytes().splitlines(keepends=True)
    assert Path("out/cleaned/=faq.csv").read_bytes() == b"".join(original_lines[:-1])
    assert read_cleaned_answers() == ["9 degrees", "Bo", "So"]
    assert not pd.read_csv("out/findings.csv").map(lambda cell: str(cell).startswith("=")).any(axis=None)


@pytest.mark.parametrize(
    ("kinds", "expected"), [(["conflicts"], ["Bo", "So"]), (["conflict", "possible-leak"], ["So"])]
)
def test_run_audit_removes_kinds(mix_directory, kinds, expected):
    audit_files(remove=kinds)
    assert read_cleaned_answers() == expected


@pytest.mark.parametrize("csv_options", [{}, {"sep": ";", "encoding": "utf-8-sig"}])
def test_run_audit_applies_reviewed_findings(mix_directory, csv_options):
    audit_files()
    findings = pd.read_csv("out/findings.csv")
    findings[findings["kind"] == "conflict"].to_csv("remove.csv", index=False, **csv_options)
    findings[findings["action"] == "removed"].to_csv("keep.csv", index=False, **csv_options)
    audit_files(remove=["remove.csv"], keep="keep.csv")
    assert read_cleaned_answers() == ["Ana", "Bo", "So"]
    assert Path("out/cleaned/=faq.csv").read_bytes() == Path(FILES[0]).read_bytes()
    assert pd.read_csv("out/findings.csv")["action"].tolist() == ["kept", "removed", "kept", "left"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "out/findings.csv"}, "would replace it"),
        ({"remove": ["out/findings.csv"]}, "would replace it"),
        ({"remove": ["conflit"]}, "neither a file nor a kind"),
        ({"remove": ["row.csv"]}, "numbered 0 to 3"),
        ({"keep": "name.csv"}, "'chats'"),
        ({"keep": "test.csv"}, "`source` and `row`"),
        ({"test": "chat.jsonl"}, "as a source and as the test file"),
        ({"files": ["chat.jsonl", "./chat.jsonl"]}, "given twice"),
        ({"columns": {"answer": "reply"}}, "no file has a column 'reply'"),
        ({"sheet": "FAQ"}, "needs an .xlsx file"),
        ({"encoder": "mine"}, "--words-only uses no model"),
        ({"output_directory": Path()}, "not ours"),
    ],
)
def test_run_audit_rejects_bad_input_and_changes_nothing(mix_directory, options, message):
    audit_files()
    Path("row.csv").write_text("source,row\nchat,4\n")
    Path("name.csv").write_text("source,row\nchats,0\n")
    contents = {path: path.read_bytes() for path in mix_directory.rglob("*") if path.is_file()}
    with pytest.raises(KshseekError, match=re.escape(message)):
        audit_files(**options)
    assert contents == {path: path.read_bytes() for path in mix_directory.rglob("*") if path.is_file()}


def test_run_audit_names_equal_files_apart_and_leaves_no_stale_file(working_directory):
    for name, column in (("a", "answer"), ("b", "gist")):
        Path(name).mkdir()
        Path(name, "train.csv").write_text(f"question,{column}\nWho is {name}?,{name}\n")
    files = ["a/train.csv", "b/train.csv"]
    assert list(read_named_files(files, columns={"answer": "gist"})) == ["a-train", "b-train"]
    audit_files(files, test=None, columns={"answer": "gist"})
    assert sorted(path.name for path in OUTPUT.glob("cleaned/*")) == ["a-train.csv", "b-train.csv"]
    audit_files(files[:1], test=None)
    assert [path.name for path in OUTPUT.glob("cleaned/*")] == ["train.csv"]


@pytest.mark.parametrize("column", ["remarks", None])
def test_run_audit_accepts_the_advised_column_option(working_directory, column):
    remark = "This entry was read by the harbour office in the autumn, and approved for the notice board at the quay."
    rows = pd.DataFrame({"question": ["Who rows?", "Who swims?"], "answer": ["Ana", "Bo"], "remarks": remark})
    rows.to_csv("faq.csv", index=False)
    with pytest.raises(KshseekError, match="--column context=remarks"):
        audit_files(["faq.csv"], test=None)
    assert "omit 0 of 2 rows" in audit_files(["faq.csv"], test=None, columns={"context": column})


def test_run_audit_accepts_the_advised_sheet_option_and_keeps_other_sheets(working_directory):
    workbook = openpyxl.Workbook()
    for title in ("Boats", "Fares"):
        sheet = workbook.create_sheet(title)
        for cells in (["question", "answer"], ["Who rows?", "Ana"], ["Who rows?", "Ana"]):
            sheet.append(cells)
    workbook.save("faq.xlsx")
    with pytest.raises(KshseekError, match="--sheet Boats"):
        audit_files(["faq.xlsx"], test=None)
    audit_files(["faq.xlsx"], test=None, sheet="Boats")
    assert [len(read_cqa("out/cleaned/faq.xlsx", split=title)) for title in ("Boats", "Fares")] == [1, 2]
