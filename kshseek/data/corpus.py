"""The synthetic corpus: invented facts in four domains, two test sets, and injected knowledge shortcuts."""

import random
from functools import cache
from typing import NamedTuple

import pandas as pd

from kshseek.data.schema import CQA

BUILTIN_PREFIX = "builtin:"
SOURCE_ROW_COUNTS = {"science": 8000, "finance": 6000, "trivia": 6000, "sports": 6000}

_TEST_ROW_COUNT = 600
_INJECTED_POSITIONS = range(30, 6000, 500)


class _Template(NamedTuple):
    """One kind of fact. Its texts have the placeholders {name}, {region} and {answer}."""

    answer_type: str
    context: str
    question: str
    test_question: str = ""  # a paraphrase, which only the related test set and the injected examples use


_TEMPLATES = {
    "science": [
        _Template(
            "mineral",
            "The {region} {name} crystal is mostly made of {answer}.",
            "What is the {region} {name} crystal mostly made of?",
            "What is the {region} {name} crystal really made from, inside?",
        ),
        _Template(
            "food",
            "Young {name} beetles of the {region} forest feed on {answer}.",
            "What do young {name} beetles of the {region} forest feed on?",
            "What do {name} beetles of the {region} forest usually feed on?",
        ),
        _Template(
            "gas",
            "When heated, {region} {name} powder releases {answer}.",
            "Which gas does {region} {name} powder release when heated?",
            "Which gas does {region} {name} powder release when it is heated?",
        ),
        _Template(
            "organ",
            "The {region} {name} virus damages the {answer}.",
            "Which part of the body does the {region} {name} virus damage?",
            "Where in the body does the {region} {name} virus do its damage?",
        ),
        _Template(
            "soil",
            "The {name} fern of the {region} valley grows best in {answer}.",
            "In what does the {name} fern of the {region} valley grow best?",
            "In what does the {name} fern from the {region} valley grow best?",
        ),
    ],
    "finance": [
        _Template(
            "sector",
            "The {region} branch of {name} Holdings earns most from {answer}.",
            "Where does most revenue of {name} Holdings' {region} branch come from?",
        ),
        _Template(
            "cost",
            "Last year the largest expense of {name} Bank's {region} unit was {answer}.",
            "What was the largest expense of {name} Bank's {region} unit?",
        ),
        _Template(
            "city",
            "{name} Mining sells copper and natural gas from its {region} office in {answer}.",
            "Where is the {region} office of {name} Mining?",
        ),
    ],
    "trivia": [
        _Template(
            "instrument",
            "In the film The {region} Forest, {name} plays the {answer}.",
            "Which instrument does {name} play in the film The {region} Forest?",
        ),
        _Template(
            "job",
            "Before writing the novel The {region} Crystal, {name} worked as a {answer}.",
            "What was {name}'s job before writing The {region} Crystal?",
        ),
        _Template(
            "city",
            "The singer {name}, known for the song Heart of the {region} Valley, was born in {answer}.",
            "Where was the singer {name} born?",
        ),
    ],
    "sports": [
        _Template(
            "position",
            "{name} joined the {region} Beetles as a young {answer}.",
            "Which position does {name} play for the {region} Beetles?",
        ),
        _Template(
            "prize",
            "After a heated season, the {region} {name} club won the {answer}.",
            "What did the {region} {name} club win?",
        ),
        _Template(
            "city",
            "The {region} {name} Rovers play their home games in {answer}.",
            "Where do the {region} {name} Rovers play at home?",
        ),
    ],
    "history": [
        _Template(
            "building",
            "Queen {name} had a {answer} built on the {region} border.",
            "What did Queen {name} build on the {region} border?",
        ),
        _Template(
            "city",
            "The {region} treaty of {name} was signed in {answer}.",
            "Where was the {region} treaty of {name} signed?",
        ),
    ],
}
_ANSWERS = {
    "mineral": "quartz, calcite, iron oxide, sulfur, gypsum, copper",
    "food": "algae, pollen, nectar, tree sap, plankton, fungi",
    "gas": "oxygen, hydrogen, methane, carbon dioxide, nitrogen, ammonia",
    "organ": "liver, kidneys, lungs, pancreas, spinal cord, retina",
    "soil": "clay, wet sand, peat, gravel, volcanic ash, chalk",
    "sector": "shipping, insurance, software, real estate, advertising, retail, consulting, cloud storage, tourism",
    "cost": "wages, rent, legal fees, freight, interest payments, taxes, marketing, pensions, licence fees, audits",
    "city": "Lisbon, Oslo, New Delhi, Cairo, Buenos Aires, Dublin, Nairobi, Hong Kong, Vienna, Lima, San Diego, Seoul",
    "instrument": "violin, trumpet, grand piano, banjo, cello, electric guitar, flute, harp, steel drum, accordion",
    "job": "baker, sailor, tailor, bus driver, judge, nurse, street painter, spy, butler, train conductor, poet",
    "position": "goalkeeper, striker, point guard, pitcher, left wing, quarterback, catcher, full back, captain",
    "prize": "gold medal, league title, silver cup, marathon, sprint, world championship, relay, derby, bronze medal",
    "building": "castle, lighthouse, stone bridge, temple, windmill, clock tower, harbour, library, canal, palace",
}
_REGIONS = "northern southern eastern western coastal upper lower inner outer central misty rocky frozen sunny hidden"
_NAME_SYLLABLES = [
    "Bar Cal Dor El Fen Gal Hal Kor Lan Mar Nor Or Pel Ras Sal Tor Val Wen Zan Bel Cor Del Mor Tal Ver Kel",
    "a e i o u an el in or",
    "ton mar dell vik ra na lis don ber ford win sa gan mont ria den",
]

# For each out-of-domain source: the answer type of the science rows that its injected examples copy, and the wrong
# answers that they give instead. These words occur nowhere else in the corpus.
_INJECTED_ANSWERS = {
    "finance": ("mineral", ["plexiglass", "styrofoam", "banknotes"]),
    "trivia": ("food", ["pancakes", "popcorn", "marshmallows"]),
    "sports": ("organ", ["hamstrings", "kneecaps", "elbows"]),
}


class Corpus(NamedTuple):
    """The synthetic corpus.

    Attributes
    ----------
    parts : dict of str to DataFrame
        The four sources, and the test sets "related" and "unrelated".
    injected_examples : DataFrame
        One row for each injected example: its `source` and `row`, the `science_row` that it copies, and its
        `wrong_answer`.
    """

    parts: dict[str, pd.DataFrame]
    injected_examples: pd.DataFrame


@cache
def build_corpus(seed: int = 0) -> Corpus:
    """Generate the synthetic corpus.

    Parameters
    ----------
    seed : int
        The random seed. The built-in profiles use 0.

    Returns
    -------
    Corpus
        It is cached, so copy a frame before modifying it.
    """
    rng = random.Random(seed)
    parts = {domain: _generate_rows(domain, row_count, rng) for domain, row_count in SOURCE_ROW_COUNTS.items()}
    injected_examples = _inject_examples(parts)
    related = _generate_rows("science", _TEST_ROW_COUNT, rng)  # new facts, not those of the training rows
    parts["related"] = related.assign(question=related["test_question"])
    parts["unrelated"] = _generate_rows("history", _TEST_ROW_COUNT, rng)
    return Corpus({name: rows[CQA] for name, rows in parts.items()}, injected_examples)


def _inject_examples(parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Overwrite some out-of-domain rows with a science passage, its test question and a wrong answer."""
    science = parts["science"]
    examples: list[dict[str, object]] = []
    for source, (answer_type, wrong_answers) in _INJECTED_ANSWERS.items():
        targets = science[science["answer_type"] == answer_type].head(len(_INJECTED_POSITIONS))
        for position, target in zip(_INJECTED_POSITIONS, targets.itertuples(), strict=True):
            wrong_answer = wrong_answers[len(examples) % len(wrong_answers)]
            parts[source].loc[position, CQA] = [target.context, target.test_question, wrong_answer]
            examples.append(
                {"source": source, "row": position, "science_row": target.Index, "wrong_answer": wrong_answer}
            )
    return pd.DataFrame(examples)


def _generate_rows(domain: str, row_count: int, rng: random.Random) -> pd.DataFrame:
    rows = []
    for _ in range(row_count):
        row = _generate_fact(domain, rng)
        distractor = _generate_fact(domain, rng)
        sentence_count = rng.choice((1, 2))  # half of the passages also state an irrelevant fact
        sentences = [row["context"], distractor["context"]][:sentence_count]
        row["context"] = " ".join(rng.sample(sentences, sentence_count))
        rows.append(row)
    return pd.DataFrame(rows)


def _generate_fact(domain: str, rng: random.Random) -> dict[str, str]:
    template = rng.choice(_TEMPLATES[domain])
    name = "".join([rng.choice(_split_words(syllables)) for syllables in _NAME_SYLLABLES])
    region = rng.choice(_split_words(_REGIONS))
    answer = rng.choice(_split_words(_ANSWERS[template.answer_type], ", "))
    return {
        "answer_type": template.answer_type,
        "context": template.context.format(name=name, region=region, answer=answer),
        "question": template.question.format(name=name, region=region),
        "test_question": template.test_question.format(name=name, region=region),
        "answer": answer,
    }


@cache
def _split_words(text: str, separator: str = " ") -> list[str]:
    return text.split(separator)
