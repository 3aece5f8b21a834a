"""Find the training rows that contain a test question: exactly, inside other text, or reworded."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple

import pandas as pd

from kshseek.data import as_cqa
from kshseek.data.sources import Sources, as_sources
from kshseek.methods import agreement
from kshseek.methods.examples import Example, build_examples, group_examples, pair_groups, split_segments
from kshseek.methods.word_matcher import Evidence, QuestionPair, WordMatcher
from kshseek.text.answers import Comparison

NEIGHBOR_COUNT = 10  # similar training questions for each test question
MAX_ANSWER_GROUP = 200  # an answer that more training rows have retrieves no candidates
ANCHOR_LENGTH = 3  # tokens; a shorter test question is not searched for inside other text

# A verbatim match scores above any rewording, and below an exact leak.
SAME_QUESTION_SCORE = 0.99
CONTAINED_SCORE = 0.98
MAX_REWORDED_SCORE = 0.97
SHARED_PART_SCORE = 0.9

# A Chinese or Japanese character, a word, or a symbol other than punctuation.
_TOKEN = re.compile(r"""[\u3040-\u30ff\u4e00-\u9fff]|\w+|[^\s\w.,;:!?'"‘’“”。、]""")


class Kind(StrEnum):
    """The kinds of finding, gravest first."""

    LEAK = "leak"
    CONFLICT = "conflict"
    POSSIBLE_LEAK = "possible leak"
    POSSIBLE_CONFLICT = "possible conflict"
    DUPLICATE = "duplicate"
    REWORDED_DUPLICATE = "reworded duplicate"


class Finding(NamedTuple):
    """A training example, and the test question or other training example that it was matched with."""

    kind: Kind
    score: float  # from 0 to 1; it ranks findings and is not a probability
    reason: str
    example: Example
    other: Example


def find_leaks(sources: Sources, questions: pd.DataFrame, *, lemmatizer: str = "simplemma") -> pd.DataFrame:
    """Find the training rows that contain a test question, by words alone.

    Parameters
    ----------
    sources : dict, DataFrame or datasets.Dataset
        The training rows, by source name.
    questions : DataFrame
        The test questions. Their answers are optional, and let more rewordings be found.
    lemmatizer : str
        "simplemma" or "wordnet".

    Returns
    -------
    DataFrame
        One row for each match, best first: `question` (a position in `questions`), `source`, `row` (a position in that
        source), `kind` and `score`. The kind is "leak" if the prompts are identical, and otherwise "possible leak".
        Where many rows match many questions, each appears, but not every combination does.
    """
    questions = as_cqa(questions, "questions", require_answer=False)
    training, tests = build_examples(as_sources(sources), questions, lemmatizer)
    matcher = WordMatcher((example.question for example in training + tests), lemmatizer)
    matches = []
    for kind, score, _, example, test in match_test_examples(training, tests, matcher):
        matches.append((test.row, example.source, example.row, kind.value, score))
    leaks = pd.DataFrame(matches, columns=["question", "source", "row", "kind", "score"])
    leaks = leaks.astype({"question": int, "row": int, "score": float})
    return leaks.drop_duplicates(["question", "source", "row"], ignore_index=True)


def match_test_examples(training: Sequence[Example], tests: Sequence[Example], matcher: WordMatcher) -> list[Finding]:
    """Return the best finding for each matching pair of a training example and a test example, best first."""
    training = [example for example in training if example.text]
    tests = [test for test in tests if test.text]
    if not training or not tests:
        return []
    findings: dict[tuple[Example, Example], Finding] = {}
    for matches in (  # the first finding for a pair is kept
        _find_exact_prompts(training, tests),
        _find_same_questions(training, tests, matcher.lemmatizer),
        _find_contained_questions(training, tests, matcher.lemmatizer),
        _find_reworded_questions(training, tests, matcher),
        _find_shared_parts(training, tests),
    ):
        for finding in matches:
            findings.setdefault((finding.example, finding.other), finding)
    return sorted(findings.values(), key=lambda finding: (-finding.score, finding.other.index, finding.example.index))


def _find_exact_prompts(training: Sequence[Example], tests: Sequence[Example]) -> Iterator[Finding]:
    """Match rows whose whole prompt is identical. These are the only leaks that the audit removes by default."""

    def get_key(example: Example) -> Hashable:
        return example.system, example.passage, example.text, example.choices, example.media

    training_groups = group_examples((example for example in training if example.is_last_turn), get_key)
    for key, group in group_examples((test for test in tests if test.is_last_turn), get_key).items():
        for example, test in pair_groups(training_groups.get(key, []), group):
            yield Finding(Kind.LEAK, 1.0, "identical prompt", example, test)


def _find_same_questions(training: Sequence[Example], tests: Sequence[Example], lemmatizer: str) -> Iterator[Finding]:
    """Match user turns that differ at most by light rewording, in any turn and under any system prompt."""
    for get_key in (Example.get_prompt_key, lambda example: example.text_key):
        training_groups = group_examples(training, get_key)
        for key, group in group_examples(tests, get_key).items():
            for example, test in pair_groups(training_groups.get(key, []), group):
                if test.text_key and _is_verbatim_leak(example, test, lemmatizer):
                    yield Finding(Kind.POSSIBLE_LEAK, SAME_QUESTION_SCORE, "same question", example, test)


def _is_verbatim_leak(example: Example, test: Example, lemmatizer: str) -> bool:
    """Decide whether a test question that occurs in `example` is also about the same input."""
    if not _can_leak(example, test):
        return False
    if agreement.has_other_choices(example, test):
        return _has_same_specific_answer(example, test, lemmatizer)
    if agreement.has_other_passage(example, test) and example.answers and test.answers:
        return _has_same_specific_answer(example, test, lemmatizer)
    return True


def _can_leak(example: Example, test: Example) -> bool:
    is_small_talk = test.is_generic and test.is_multi_turn
    return not is_small_talk and not agreement.is_about_other_input(example, test)


def _has_same_specific_answer(example: Example, test: Example, lemmatizer: str) -> bool:
    if not agreement.has_specific_answer(example) or not agreement.has_specific_answer(test):
        return False
    return agreement.compare_examples(example, test, lemmatizer) is Comparison.EQUIVALENT


def _find_contained_questions(
    training: Sequence[Example], tests: Sequence[Example], lemmatizer: str
) -> Iterator[Finding]:
    """Match a test question inside an instruction template, a system prompt, or the input of an instruction."""
    index = _PhraseIndex()
    for test in tests:
        for phrase in dict.fromkeys([test.text, test.question]):
            index.add_phrase(phrase, test)

    single_turns = [example for example in training if not example.is_multi_turn]  # a chat's passage is its turns
    for field, examples in (("text", training), ("system", training), ("passage", single_turns)):
        matches: dict[str, list[Example]] = defaultdict(list)
        for text, group in group_examples(examples, attrgetter(field)).items():
            for phrase in index.find_phrases(text):
                matches[phrase] += group
        for phrase, group in matches.items():
            for example, test in pair_groups(group, index.tests_by_phrase[phrase]):
                if _is_contained_leak(example, test, getattr(example, field), lemmatizer):
                    yield Finding(Kind.POSSIBLE_LEAK, CONTAINED_SCORE, "contains the question", example, test)

    training_groups = group_examples(training, lambda example: example.question)
    for passage, group in group_examples(tests, lambda test: test.passage).items():
        for example, test in pair_groups(training_groups.get(passage, []), group):
            if not test.is_multi_turn and example.media == test.media:
                yield Finding(Kind.POSSIBLE_LEAK, CONTAINED_SCORE, "asks the test row's input", example, test)


def _is_contained_leak(example: Example, test: Example, text: str, lemmatizer: str) -> bool:
    if test.passage and not example.passage:  # then a template would have put the test passage in the user turn
        if _join_tokens(test.passage) in _join_tokens(text):
            return example.media == test.media
        return not test.is_generic and _can_leak(example, test) and _has_same_specific_answer(example, test, lemmatizer)
    if not _is_verbatim_leak(example, test, lemmatizer):
        return False
    # Unless the whole test turn stands as sentences of its own, it may be a part of another question.
    if set(map(_join_tokens, split_segments(test.text))) <= set(map(_join_tokens, split_segments(text))):
        return True
    if test.text.endswith("?") and re.search(rf"[^\w\s]\s*{re.escape(test.text)}", text):  # as after "[INST]"
        return True
    comparison = agreement.compare_examples(example, test, lemmatizer)
    if len(_tokenize(test.question)) == ANCHOR_LENGTH:  # "What is DNA" also begins many other questions
        return comparison is Comparison.EQUIVALENT
    return comparison is not Comparison.CONTRADICTORY


def _find_shared_parts(training: Sequence[Example], tests: Sequence[Example]) -> Iterator[Finding]:
    """Match rows that have one answer and one input or question sentence, each under an instruction of its own."""
    training_groups = _group_by_part_and_answer(training)
    for key, group in _group_by_part_and_answer(tests).items():
        for example, test in pair_groups(training_groups.get(key, []), group):
            if _can_leak(example, test):
                reason = "same input or question sentence, same answer"
                yield Finding(Kind.POSSIBLE_LEAK, SHARED_PART_SCORE, reason, example, test)


def _group_by_part_and_answer(examples: Sequence[Example]) -> dict[tuple[str, str], list[Example]]:
    groups = defaultdict(list)
    for example in filter(agreement.has_specific_answer, examples):
        parts = [segment for segment in split_segments(example.question) if segment.rstrip().endswith("?")]
        if example.passage and not example.is_multi_turn:
            parts.append(example.passage)
        for part in parts:
            groups[part.strip().casefold(), example.answers[0].casefold()].append(example)
    return groups


class _PhraseIndex:
    """Finds test questions inside texts, ignoring case, spacing and punctuation."""

    def __init__(self) -> None:
        self.tests_by_phrase: dict[str, list[Example]] = {}
        self._lengths_by_anchor: dict[tuple[str, ...], set[int]] = defaultdict(set)

    def add_phrase(self, phrase: str, test: Example) -> None:
        tokens = _tokenize(phrase)
        if len(tokens) >= ANCHOR_LENGTH:
            self.tests_by_phrase.setdefault(" ".join(tokens), []).append(test)
            self._lengths_by_anchor[tuple(tokens[:ANCHOR_LENGTH])].add(len(tokens))

    def find_phrases(self, text: str) -> list[str]:
        tokens = _tokenize(text)
        anchors = list(zip(*(tokens[offset:] for offset in range(ANCHOR_LENGTH)), strict=False))
        if self._lengths_by_anchor.keys().isdisjoint(anchors):
            return []
        phrases = set()
        for start, anchor in enumerate(anchors):
            for length in self._lengths_by_anchor.get(anchor, ()):
                phrases.add(" ".join(tokens[start : start + length]))
        return sorted(phrase for phrase in phrases if phrase in self.tests_by_phrase)


def _tokenize(text: str) -> list[str]:
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())


def _join_tokens(text: str) -> str:
    return " ".join(_tokenize(text))


def _find_reworded_questions(
    training: Sequence[Example], tests: Sequence[Example], matcher: WordMatcher
) -> Iterator[Finding]:
    """Match similar questions. An equivalent answer is evidence too, so it lowers the required similarity."""
    with_answer = []
    without_answer = []
    for example, test in _find_rewording_candidates(training, tests, matcher):
        if not _can_leak(example, test):
            continue
        comparison = agreement.compare_examples(example, test, matcher.lemmatizer)
        if comparison is Comparison.EQUIVALENT and agreement.has_specific_answer(test):
            with_answer.append((example, test))
        elif comparison is not Comparison.CONTRADICTORY and _is_verbatim_leak(example, test, matcher.lemmatizer):
            without_answer.append((example, test))

    for pairs, evidence, reason in (
        (with_answer, Evidence.TEST_ANSWER, "similar question, equivalent answer"),
        (without_answer, Evidence.NONE, "similar question"),
    ):
        scores = matcher.score_pairs([(example.question, test.question) for example, test in pairs], evidence)
        for (example, test), score in zip(pairs, scores, strict=True):
            if score:
                yield Finding(Kind.POSSIBLE_LEAK, score * MAX_REWORDED_SCORE, reason, example, test)


def _find_rewording_candidates(
    training: Sequence[Example], tests: Sequence[Example], matcher: WordMatcher
) -> Iterator[tuple[Example, Example]]:
    training_groups = group_examples(training, lambda example: example.question)
    test_groups = group_examples(tests, lambda test: test.question)
    question_pairs = [(question, question) for question in test_groups if question in training_groups]
    question_pairs += matcher.find_neighbors(list(test_groups), list(training_groups), NEIGHBOR_COUNT)
    question_pairs += _find_shared_answer_pairs(training, tests, matcher)
    for test_question, training_question in dict.fromkeys(question_pairs):
        yield from pair_groups(training_groups[training_question], test_groups[test_question])


def _find_shared_answer_pairs(
    training: Sequence[Example], tests: Sequence[Example], matcher: WordMatcher
) -> list[QuestionPair]:
    """Pair each test question with the most similar training questions that have its answer, however dissimilar."""
    questions_by_answer: dict[str, list[str]] = defaultdict(list)
    for example in training:
        for answer in example.answers[: agreement.MAX_COMPARED_ANSWERS]:
            questions_by_answer[_join_tokens(answer)].append(example.question)

    pairs: dict[QuestionPair, None] = {}
    for test in filter(agreement.has_specific_answer, tests):
        for answer in test.answers:
            questions = questions_by_answer.get(_join_tokens(answer), [])
            if len(questions) <= MAX_ANSWER_GROUP:
                pairs |= dict.fromkeys((test.question, question) for question in questions)

    candidates = pd.DataFrame(list(pairs), columns=["test", "training"], dtype=object)
    candidates["similarity"] = matcher.estimate_similarities(list(pairs))
    best = candidates.sort_values("similarity", ascending=False, kind="stable").groupby("test").head(NEIGHBOR_COUNT)
    return list(zip(best["test"], best["training"], strict=True))
