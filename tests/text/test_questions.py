import pytest

from kshseek.text.questions import is_factual_question, is_open_ended, is_same_question, normalize_question


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("What is the capital of Norway?", "what's the capital of norway"),
        ("What is the capital of Norway?", "Could you please tell me what the capital of Norway is?"),
        ("What is the capital of Norway?", "Question: The capital of Norway is what?"),
        ("Which birds nest in reeds?", "What bird usually nests in reeds?"),
        ("What is a young heron called?", "What is a young heron known as?"),
        ("Who ran the café?", "Who  ran the cafe\u0301？"),
    ],
)
def test_normalize_question_ignores_light_rewording(first, second, lemmatizer):
    assert normalize_question(first, lemmatizer) == normalize_question(second, lemmatizer)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("How many wings has a bee?", "How many wings has a fly?"),
        ("What measures depth?", "Which unit measures depth?"),
        ("Who taught Ilse?", "Who did Ilse teach?"),
        ("Who is the mayor?", "Who was the mayor?"),
        ("When did the mill open?", "Where did the mill open?"),
        ("Which lake is larger?", "Which lake is largest?"),
        ("What is a heron?", "What does a heron do?"),
        ("What is 8 - 3?", "What is 8 * 3?"),
        ("What is 10²?", "What is 102?"),
        ("Who directed Alien?", "Who directed Aliens?"),
        ("Who wrote The Grey Heron?", "Who wrote Grey Heron?"),
        ("What is AIDS?", "What is aid?"),
        ("What is x[1:]?", "What is x[:1]?"),
        ("What is f'(x)?", "What is f(x)?"),
        ("What is 5' in cm?", 'What is 5" in cm?'),
        ("What is 4!?", "What is 4?"),
        ("What is NO?", "What is No?"),
        ("What contains vitamin A?", "What contains vitamin?"),
        ("Translate: a dog", "Translate: the dog"),
        ("How long is 'cats'?", "How long is 'cat'?"),
        ("What is printed?\nif x:\n    y()\n    z()", "What is printed?\nif x:\n    y()\nz()"),
    ],
)
def test_normalize_question_keeps_meaningful_differences(first, second):
    assert normalize_question(first) != normalize_question(second)


def test_normalize_question_is_empty_for_punctuation():
    assert normalize_question("?") == ()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("What does Polish mean?", "What does polish mean?", False),
        ("Who directed Alien?", "who directed aliens", False),
        ("Who directed Aliens?", "who directed aliens", True),
        ("Which city is in Norway?", "Can you tell me what city is in Norway", True),
    ],
)
def test_is_same_question(first, second, expected):
    assert is_same_question(first, second) is expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Hello", False), ("Roll a die.", False), ("How are you?", False), ("Is it deep?", True), ("Solve 2x = 4.", True)],
)
def test_is_factual_question(text, expected):
    assert is_factual_question(text) is expected


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Name a bird.", True),
        ("Be brief. Suggest two titles", True),
        ("What is an example of a metal?", True),
        ("How do I oil a hinge?", True),
        ("Name the largest bird.", False),
        ("Give a short, plain answer: the largest bird", False),
        ("Write a single word. Which bird is largest?", False),
    ],
)
def test_is_open_ended(question, expected):
    assert is_open_ended(question) is expected
