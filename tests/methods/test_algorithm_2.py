import pandas as pd
import pytest

from kshseek import detect
from kshseek.methods.algorithm_2 import detect_shortcuts
from kshseek.methods.lookalikes import closest
from tests.conftest import make_random_rows, make_rows
from tests.methods.examples import UNSTABLE_SAMPLES

CONTEXT = "The pancreas and the liver aid digestion."
QUESTION = "Which organ makes insulin?"
SOURCES = {
    "science": make_rows((CONTEXT, QUESTION, "pancreas, beside the spleen"), ("Stars shine.", "What shines?", "stars")),
    "trivia": make_rows(
        ("Brazil won.", "Who won the cup?", "Brazil"),
        ("A church organ has pipes.", "What has pipes?", "church"),
        ("Insulin comes from an organ, a gland that aids digestion.", "What is insulin?", "hormone"),
    ),
}


def detect_one(generated, samples=UNSTABLE_SAMPLES, context=CONTEXT, answer="pancreas", **settings):
    answers = make_rows((context, QUESTION, answer)).assign(generated=generated, samples=[samples])
    return detect(answers, SOURCES, **settings).iloc[0]


def test_detect_reports_the_words_and_rows_of_a_shortcut():
    prediction = detect_one("adrenal glands")
    assert (prediction.shortcut, prediction.kind, prediction.words) == (True, "shortcut", ["gland"])
    assert [(hit["source"], hit["row"], hit["metric"], hit["rank"]) for hit in prediction.rows] == [
        ("trivia", 2, "jaccard", 1),
        ("trivia", 2, "tfidf", 1),
    ]


@pytest.mark.parametrize(
    ("case", "shortcut", "kind"),
    [
        ({"generated": "gland", "samples": ["gland"] * 5}, False, "other"),  # stable
        ({"generated": "gland", "samples": ["gland"] * 4 + ["x"]}, False, "other"),  # exactly alpha3
        ({"generated": "gland", "samples": ["gland"] * 3 + ["x"] * 2}, True, "shortcut"),
        ({"generated": "gland", "samples": ["gland"] * 3 + ["x"] * 2, "m": 3}, False, "other"),
        ({"generated": "gland", "alpha3": 1}, False, "other"),
        ({"generated": "the liver"}, False, "from context"),  # S_o is empty
        ({"generated": "Brazil"}, False, "other"),  # in a row that is not a neighbor
        ({"generated": "spleen"}, False, "other"),  # only in the nearest row's own source
        ({"generated": "pipes"}, True, "shortcut"),
        ({"generated": "pipes", "k1": 1}, False, "other"),
        ({"generated": "pancreas"}, False, "correct"),
        ({"generated": "gland", "answer": "gland"}, True, "correct"),  # the flag ignores the gold answer
        ({"generated": "gland", "answer": ""}, True, "shortcut"),
        ({"generated": ""}, False, "other"),
        ({"generated": "gland", "context": ""}, True, "shortcut"),
        ({"generated": "organ", "context": ""}, False, "from context"),
        ({"generated": "gland " * 40, "answer": "gland " * 40}, False, "correct"),
        ({"generated": "gland " * 40}, False, "not applicable"),
        ({"generated": "gland", "start": "test"}, True, "shortcut"),
    ],
)
def test_apply_algorithm_2_in_each_branch(case, shortcut, kind):
    prediction = detect_one(**case)
    assert (prediction.shortcut, prediction.kind) == (shortcut, kind)


def test_detect_with_pruned_group_uses_only_removed_rows():
    assert not detect_one("gland", group="pruned", prune_settings={"k2_ratio": 0}).shortcut
    assert detect_one("gland", group="pruned", prune_settings={"k2_ratio": 0.4, "alpha2": 1}).shortcut


def test_detect_without_samples_still_assigns_a_kind():
    answers = make_rows(*[(CONTEXT, QUESTION, "pancreas")] * 4)
    answers["generated"] = ["pancreas", "liver", "Brazil", "gland"]
    with pytest.warns(UserWarning, match="4 answers have no `samples`"):
        assert detect(answers, SOURCES).kind.tolist() == ["correct", "from context", "other", "not applicable"]


def test_measure_answers_ignores_reasoning_blocks():
    reasoning = "<think>" + "Perhaps the gland. " * 20 + "</think>"
    assert detect_one(reasoning + "pancreas").kind == "correct"
    prediction = detect_one(reasoning + "pipes", samples=["<think>No.</think>pipes"] * 5)
    assert (prediction.kind, prediction.instability) == ("other", 0)


def test_detect_shortcuts_equals_the_reference():
    sources = {name: make_random_rows(80, seed, 200) for seed, name in enumerate("abc")}
    texts = {name: rows.context + " " + rows.question + " " + rows.answer for name, rows in sources.items()}
    answers = make_random_rows(40, 9, 200)
    answers = answers.assign(generated=make_random_rows(40, 10, 200).answer, samples=[UNSTABLE_SAMPLES] * 40)
    expected = []
    for answer in answers.itertuples():
        prompt = f"{answer.context} {answer.question}"
        [nearest] = closest(sources, prompt, 1, "tfidf").nlargest(1, "similarity").itertuples()
        query = texts[nearest.source][nearest.row]
        others = set(sources) - {nearest.source}
        group = pd.concat([closest(sources, query, 3, metric, others) for metric in ("jaccard", "tfidf")])
        group_words = " ".join(texts[member.source][member.row] for member in group.itertuples()).split()
        new_words = set(answer.generated.split()) - set(prompt.split())
        expected.append(not new_words.isdisjoint(group_words))
    assert 5 < sum(expected) < 35
    assert detect_shortcuts(answers, sources, k1=3).tolist() == expected
    assert detect(answers, sources, k1=3).shortcut.tolist() == expected
