import pytest

from tests.audit.conftest import make_record

VAULT = "How cold is the Norvik vault?"


def list_conflicts(outputs):
    return [finding for finding in outputs.list_findings() if "conflict" in finding[0]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("40", "-40"),
        ("C#", "C++"),
        ("safe", "not safe"),
        ("vitamin K", "vitamin A"),
        ("Oslo", "Bergen"),
        ("2-0", "0-2"),
        ("7 mW", "7 MW"),
        ("The Norvik vault is kept at 4 degrees all year.", "The Norvik vault is kept at 9 degrees all year."),
    ],
)
def test_run_audit_contradiction_is_definite_only_across_files(audit_records, first, second):
    records = [make_record(VAULT, first), make_record(VAULT, second)]
    outputs = audit_records(records[:1], records[1:])
    assert outputs.list_findings() == [("conflict", "b", 0)]
    assert outputs.cleaned == [records[:1], records[1:]]
    assert audit_records(records).list_findings() == [("possible conflict", "a", 1)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("No", "False."),
        ("0.5", "1/2"),
        ("1000", "1,000"),
        ("2.5 kg", "2500 g"),
        ("2001-04-17", "17 April 2001"),
        ("Icy", "The Norvik vault is icy."),
        (
            "Bring a thick coat, gloves, boots, a scarf and tea.",
            "Most visitors find 2 hours inside quite long enough, even in summer.",
        ),
    ],
)
def test_run_audit_compatible_answers_are_no_conflict(audit_records, first, second):
    assert list_conflicts(audit_records([make_record(VAULT, first)], [make_record(VAULT, second)])) == []


@pytest.mark.parametrize(
    ("first_fields", "second_fields", "expected"),
    [
        ({"id": 1}, {"id": 2}, ["conflict"]),
        ({"vault_id": "north"}, {"vault_id": "north"}, ["conflict"]),
        ({"vault_id": "north"}, {"vault_id": "south"}, ["possible conflict"]),
        ({}, {"date": "2011"}, ["possible conflict"]),
        ({}, {"question": VAULT.lower()}, ["possible conflict"]),
        ({"context": "It is 4 degrees."}, {"context": "It is 9 degrees."}, ["possible conflict"]),
        ({"choices": ["4 degrees", "9 degrees"]}, {"options": ["9 degrees", "4 degrees"]}, ["conflict"]),
        ({"choices": ["4 degrees", "5 degrees"]}, {"options": ["8 degrees", "9 degrees"]}, []),
        ({"image": "1.png"}, {"image": "2.png"}, []),
        ({}, {"question": "How cold is the Ardel vault?"}, []),
    ],
)
def test_run_audit_other_fields_weaken_a_conflict(audit_records, first_fields, second_fields, expected):
    first = make_record(VAULT, "4 degrees") | first_fields
    second = make_record(VAULT, "9 degrees") | second_fields
    assert audit_records([first], [second]).findings["kind"].tolist() == expected


def test_run_audit_other_passage_in_one_file_is_no_conflict(audit_records):
    records = [make_record(VAULT, answer, context=f"It is {answer}.") for answer in ("4 degrees", "9 degrees")]
    assert audit_records(records).list_findings() == []


def test_run_audit_answer_in_the_passage_has_priority(audit_records):
    records = [make_record("Where is it?", answer, context="It lies under Ardel.") for answer in ("Oslo", "Ardel")]
    assert audit_records(records).list_findings() == [("conflict", "a", 0)]


def test_run_audit_many_spellings_are_one_answer(audit_records):
    spellings = ["Oslo", "Oslo.", "oslo", "It is Oslo", "Oslo, Norway", "OSLO!", "In Oslo"]
    question = "Where is the Norvik office?"
    outputs = audit_records([make_record(question, answer) for answer in spellings], [make_record(question, "Bergen")])
    assert list_conflicts(outputs) == [("conflict", "b", 0)]


def test_run_audit_open_ended_prompt_has_no_conflict(audit_records):
    jokes = [make_record("Next joke, please.", f"joke {number}") for number in range(40)]
    assert audit_records(jokes[:20], jokes[20:]).list_findings() == []


def test_run_audit_other_instruction_is_no_conflict(audit_records):
    words = ["the old house", "a red door", "my small dog"]
    french = [make_record(f"Translate to French: {text}", f"le {index}") for index, text in enumerate(words)]
    german = [make_record(f"Translate to German: {text}", f"das {index + 5}") for index, text in enumerate(words)]
    assert audit_records(french, german).list_findings() == []


def test_run_audit_remove_conflict_keeps_the_trusted_side(audit_records):
    trusted = [make_record(VAULT, "4 degrees")]
    others = [make_record(VAULT, "9 degrees", id=number) for number in range(3)] + [make_record("Who rows?", "Ana")]
    assert audit_records(trusted, others, remove=["conflict"]).cleaned == [trusted, others[3:]]


def test_run_audit_row_has_few_findings(audit_records):
    records = [make_record(VAULT, "4 degrees", batch=number) for number in range(200)]
    outputs = audit_records(records, test=records)
    assert outputs.findings.groupby("row").size().max() <= 4
    assert "200 of 200 test questions leaked, in 200 training rows" in outputs.summary
