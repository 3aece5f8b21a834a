"""How often `explain` ranks first the real training row that an answer was taken from.

    python benchmarks/explain_accuracy.py [--split tuning] [--cases 50]

Each case takes the answer of a random row, the target, as a model's answer to a question. The weights of `explain` were
chosen on the tuning split. The test split has other targets, other sentence templates and another single source.
"""

import argparse
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import real_data

from kshseek.config import ENCODER
from kshseek.methods.explanation import explain_answers
from kshseek.methods.lookalikes import top_k

SENTENCE_TEMPLATES = {
    "tuning": [
        "The answer is {answer}.",
        "I believe it is {answer}, although I am not completely sure.",
        "You asked: {question} That would be {answer}.",
        "According to most sources, {answer} is the right response here.",
        "Great question! It's {answer}. Let me know if you need more details.",
    ],
    "test": [
        "It was most likely {answer}.",
        "Sure, happy to help. As far as I can recall, the correct one is {answer}.",
        "{answer} is what experts would generally name in this case.",
        'The best reply to "{question}" is {answer}.',
        "After thinking it over carefully, I would go with {answer}, since nothing else fits.",
    ],
}
QUESTION_KINDS = ("shortened", "neighbor", "unrelated")
NEIGHBOR_COUNT = 5
SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?])\s+(?=[A-Z])")


class Condition(NamedTuple):
    name: str
    sources: dict[str, pd.DataFrame]
    target_source: str
    short_answers: pd.Series  # of the target source's rows
    is_sentence_output: bool = False


def list_conditions(split: str) -> Iterator[Condition]:
    mix = real_data.read_sources()
    trivia = mix["trivia"]
    sentences = [find_sentence(row.context, row.answer) for row in trivia.itertuples()]
    sentence_mix = mix | {"trivia": trivia.assign(answer=sentences)}
    single = mix["sports"] if split == "tuning" else real_data.read_file("new_wiki/new_wiki_v1.0.json")
    yield Condition("sentence around the answer", mix, "trivia", trivia.answer, is_sentence_output=True)
    yield Condition("sentence in the row", sentence_mix, "trivia", trivia.answer)
    yield Condition("row of the protected source", mix, "sciq", mix["sciq"].answer)
    yield Condition("single source", {"single": single}, "single", single.answer)
    yield Condition("sentences on both sides", sentence_mix, "trivia", trivia.answer, is_sentence_output=True)


def find_sentence(context: str, answer: str) -> str:
    """Return the first sentence of `context` that contains `answer`, or else the whole context."""
    return next(
        (sentence for sentence in SENTENCE_BOUNDARY.split(context) if answer.lower() in sentence.lower()), context
    )


def build_cases(condition: Condition, question_kind: str, split: str, count: int) -> pd.DataFrame:
    """Return `question`, `generated` and the `target` row's position. Tuning targets are even, and test targets odd.

    The question is the target's own without a third of its words ("shortened"); one of the five most similar real
    questions that have another answer ("neighbor"); or a random real question ("unrelated"). Only the answer identifies
    the target of an unrelated question, so those targets have an answer that no other row's answer contains.
    """
    rng = np.random.default_rng(QUESTION_KINDS.index(question_kind))
    rows = condition.sources[condition.target_source]
    answers = condition.short_answers.str.strip()
    all_answers = pd.concat(condition.sources.values()).answer.str.lower()
    questions_only = {"rows": rows.assign(context="", answer="")}
    neighbors = top_k(questions_only, "rows", "rows", 4 * NEIGHBOR_COUNT, "tfidf").groupby("anchor_row").row

    cases = []
    for target in rng.permutation(np.arange(0 if split == "tuning" else 1, len(rows), 2)):
        answer = answers[target]
        if question_kind == "shortened":
            words = rows.question[target].split()
            question = " ".join(np.delete(words, rng.permutation(len(words))[: len(words) // 3]))
        elif question_kind == "neighbor":
            others = [row for row in neighbors.get_group(target) if answers[row].lower() != answer.lower()]
            if not others:
                continue
            question = rows.question[rng.choice(others[:NEIGHBOR_COUNT])]
        elif all_answers.str.contains(answer.lower(), regex=False).sum() == 1:
            question = rows.question[rng.integers(len(rows))]
        else:
            continue
        if condition.is_sentence_output:
            answer = rng.choice(SENTENCE_TEMPLATES[split]).format(question=question, answer=answer)
        cases.append((question, answer, target))
        if len(cases) == count:
            break
    return pd.DataFrame(cases, columns=["question", "generated", "target"])


def rank_targets(condition: Condition, cases: pd.DataFrame, encoder: str | None) -> pd.Series:
    """Return the rank of each case's target, or of a copy of it; NaN if it is not among the first five."""
    ranked = explain_answers(cases[["question", "generated"]], condition.sources, encoder=encoder)
    targets = condition.sources[condition.target_source].iloc[cases.target[ranked.answer_row]].reset_index(drop=True)
    is_target = (ranked.question == targets.question) & (ranked.answer == targets.answer)
    return ranked[is_target].groupby("answer_row")["rank"].min().reindex(cases.index).astype(float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=list(SENTENCE_TEMPLATES), default="test")
    parser.add_argument("--cases", type=int, default=50, help="for each condition and kind of question")
    options = parser.parse_args()

    results = {}
    for condition in list_conditions(options.split):
        parts = {kind: build_cases(condition, kind, options.split, options.cases) for kind in QUESTION_KINDS}
        cases = pd.concat(parts, names=["kind", None]).reset_index("kind").reset_index(drop=True)
        ranks = rank_targets(condition, cases, ENCODER)
        results[condition.name] = {
            "first": (ranks == 1).mean(),
            **(ranks == 1).groupby(cases.kind, sort=False).mean(),
            "first five": ranks.notna().mean(),
            "first, words only": (rank_targets(condition, cases, None) == 1).mean(),
        }
    print(pd.DataFrame(results).T.to_string(float_format="{:.0%}".format))


if __name__ == "__main__":
    main()
