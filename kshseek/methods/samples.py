"""Evaluating each of a question's sampled answers in turn, with the others as its samples."""

from collections import Counter

import pandas as pd


def expand_samples(answers: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each question and distinct answer, starting with every question's first answer.

    `question_position` is the question's position in `answers`, and `times` counts how often the answer was sampled.
    """
    first_answers = []
    later_answers = []
    for position, (generated, samples) in enumerate(zip(answers.generated, answers.samples, strict=True)):
        texts = [generated, *samples]
        for text, count in Counter(texts).items():
            other_texts = texts.copy()
            other_texts.remove(text)
            if text == generated:
                first_answers.append((position, count, text, other_texts))
            else:
                later_answers.append((position, count, text, other_texts))
    expanded = pd.DataFrame(
        first_answers + later_answers, columns=["question_position", "times", "generated", "samples"]
    )
    questions = answers.drop(columns=expanded.columns, errors="ignore").reset_index(drop=True)
    return expanded.astype({"generated": "str"}).join(questions, on="question_position")


def average_over_samples(expanded: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """Return each question's mean of `values`, which has one row for each row of `expand_samples`."""
    totals = values.astype(float).mul(expanded.times, axis=0).groupby(expanded.question_position).sum()
    sample_counts = expanded.times.groupby(expanded.question_position).sum()
    return totals.div(sample_counts, axis=0)
