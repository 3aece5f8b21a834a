import gzip

import pandas as pd
import pytest

from kshseek.data import read_cqa, write_without
from kshseek.data.schema import CQA
from kshseek.errors import KshseekError
from tests.data.conftest import CSV, ROWS, read_rows

SEMICOLON_CSV = pd.DataFrame(ROWS, columns=CQA).to_csv(sep=";", index=False)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CSV, id="plain"),
        pytest.param("\ufeff" + CSV.replace("\n", "\r\n"), id="BOM and CRLF"),
        pytest.param(CSV.replace("\n", "\r"), id="CR"),
        pytest.param("Question\nExported, by me, on a, Monday\n\n" + CSV, id="title"),
        pytest.param(CSV.replace("context,question,answer", "Passage ,QUESTION,Correct Answer"), id="other names"),
        pytest.param(CSV.replace("answer\n", "answer,,\n").rstrip(), id="empty columns"),
        pytest.param(SEMICOLON_CSV, id="semicolons"),
        pytest.param("sep=;\n" + SEMICOLON_CSV, id="sep line"),
    ],
)
def test_read_delimited_accepts_dialects(write_source, text):
    pd.testing.assert_frame_equal(read_cqa(write_source("a.CSV", text)), pd.DataFrame(ROWS, columns=CQA))


def test_read_delimited_skips_space_after_delimiter(write_source):
    assert read_rows(write_source("a.csv", 'question, answer\nWhere?, "Oslo, Norway"\n')) == [
        ["", "Where?", "Oslo, Norway"]
    ]


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param([['"Help!" is by?', "a band"]], id="text after the closing quote"),
        pytest.param([["First word?", '"Once'], ["Which?", "oak"], ["How long?", '12"']], id="quotes three rows apart"),
        pytest.param([['"Once starts what?', "tales"], ['A foot is 12"', "yes"]], id="quotes in the first column"),
        pytest.param([['"Long, is it?', '12"']], id="quotes in one row"),
        pytest.param([["First word?", '"Once'], ["Which?", "oak"]], id="no closing quote"),
        pytest.param([["Which song?", '"Rain"'], ["How long?", '12"']], id="a quotation beside a stray quote"),
    ],
)
def test_read_delimited_keeps_quotes_of_unquoted_tsv(write_source, rows):
    path = write_source("a.tsv", "question\tanswer\n" + "".join("\t".join(row) + "\n\n" for row in rows))
    assert read_rows(path) == [["", *row] for row in rows]


def test_read_delimited_keeps_quotes_of_tsv_with_short_rows(write_source):
    path = write_source("a.tsv", 'question\tanswer\tnote\nq\t"Once\nr\toak\tok\ns\t12"\n')
    assert read_cqa(path).answer.tolist() == ['"Once', "oak", '12"']


@pytest.mark.parametrize("answer", ['say "hi"', "two\nlines", "a\ttab", "def f():\n\treturn 1"])
def test_read_delimited_unquotes_quoted_tsv(write_source, answer):
    text = pd.DataFrame({"question": ["q", "r"], "answer": [answer, "b"]}).to_csv(sep="\t", index=False)
    assert read_cqa(write_source("a.tsv", text)).answer.tolist() == [answer, "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ('Topic,Text\nTools?,saw; awl; file\n"Oak, ash?",oak\n', r"it has \['Topic', 'Text'\].*columns="),
        ('question,answer\n"q\nq",a\nq,a, b\n', "line 4: the header has 2 cells and this row 3"),
        ("question,answer\nq,a\nmore\n", "line 3: the header has 2 cells and this row 1"),
        ('question,answer\nq,"a\nq,b\n', "line 2: a quoted cell is not closed"),
        ("question,answer\nq,a\nquestion,answer\n", "line 3: the header is repeated"),
        ("question,answer\nq,é\n".encode("cp1252"), "line 2: not UTF-8"),
    ],
)
def test_read_delimited_rejects_malformed_file(write_source, content, message):
    with pytest.raises(KshseekError, match=f"a.csv.*{message}"):
        read_cqa(write_source("a.csv", content))


@pytest.mark.usefixtures("three_row_limit")
def test_read_delimited_counts_rows_not_lines(write_source):
    assert len(read_cqa(write_source("a.csv", "Title\nquestion,answer\n" + 'q,"a\nb\nc"\n' * 3))) == 3


def test_serialize_copies_retained_lines_exactly(write_source, tmp_path):
    header = "\ufeffMy quiz\r\n\r\nQ;answer\r\n;\r\n"
    retained = '"é";007'
    source = write_source("in.csv.gz", gzip.compress(f'{header}"two\r\nlines";1\r\n{retained}'.encode()))
    output = write_without(source, [0], tmp_path / "out", columns={"question": "Q"})
    assert gzip.decompress(output.read_bytes()).decode() == header + retained
