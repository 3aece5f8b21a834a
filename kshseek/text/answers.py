"""The one comparison of answers, which `detect`, the conflict pruner and the audit share. See docs/answers.md."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from kshseek.text.comparison_result import Comparison
from kshseek.text.expressions import compare_expressions
from kshseek.text.lemmatizer import load_lemmatizer
from kshseek.text.markup import extract_bare_answer, find_inline_choices, split_choice_label
from kshseek.text.phrases import compare_phrases
from kshseek.text.questions import is_open_ended
from kshseek.text.units import parse_unit
from kshseek.text.values import PLACEHOLDER, extract_values

__all__ = ["Comparison", "compare_answers", "is_correct"]

MAX_ANSWER_LENGTH = 600  # in characters. Longer answers are equivalent if equal, and otherwise undecided
MAX_QUESTION_LENGTH = 2000  # only the end of a longer question is read

BOOLEAN = re.compile(r"(?i)(?:(yes|true)|no|false)(?:[,;:!]\s*|\.\s+(?!\d)|$)(.*)", re.DOTALL)
# A parenthesized abbreviation with the first letter of the answer: "sulfur dioxide (SO2)", but not "iron (II)".
ABBREVIATED_NAME = re.compile(r"(?i)((\w)[^()]*) \((?![ivx]+\))\2(?-i:[A-Z\d]{1,4}|[a-z\d]{1,2})\)")
PARENTHESIZED_AMOUNT = re.compile(r"[$€£¥]?\([$€£¥]?\d[\d.]*(?:,\d{3}[\d.]*)*%?\)")  # negative in accounting
SINGLE_DURATION = re.compile(r"(?i)^an? (?=(?:minute|hour|day|week|month|year)$)")
WEEKDAY = re.compile(r"(?i)^(?:mon|tues|wednes|thurs|fri|satur|sun)day,? (?=.*\d{4}$)")
ASSIGNMENT = re.compile(r"([a-zA-Z]) ?= ?(?=[^=]+$)")


def compare_answers(
    first: str, second: str, *, question: str = "", choices: Sequence[str] = (), lemmatizer: str = "simplemma"
) -> Comparison:
    """Compare two answers to one question.

    Notation does not matter: reasoning blocks, `\\boxed{}`, choice letters and the formats of dates, times, amounts and
    units are normalized. Order, operators, units and negation do. The result is symmetric and deterministic.

    Parameters
    ----------
    first, second : str
        The answers, as generated or as stored.
    question : str
        The question. An answer may repeat its words, and answers to an open-ended question never contradict.
    choices : sequence of str
        The texts of the choices A, B, C, ... of a multiple-choice question.
    lemmatizer : str
        "simplemma" or "wordnet".

    Returns
    -------
    Comparison
        EQUIVALENT, CONTRADICTORY, or UNDECIDED if neither can be shown, as for an empty answer.
    """
    first, second = sorted((extract_bare_answer(first), extract_bare_answer(second)))
    if not first:
        return Comparison.UNDECIDED
    if first == second:
        return Comparison.EQUIVALENT
    if max(len(first), len(second)) > MAX_ANSWER_LENGTH:
        return Comparison.UNDECIDED
    return _compare_with_choices(first, second, question[-MAX_QUESTION_LENGTH:], tuple(choices), lemmatizer)


def is_correct(
    answer: str,
    gold_answers: Iterable[str],
    *,
    question: str = "",
    choices: Sequence[str] = (),
    lemmatizer: str = "simplemma",
) -> bool | None:
    """Return whether `answer` is equivalent to one of `gold_answers`, or None if they are all empty.

    `question`, `choices` and `lemmatizer` are those of `compare_answers`.
    """
    results = [
        compare_answers(answer, gold_answer, question=question, choices=choices, lemmatizer=lemmatizer)
        for gold_answer in gold_answers
        if extract_bare_answer(gold_answer)
    ]
    if not results:
        return None
    return Comparison.EQUIVALENT in results


@lru_cache(2**16)
def _compare_with_choices(
    first: str, second: str, question: str, choices: tuple[str, ...], lemmatizer: str
) -> Comparison:
    choices = tuple(map(extract_bare_answer, choices or find_inline_choices(question)))
    first_label, first_text = split_choice_label(first, choices)
    second_label, second_text = split_choice_label(second, choices)
    if first_label and second_label and not (first_text and second_text):  # "B" and "B) Paris"
        return Comparison.EQUIVALENT if first_label == second_label else Comparison.CONTRADICTORY
    first = first_text or first_label or first
    second = second_text or second_label or second
    if first != second and first in choices and second in choices:
        return Comparison.CONTRADICTORY

    result = _compare_texts(first, second, question, lemmatizer)
    if result is Comparison.CONTRADICTORY and is_open_ended(question):
        return Comparison.UNDECIDED
    if result is Comparison.EQUIVALENT and _repeats_question(first, second, question):
        return Comparison.UNDECIDED
    return result


def _repeats_question(first: str, second: str, question: str) -> bool:
    """Return whether one answer is copied from `question` and the other is another form of it: 12*12 and 144."""
    if _contains_text(first, second) or _contains_text(second, first):
        return False
    return _contains_text(question, first) or _contains_text(question, second)


def _contains_text(text: str, part: str) -> bool:
    """Return whether `text` contains the words and symbols of `part` consecutively, ignoring case and spacing."""
    text, part = (" ".join(re.findall(r"\w+|\S", string.casefold())) for string in (text, part))
    return f" {part} " in f" {text} "


def _compare_texts(first: str, second: str, question: str, lemmatizer: str) -> Comparison:
    if first == second:
        return Comparison.EQUIVALENT
    if max(len(first), len(second)) > MAX_ANSWER_LENGTH:  # a choice's text
        return Comparison.UNDECIDED

    first_boolean = BOOLEAN.match(first)
    second_boolean = BOOLEAN.match(second)
    if first_boolean and second_boolean:
        if bool(first_boolean[1]) != bool(second_boolean[1]):
            return Comparison.CONTRADICTORY
        if not first_boolean[2] or not second_boolean[2]:
            return Comparison.EQUIVALENT
    elif any(boolean and not boolean[2] for boolean in (first_boolean, second_boolean)):
        return Comparison.UNDECIDED  # "yes" and "it is"

    if bool(PARENTHESIZED_AMOUNT.fullmatch(first)) != bool(PARENTHESIZED_AMOUNT.fullmatch(second)):
        return Comparison.UNDECIDED

    first, second = _remove_assignments(first, second)
    first, second = _align_notation(first, second), _align_notation(second, first)
    if _are_same_unit(first, second, question):
        return Comparison.EQUIVALENT
    are_values = extract_values(first)[0] == extract_values(second)[0] == PLACEHOLDER
    result = None if are_values else compare_expressions(first, second)
    if result is not None:
        return result
    return compare_phrases(first, second, question, load_lemmatizer(lemmatizer))


def _align_notation(answer: str, other_answer: str) -> str:
    """Drop a weekday or an abbreviation that only `answer` has, and write "a week" as "1 week" beside a value."""
    if not WEEKDAY.match(other_answer):
        answer = WEEKDAY.sub("", answer)
    match = ABBREVIATED_NAME.fullmatch(answer)
    if match and not other_answer.endswith(")") and not _contains_text(answer[match.end(1) :], other_answer):
        answer = match[1]
    return SINGLE_DURATION.sub("1 ", answer) if extract_values(other_answer)[1] else answer


def _remove_assignments(first: str, second: str) -> tuple[str, str]:
    """Reduce "x = 5" to "5", unless the answers assign to different variables."""
    first_match = ASSIGNMENT.match(first)
    second_match = ASSIGNMENT.match(second)
    if first_match and second_match and first_match[1] != second_match[1]:
        return first, second
    return first[first_match.end() if first_match else 0 :], second[second_match.end() if second_match else 0 :]


def _are_same_unit(first: str, second: str, question: str) -> bool:
    """Return whether `question` asks for a unit and both answers name the same one: "km" and "kilometres"."""
    if not re.search(r"(?i)\bunits?\b", question):
        return False
    unit = parse_unit(first)
    return unit is not None and unit == parse_unit(second)
