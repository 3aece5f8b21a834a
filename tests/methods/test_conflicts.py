import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshseek import prune, read_cqa
from kshseek.text.answers import Comparison, compare_answers

QUESTION = "Which gas do plants release?"
INSTRUCTION = "You are a patient tutor for a school. Read the question with care, and reply with a short phrase only. "


def make_source(answers, question=QUESTION, **columns):
    return pd.DataFrame({"question": question, "answer": answers, **columns})


def list_removed(sources, protect):
    removed = prune(sources, protect, method="conflict").removed
    return list(zip(removed.source, removed.position, strict=True))


def list_removed_positions(protected, other):
    return [position for _, position in list_removed({"protected": protected, "other": other}, "protected")]


@pytest.mark.parametrize(
    ("question", "protected_answer", "answer", "is_removed"),
    [
        ("How cold is the tarn?", "-12", "12", True),
        ("Which tool runs the mill?", "F#", "F", True),
        ("Is the tarn deep?", "deep", "not deep", True),
        ("What do sloes hold?", "vitamin A", "vitamin E", True),
        ("Who keeps the old mill key?", "Ilse keeps the old mill key", "Bo keeps the old mill key", True),
        ("How far is the mill?", "3,000", "three thousand", False),
        ("How far is the mill?", "2.5 km", "2500 metres", False),
        ("What does the smith forge?", "knives", "a knife", False),
        ("When did the mill open?", "4 June 1820", "June 1820", False),
        ("When did the mill open?", "4 June 1820", "04/06/1820", False),
        ("Who tuned the harp?", "Ilse", "<think>Not Bo.</think>Ilse", False),
        ("Who tuned the harp?", "Ilse", "", False),
        ("Name a tree.", "elm", "oak", False),
        ("Roll a die.", "2", "5", False),
    ],
)
def test_prune_conflicts_requires_contradiction(question, protected_answer, answer, is_removed):
    removed = list_removed_positions(make_source([protected_answer], question), make_source([answer], question))
    assert bool(removed) is is_removed


@pytest.mark.parametrize("prefix", ["", INSTRUCTION])
@pytest.mark.parametrize(
    ("question", "is_removed"),
    [
        ("Can you tell me who kept the Tarn mill key in 1820", True),
        ("Who kept the Fell mill key in 1820?", False),
        ("Who kept the Tarn mill key in 1830?", False),
        ("Who kept the spare Tarn mill key in 1820?", False),
    ],
)
def test_prune_conflicts_requires_same_question(prefix, question, is_removed):
    protected = make_source(["Ilse"], prefix + "Who kept the Tarn mill key in 1820?")
    assert bool(list_removed_positions(protected, make_source(["Sven"], prefix + question))) is is_removed


def test_prune_conflicts_reports_partner():
    sources = {"s": make_source(["heart", "oxygen"], ["What pumps blood?", QUESTION]), "t": make_source(["argon"])}
    [removed] = prune(sources, "s", method="conflict").removed.itertuples()
    assert (removed.source, removed.row, removed.partner_source, removed.partner_row) == ("t", 0, "s", 1)
    assert (removed.score, removed.why, removed.shared_words) == (1, "conflict", ["gas", "plant", "release"])


def test_prune_conflicts_requires_same_choices():
    protected = make_source(["A"], choices=[["oxygen", "neon"]])
    other = make_source(["A", "B", "A"], choices=[["neon", "oxygen"], ["neon", "oxygen"], ["steam", "neon"]])
    assert list_removed_positions(protected, other) == [0]


@pytest.mark.parametrize("column", ["context", "image", "garden_id", "gardenId", "country", "date"])
def test_prune_conflicts_requires_same_subject(column):
    protected = make_source(["oxygen"], **{column: ["first"]})
    other = make_source(["argon", "argon"], **{column: ["second", "first"]})
    assert list_removed_positions(protected, other) == [1]


def test_prune_conflicts_compares_nested_metadata():
    protected = make_source(["oxygen"], details=[{"garden": 1}])
    other = make_source(["argon", "argon"], details=[{"garden": 2}, {"garden": 1}])
    assert list_removed_positions(protected, other) == [1]


def test_prune_conflicts_keeps_other_question_about_passage():
    context = "The old Tarn mill shop opens at 9 am."
    protected = make_source(["9 am"], "When does the old Tarn mill shop open?", context=context)
    other = make_source(["5 pm"], "When does the old Tarn mill shop close?", context=context)
    assert list_removed_positions(protected, other) == []


def test_prune_conflicts_keeps_row_under_system_prompt():
    turns = [("system", "Reply in Spanish."), ("user", "Which colour is snow?"), ("assistant", "blanco")]
    chat = pd.DataFrame({"messages": [[{"role": role, "content": content} for role, content in turns]]})
    assert list_removed_positions(make_source(["white"], "Which colour is snow?"), chat) == []


def test_prune_conflicts_keeps_dated_row():
    assert list_removed_positions(make_source(["oxygen"]), make_source(["argon"], date=["1820"])) == []


def test_prune_conflicts_ignores_row_identifiers():
    protected = make_source(["oxygen"], id=[1], question_id=[1], ticket_id=[1], distractor1=["neon"])
    other = make_source(["argon"], id=[2], question_id=[2], distractor1=["steam"])
    assert list_removed_positions(protected, other) == [0]


def test_prune_conflicts_keeps_row_supported_by_passage():
    other = make_source(["neon", "argon"], context="Neon glows.")
    assert list_removed_positions(make_source(["oxygen"], context="Neon glows."), other) == [1]


def test_prune_conflicts_keeps_any_accepted_answer():
    protected = make_source(["Salt Company"], "Who runs the salt road?", also_accepted=[["SRC"]])
    assert list_removed_positions(protected, make_source(["SRC", "nobody"], "Who runs the salt road?")) == [1]


def test_prune_conflicts_keeps_answer_of_any_protected_row():
    assert list_removed_positions(make_source(["oxygen", "vapour"]), make_source(["vapour", "argon"])) == [1]


def test_prune_conflicts_without_protection_keeps_majority():
    sources = {"a": make_source(["argon", "argon"]), "b": make_source(["oxygen", "Oxygen.", "It is oxygen"])}
    assert list_removed(sources, None) == [("a", 0), ("a", 1)]


def test_prune_conflicts_without_protection_breaks_ties():
    assert list_removed({"a": make_source(["argon"]), "b": make_source(["oxygen"])}, None) == [("b", 0)]
    context = "Leaves give off oxygen."
    sources = {"a": make_source(["argon"], context=context), "b": make_source(["oxygen"], context=context)}
    assert list_removed(sources, None) == [("a", 0)]


ROWS = st.lists(
    st.tuples(
        st.sampled_from(["", "A quiz.", "Green plants release the gas oxygen."]),
        st.sampled_from([QUESTION, QUESTION.lower(), "Which gas do Plants release?"]),
        st.sampled_from(["oxygen", "Oxygen.", "argon", "neon", "O2"]),
    ),
    min_size=1,
    max_size=5,
)


@given(ROWS, ROWS, ROWS, st.sampled_from(["a", None]))
def test_prune_conflicts_keeps_contradicted_partner(first, second, third, protect):
    sources = {}
    for name, rows in zip("abc", (first, second, third), strict=True):
        sources[name] = pd.DataFrame(rows, columns=["context", "question", "answer"])
    removed = prune(sources, protect, method="conflict").removed
    removed_keys = set(zip(removed.source, removed.row, strict=True))
    for row in removed.itertuples():
        assert row.partner_source != row.source
        assert (row.partner_source, row.partner_row) not in removed_keys
        assert compare_answers(row.answer, row.partner_answer) is Comparison.CONTRADICTORY


@pytest.mark.parametrize("prefix", ["", INSTRUCTION])
def test_prune_conflicts_on_closed_book_sciq(real_data, prefix):
    rows = read_cqa(real_data / "sciq/train.parquet").sample(4000, random_state=0)
    rows = rows.assign(context="", question=prefix + rows.question)
    protected = rows[:2000]
    added = protected[:200].assign(answer=protected.distractor1)
    removed = pd.Series(list_removed_positions(protected, pd.concat([rows[2000:], added], ignore_index=True)))
    assert (removed < 2000).sum() <= 10
    assert (removed >= 2000).sum() >= 180
