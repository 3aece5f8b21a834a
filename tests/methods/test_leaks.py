import pandas as pd
import pytest

from kshseek import read_cqa
from kshseek.methods.leaks import find_leaks
from tests.conftest import make_rows

QUESTION = "A ferry carries 9 cars on each of 6 trips. How many cars cross the Ardel?"
INSTRUCTION = "Work out the value of the expression on the next line, and reply with that value and nothing else.\n"


def make_chats(*chats, system=None):
    rows = []
    for turns in chats:
        messages = [{"role": "system", "content": system}] if system else []
        messages += [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(turns)]
        rows.append({"messages": messages})
    return pd.DataFrame(rows)


def list_leaks(training, questions):
    leaks = find_leaks({"train": training}, questions)
    return sorted(zip(leaks["question"], leaks["row"], leaks["kind"], strict=True))


def test_find_leaks_identical_prompt_is_definite_whatever_the_other_columns():
    training = make_rows(("A passage.", f" {QUESTION}\n", "50")).assign(distractor="12")
    questions = make_rows(("A passage.", QUESTION, "54")).assign(distractor="15")
    assert find_leaks({"train": training}, questions).to_dict("records") == [
        {"question": 0, "source": "train", "row": 0, "kind": "leak", "score": 1.0}
    ]


@pytest.mark.filterwarnings("ignore:.*earlier assistant turns")
@pytest.mark.parametrize(
    "training",
    [
        make_rows(("", QUESTION.upper(), "54")),
        make_rows(("", f"Think first, then answer.\n\n{QUESTION}\n\nAnswer:", "60")),
        make_rows(("", f'Respond to "{QUESTION}" in one word', "54")),
        make_rows(("", f"[INST] {QUESTION} [/INST]", "60")),
        make_rows(("A ferry timetable.", QUESTION, "54")),
        pd.DataFrame([{"instruction": "Do the sum.", "input": QUESTION, "output": "54"}]),
        make_chats([QUESTION, "54", "Great, bye.", "Bye."]),
        make_chats(["What is a ferry?", "A boat.", QUESTION, "54"]),
        make_chats([QUESTION, "It is 9 times 6, which makes 54."], system="Show your work."),
    ],
    ids=["case", "template", "quoted", "markers", "passage", "input", "first turn", "later turn", "system prompt"],
)
@pytest.mark.parametrize("answer", ["54", ""])
def test_find_leaks_verbatim_question_is_possible(training, answer):
    assert list_leaks(training, make_rows(("", QUESTION, answer))) == [(0, 0, "possible leak")]


def test_find_leaks_both_sides_have_their_own_instruction():
    training = make_rows((QUESTION, "Do the sum.", "54"), ("", "Help me, please. Who built Ardel Hall? Thanks.", "Ivo"))
    questions = make_rows(
        (QUESTION, "Calculate.", "54"), ("", "Quiz.\nQuestion: Who built Ardel Hall?\nAnswer:", "Ivo")
    )
    assert list_leaks(training, questions) == [(0, 0, "possible leak"), (1, 1, "possible leak")]


def test_find_leaks_three_word_question():
    training = make_rows(
        ("Who rows Teal?", "Answer this.", "Maud"),
        ("", "Who rows Teal home on Sundays?", "a visiting aunt from over the hill"),
    )
    assert list_leaks(training, make_rows(("", "Who rows Teal?", "Maud"))) == [(0, 0, "possible leak")]


def test_find_leaks_question_with_one_answer_under_many_passages():
    rows = make_rows(*((f"Timetable {number}.", QUESTION, "54") for number in range(4)))
    assert list_leaks(rows[:3], rows[3:]) == [(0, row, "possible leak") for row in range(3)]


def test_find_leaks_test_question_inside_its_own_template():
    training = make_rows(("", QUESTION, "54"))
    templated = make_rows(*(("", f"Reply briefly.\n{text}", "") for text in (QUESTION, "Who rows?", "Who swims?")))
    assert list_leaks(training, templated) == [(0, 0, "possible leak")]
    as_input = pd.DataFrame([{"instruction": "Do the sum.", "input": QUESTION, "output": "54"}])
    assert list_leaks(training, as_input) == [(0, 0, "possible leak")]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("When was the Ardel fair held?", "Where was the Ardel fair held?"),
        ("What is 10 / 2?", "What is 2 / 10?"),
        ("What is 6 * 2?", "What is 6 - 2?"),
        ("What is 1 + 2 + 3 + 4?", "What is 1 + 2 + 3"),
        ("What does git branch -d do?", "What does git branch -D do?"),
        ("What does 😀 mean?", "What does 😢 mean?"),
        ("Translate to French: good", "Translate to French: better"),
        ("Who did Ana beat?", "Who beat Ana?"),
    ],
)
def test_find_leaks_other_question_in_the_same_words_is_not_definite(first, second):
    leaks = list_leaks(make_rows(("", first, "5")), make_rows(("", second, "7")))
    assert leaks == ([(0, 0, "possible leak")] if "git" in first else [])


@pytest.mark.parametrize("expressions", [["4 * 2 + 10"], ["4 * 2 + 10", "7 - 1", "20 - 2"]])
def test_find_leaks_shared_instruction_is_no_evidence(expressions):
    training = make_rows(*(("", INSTRUCTION + expression, "18") for expression in expressions))
    assert list_leaks(training, make_rows(("", INSTRUCTION + "9 * 2", "18"))) == []


def test_find_leaks_generic_question_needs_its_passage():
    reviews = make_rows(*((f"Review {n}", "Classify the sentiment.", ["good", "bad"][n % 2]) for n in range(9)))
    assert list_leaks(reviews[:6], reviews[5:]) == [(0, 5, "leak")]


@pytest.mark.filterwarnings("ignore:.*earlier assistant turns")
@pytest.mark.parametrize("closing", ["Cheers!", "That settles it, thank you very much."])
def test_find_leaks_closing_turn_is_no_evidence(closing):
    training = make_chats(*([f"Where is gate {name}?", "Upstairs.", closing, "Any time."] for name in "XYZ"))
    assert list_leaks(training, make_chats(["Who sells tickets?", "The kiosk.", closing, "Any time."])) == []


@pytest.mark.parametrize(("answer", "expected"), [("All of these", []), ("Moths fly", [(0, 0, "possible leak")])])
def test_find_leaks_other_choices_need_a_specific_answer(answer, expected):
    rows = make_rows(*[("", "Which claim is right?", answer)] * 2)
    rows["choices"] = [["Eels swim", answer], ["Hares run", answer]]
    assert list_leaks(rows[:1], rows[1:]) == expected


def test_find_leaks_other_image_is_another_question():
    rows = make_rows(*[("", "How many sails are visible?", "two")] * 3).assign(image=["a.png", "b.png", "b.png"])
    assert list_leaks(rows[:2], rows[2:]) == [(0, 1, "leak")]


def test_find_leaks_rewording_needs_its_answer():
    training = make_rows(
        ("c", "What do you call the pale moths of the Ardel marsh?", "dusk moths"),
        ("c", "Who was the coach?", "Ana"),
    )
    questions = make_rows(
        ("d", "The pale moths of the Ardel marsh are called what?", "the dusk moth"),
        ("d", "The pale moths of the Ardel marsh are called what?", "ghosts"),
        ("d", "Who was the coach?", "Bo"),
    )
    assert list_leaks(training, questions) == [(0, 0, "possible leak")]


def test_find_leaks_repeated_question_gives_linear_output():
    rows = make_rows(*[("", QUESTION, "54")] * 200)
    leaks = find_leaks({"train": rows}, rows)
    assert set(leaks["row"]) == set(leaks["question"]) == set(range(200))
    assert len(leaks) <= 6 * 200


def test_find_leaks_blank_questions_match_nothing():
    rows = make_rows(("", "", "yes"))
    assert list_leaks(rows, rows) == []


def test_find_leaks_sciq(real_data):
    training, questions = (read_cqa(real_data / f"sciq/{split}.parquet") for split in ("train", "test"))
    leaks = list_leaks(training, questions)
    assert (686, 7341, "leak") in leaks
    assert len({question for question, _, _ in leaks}) >= 43
