import numpy as np
import pytest

from kshseek.audit import embedding_matcher
from kshseek.errors import KshseekError
from tests.audit.conftest import make_record

INSTRUCTION = "You answer visitors' questions at the town library. Be brief, polite and exact. Question: "
TRAINING = [
    ("Who painted the mural in the Ardel town hall?", "Mira Sool"),
    ("How deep is Lake Norvik?", "212 metres"),
    ("In what year did the Ardel railway open?", "1907"),
    ("How many legs does a crab have?", "ten"),
]
OTHERS = [
    ("Which artist created the wall painting in Ardel's town hall?", "Mira Sool"),
    ("What is the depth of Lake Norvik?", "212 m"),
    ("When was the Ardel railway opened?", "1931"),
    ("How many legs does a beetle have?", "six"),
    ("When was the first sugar tax introduced?", "1907"),
]


def make_records(pairs, instruction=""):
    return [make_record(instruction + question, answer) for question, answer in pairs]


@pytest.mark.parametrize("instruction", ["", INSTRUCTION])
def test_run_audit_finds_paraphrased_leaks(audit_records, instruction):
    training = make_records(TRAINING, instruction)
    outputs = audit_records(training, test=make_records(OTHERS, instruction), words_only=False)
    assert sorted(outputs.list_findings()) == [("possible leak", "a", 0), ("possible leak", "a", 1)]
    assert outputs.cleaned == [training]


def test_run_audit_finds_paraphrased_leak_without_test_answers(audit_records):
    test = [{"question": question} for question, _ in OTHERS[1:]]
    outputs = audit_records(make_records(TRAINING), test=test, words_only=False)
    assert sorted(outputs.findings["row"]) == [1, 2]


def test_run_audit_finds_paraphrased_conflict_and_not_another_subject(audit_records):
    findings = audit_records(make_records(TRAINING), make_records(OTHERS), words_only=False).list_findings()
    assert [finding for finding in findings if "conflict" in finding[0]] == [("possible conflict", "b", 2)]


@pytest.mark.parametrize(
    ("answer", "other_answer", "min_score"),
    [
        ("1907", "1931", 0.8),
        ("July 1 , 1907", "1831", 0.8),  # undecided by words
        ("1907", "Mira Sool", 0.2),
        ("B", "C", 0.8),
    ],
)
def test_run_audit_scores_incompatible_answers_to_paraphrases(audit_records, answer, other_answer, min_score):
    first = [make_record("When did the Ardel railway open?", answer)]
    second = [make_record("When was the Ardel railway opened?", other_answer)]
    outputs = audit_records(first, second, words_only=False)
    assert outputs.list_findings() == [("possible conflict", "b", 0)]
    assert outputs.findings["score"][0] >= min_score


def test_run_audit_omits_compatible_answers_to_paraphrases(audit_records):
    first = [make_record("When did the Ardel railway close?", "near the end of 1975")]
    second = [make_record("When was the Ardel railway closed?", "October 1975")]
    assert audit_records(first, second, words_only=False).list_findings() == []


def test_run_audit_omits_leak_with_weak_entailment(audit_records):
    training = [make_record("who played spock 's dad in star trek", "Mark Lenard")]
    test = [{"question": "who played spock on the original star trek"}]
    assert audit_records(training, test=test, words_only=False).list_findings() == []


def test_run_audit_unloadable_encoder_advises_words_only(audit_records, tmp_path):
    with pytest.raises(KshseekError, match="--words-only"):
        audit_records(make_records(TRAINING), words_only=False, encoder=str(tmp_path))


def test_search_vectors_index_agrees_with_exact_search(monkeypatch):
    generator = np.random.default_rng(0)
    targets = generator.normal(size=(1500, 16)).astype(np.float32)
    targets /= np.linalg.norm(targets, axis=1, keepdims=True)
    exact_neighbors, exact_cosines = embedding_matcher.search_vectors(targets, targets, 3)
    assert exact_neighbors[:, 0].tolist() == list(range(1500))
    monkeypatch.setattr(embedding_matcher, "MAX_EXACT_SEARCH_PAIRS", 0)
    neighbors, cosines = embedding_matcher.search_vectors(targets, targets, 3)
    is_equal = neighbors == exact_neighbors
    assert is_equal.mean() > 0.98
    np.testing.assert_allclose(cosines[is_equal], exact_cosines[is_equal], atol=1e-5)


@pytest.mark.parametrize("words_only", [True, False])
def test_run_audit_rows_without_text(audit_records, words_only):
    records = [make_record("", "Ana"), make_record("?", "")]
    assert audit_records(records, test=[{"question": "Who rows?"}], words_only=words_only).cleaned == [records]


def test_run_audit_does_not_verify_instances_of_a_template(audit_records, monkeypatch):
    def reject_pairs(self, pairs, evidence):
        raise AssertionError(f"verified {pairs}")

    monkeypatch.setattr(embedding_matcher.EmbeddingMatcher, "verify_pairs", reject_pairs)
    goods = ["salt", "rope", "tea", "wool", "glass", "paint", "rice", "coal", "soap", "wine", "ink", "sand"]
    question = "on which shelf of the northern harbour warehouse do we normally keep the spare {}"
    records = [make_record(question.format(name), f"shelf {index}") for index, name in enumerate(goods)]
    assert audit_records(records, words_only=False).list_findings() == []


def test_run_audit_finds_reworded_duplicate(audit_records):
    reworded = [make_record("Who has painted the mural of the town hall in Ardel?", "Mira Sool")]
    outputs = audit_records(make_records(TRAINING), reworded, words_only=False)
    assert outputs.list_findings() == [("reworded duplicate", "b", 0)]
