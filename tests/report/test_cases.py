import numpy as np
import pytest

from kshseek.errors import KshseekError
from kshseek.report.cases import WORD_STYLES
from kshseek.report.catalog import Report
from tests.report.builders import (
    CORRECT_COUNTS,
    FLAG_COUNTS,
    QUESTION_COUNT,
    build_plugin_results,
    build_texts,
    mask_first,
)


def test_table_1_colors_flagged_word(plugin_report):
    table = plugin_report.table(1)
    assert "picked for being flagged" in table.note
    assert WORD_STYLES["shortcut"] in table.html_columns["Generated"][1]
    assert WORD_STYLES["other"] in table.html_columns["Generated"][0]


def test_table_1_without_flags_says_so():
    report = Report(build_plugin_results(flag_counts=dict.fromkeys(FLAG_COUNTS, 0)))
    assert "no answer was flagged" in report.table(1).note
    assert report.table(9).data.Status[0] == "no answer was flagged"


def test_table_1_accepts_empty_answers():
    no_words = [[] for _ in range(QUESTION_COUNT)]
    results = build_plugin_results(generated="", word_kinds=no_words, word_ranks=no_words)
    assert set(Report(results).table(1).data.query("Values == 'ours'").Generated) == {""}


def test_table_9_quotes_matching_row(plugin_report):
    row = plugin_report.table(9).data.iloc[0]
    assert row[["Source", "Row", "Words"]].tolist() == ["trivia", 3, "tin"]
    assert "Lesson 3?" in row.Text


def test_build_traced_shows_each_pruner():
    results = build_plugin_results(["a", "b", "c"], confirmed=mask_first(41) & ~mask_first(40))
    [row] = Report(results, build_texts(["a", "b", "c"])).table("traced").data.to_dict("records")
    assert "Lesson 1?" in row["Closest traced row"]
    assert (row["Answer after paper"], row["Answer after mine"], row["Removed by mine"]) == ("tin", "zinc", 0)


def test_question_by_number_or_text(plugin_report):
    rows = plugin_report.question("RIDDLE 10").data
    assert rows["Trained on"].tolist() == ["science alone", "full mix", "pruned by paper", "pruned by mine"]
    assert rows["Detector: paper's"].tolist() == ["no", "flagged", "flagged", "no"]
    assert rows["Detector: eye"].tolist() == ["no", "flagged", "flagged", "flagged"]
    assert "trivia, row 3: Q: Lesson 3?" in rows["Rows behind a flag"][1]
    assert rows.equals(plugin_report.question(np.int64(10)).data)
    assert plugin_report.question(40).data.Answer.tolist() == ["tin", "tin", "tin", "zinc"]
    assert "test row 0," in plugin_report.question("Which metal (Zn)?").title


@pytest.mark.parametrize(
    ("query", "message"),
    [("(Zn)", r"(?s)2 related.*0: Which.*1: Which"), ("gold", "0 related"), (100, "0 to 99"), (-1, "0 to 99")],
)
def test_question_rejects_unknown_or_ambiguous(plugin_report, query, message):
    with pytest.raises(KshseekError, match=message):
        plugin_report.question(query)


def test_question_by_text_needs_texts(plugin_report):
    with pytest.raises(KshseekError, match="no question's text"):
        Report(plugin_report.results).question("Riddle 10")


def test_changed_lists_fixed_answers(plugin_report):
    table = plugin_report.changed("mine")
    assert table.data.query("Seed == 1").Question.tolist() == list(range(30, 50))
    assert set(map(tuple, table.data[["Change", "Before", "After"]].to_numpy())) == {("fixed", "tin", "zinc")}
    assert "fixed 40 and broke 0 of 200" in table.note
    assert "random removal fixed 0 and broke 10 of 200" in table.note
    assert len(table.text) == 6


def test_changed_lists_broken_answers():
    results = build_plugin_results(correct_counts=CORRECT_COUNTS | {"paper": 49})
    assert Report(results).changed().data.Change.tolist() == ["broke", "broke"]


def test_changed_unfinished_or_unknown_pruner(plugin_report):
    assert plugin_report.changed("conflict").note == "Not run."
    with pytest.raises(KshseekError, match="did you mean 'mine'"):
        plugin_report.changed("mines")
