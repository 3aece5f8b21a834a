"""What the answers and the inputs of two examples say about whether they ask the same question."""

import re

from kshseek.methods.examples import Example
from kshseek.text.answers import Comparison, compare_answers
from kshseek.text.lemmatizer import load_lemmatizer
from kshseek.text.reasoning import extract_final_answer

MAX_COMPARED_ANSWERS = 3  # of each example's accepted answers; the others count only if they are equal strings

# Unrelated questions have these answers in common.
_GENERIC_ANSWER = re.compile(r"\W*(?:yes|no|true|false|[a-j]|(?:none|all|both|neither)(?: of\b.*)?)\W*", re.IGNORECASE)


def compare_examples(first: Example, second: Example, lemmatizer: str) -> Comparison:
    """Compare the answers of two examples.

    They are equivalent if any accepted answer of one equals, or merely adds words to, one of the other's: "Paris,
    France" is no evidence against "Paris". They are undecided if either example has no answer.
    """
    if not first.answers or not second.answers:
        return Comparison.UNDECIDED
    if not set(map(_fold_case, first.answers)).isdisjoint(map(_fold_case, second.answers)):
        return Comparison.EQUIVALENT
    answer_pairs = [(first.answers[0], answer) for answer in second.answers[:MAX_COMPARED_ANSWERS]]
    answer_pairs += [(answer, second.answers[0]) for answer in first.answers[1:MAX_COMPARED_ANSWERS]]
    result = Comparison.CONTRADICTORY
    for first_answer, second_answer in answer_pairs:
        comparison = compare_answers(first_answer, second_answer, question=first.question, lemmatizer=lemmatizer)
        if comparison is Comparison.EQUIVALENT:
            return comparison
        if comparison is Comparison.UNDECIDED:
            first_lemmas = get_answer_lemmas(first_answer, lemmatizer)
            second_lemmas = get_answer_lemmas(second_answer, lemmatizer)
            if first_lemmas < second_lemmas or second_lemmas < first_lemmas:
                return Comparison.EQUIVALENT
            result = comparison
    return result


def _fold_case(answer: str) -> str:
    """Case matters only in symbols, as in "Co" and "5 mW"."""
    return answer.casefold() if len(answer) > 3 and answer.replace(" ", "").isalpha() else answer


def get_answer_lemmas(answer: str, lemmatizer: str) -> set[str]:
    """Return the content lemmas of `answer` after its reasoning block."""
    return load_lemmatizer(lemmatizer).get_content_lemmas(extract_final_answer(answer))


def has_specific_answer(example: Example) -> bool:
    """Return whether `example` has an answer other than "yes", "B", "None of these" and the like."""
    return bool(example.answers) and not _GENERIC_ANSWER.fullmatch(example.answers[0])


def has_other_passage(first: Example, second: Example) -> bool:
    """Return whether both examples have a passage, and the passages differ."""
    return bool(first.passage and second.passage) and first.passage != second.passage


def has_other_choices(first: Example, second: Example) -> bool:
    """Return whether both examples have choices, and the choices differ in more than their order."""
    return bool(first.choices and second.choices) and set(first.choices) != set(second.choices)


def has_other_instruction(first: Example, second: Example) -> bool:
    """Return whether both examples have an instruction, and the instructions differ."""
    return bool(first.instruction and second.instruction) and first.instruction != second.instruction


def is_about_other_input(first: Example, second: Example) -> bool:
    """Return whether even equal words would be different questions: about other media, or another passage."""
    if first.media != second.media:
        return True
    return (first.is_generic or second.is_generic) and has_other_passage(first, second)
