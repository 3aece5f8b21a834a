"""Find and score similar questions by their words, in time that is linear in the number of questions."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from itertools import compress
from types import MappingProxyType

import numpy as np
import regex
from scipy.sparse import csr_array
lazy from sklearn.feature_extraction.text import TfidfVectorizer

from kshseek.methods.examples import split_segments
from kshseek.text.lemmatizer import load_lemmatizer

MAX_POSTINGS = 200  # a lemma in more questions than this retrieves no candidates, which keeps the search linear
BLOCK_SIZE = 2048
MIN_CANDIDATE_COSINE = 0.5

_NUMBER_OR_OPERATOR = regex.compile(r"\d+|(?<=[\d)] ?)[+*/^×÷](?= ?[\d(])|(?<=[\d)] )-(?= [\d(])")
_NAME = regex.compile(r"(?<=\w,? )\p{Lu}\p{Ll}+")
_QUESTION_WORD = regex.compile(r"(?:who|when|where|why|how many)\b", regex.IGNORECASE)

type QuestionPair = tuple[str, str]


class Evidence(Enum):
    """What is known about a pair besides its questions. It decides how similar they must be."""

    TEST_ANSWER = auto()  # a training row has the answer of a test row, whose question is second in the pair
    TRAINING_ANSWER = auto()  # two training rows have one answer, which is harmless unless they are very similar
    NONE = auto()  # the answers differ or are missing, so the questions alone must show that they are the same


class WordMatcher:
    """Compares questions by the TF-IDF cosine of their content lemmas. It needs no model.

    Parameters
    ----------
    questions : iterable of str
        Every question that will be compared. The IDF is fitted on the distinct ones.
    lemmatizer : str
        "simplemma" or "wordnet".
    """

    # The lowest result of `estimate_similarities` that is verified. Words cannot distinguish a synonym from another
    # subject, so without the evidence of an answer all content words must be equal.
    min_estimates: Mapping[Evidence, float] = MappingProxyType(
        {Evidence.TEST_ANSWER: 0.6, Evidence.TRAINING_ANSWER: 0.8, Evidence.NONE: 0.999}
    )

    def __init__(self, questions: Iterable[str], lemmatizer: str) -> None:
        self.lemmatizer = lemmatizer
        self.positions = {question: position for position, question in enumerate(dict.fromkeys(questions))}
        self._vectorizer = TfidfVectorizer(analyzer=self._list_terms, dtype=np.float32)
        self._vectors = csr_array(self._vectorizer.fit_transform(list(self.positions) or [""]))

    def _list_terms(self, question: str) -> list[str]:
        return sorted(load_lemmatizer(self.lemmatizer).get_content_lemmas(question)) or [""]

    def get_positions(self, questions: Iterable[str]) -> np.ndarray:
        return np.array([self.positions[question] for question in questions], dtype=np.intp)

    def find_neighbors(self, queries: Sequence[str], targets: Sequence[str], count: int) -> list[QuestionPair]:
        """Return up to `count` (query, target) pairs for each query that are worth scoring."""
        query_vectors = self._vectors[self.get_positions(queries)]
        target_vectors = self._vectors[self.get_positions(targets)]
        posting_counts = np.bincount(target_vectors.indices, minlength=target_vectors.shape[1])
        rare_terms = np.flatnonzero(posting_counts <= MAX_POSTINGS)
        postings = target_vectors[:, rare_terms].T.tocsr()

        pairs = []
        for start in range(0, len(queries), BLOCK_SIZE):
            block = query_vectors[start : start + BLOCK_SIZE]
            rows, columns = _select_top_entries(block[:, rare_terms] @ postings, count)
            is_close = (block[rows] * target_vectors[columns]).sum(axis=1) >= MIN_CANDIDATE_COSINE
            for row, column in zip(rows[is_close].tolist(), columns[is_close].tolist(), strict=True):
                pairs.append((queries[start + row], targets[column]))
        return pairs

    def estimate_similarities(self, pairs: Sequence[QuestionPair]) -> np.ndarray:
        """Return a cheap similarity of whole questions, by which candidates are selected."""
        first_vectors = self._vectors[self.get_positions(first for first, _ in pairs)]
        second_vectors = self._vectors[self.get_positions(second for _, second in pairs)]
        return (first_vectors * second_vectors).sum(axis=1)

    def select_candidates(self, pairs: Sequence[QuestionPair], evidence: Evidence) -> set[QuestionPair]:
        """Return the pairs that pass the cheap tests. `score_pairs` gives every other pair 0."""
        is_similar = self.estimate_similarities(pairs) >= self.min_estimates[evidence]
        return {pair for pair in compress(pairs, is_similar) if _are_compatible(*pair, evidence)}

    def score_pairs(self, pairs: Sequence[QuestionPair], evidence: Evidence) -> list[float]:
        """Return a score up to 1 for each pair that may ask the same question, and 0 for each other pair."""
        candidates = sorted(self.select_candidates(pairs, evidence))
        if not candidates:
            return [0.0] * len(pairs)
        remainders = [remove_shared_segments(*pair) for pair in candidates]
        scores = dict(zip(candidates, self.verify_pairs(remainders, evidence).tolist(), strict=True))
        return [scores.get(pair, 0.0) for pair in pairs]

    def verify_pairs(self, pairs: list[QuestionPair], evidence: Evidence) -> np.ndarray:
        """Score a non-empty list of pairs of texts for `score_pairs`."""
        first_texts, second_texts = zip(*pairs, strict=True)
        first_vectors = csr_array(self._vectorizer.transform(first_texts))
        second_vectors = csr_array(self._vectorizer.transform(second_texts))
        cosines = (first_vectors * second_vectors).sum(axis=1)
        return np.where(cosines >= self.min_estimates[evidence], cosines, 0)

    def verify_contradictions(self, statements: list[tuple[str, str]], estimates: list[float]) -> list[float]:
        """Score from 0 to 1 whether the statements of each pair contradict each other.

        Parameters
        ----------
        statements : list of (str, str)
            One question, followed by each of two answers.
        estimates : list of float
            The scores from `compare_answers`, which words alone cannot improve.

        Returns
        -------
        list of float
            One score for each pair.
        """
        return estimates


def _are_compatible(first: str, second: str, evidence: Evidence) -> bool:
    """Reject pairs with other numbers, names or question words, which change a question but hardly its vector."""
    shorter, longer = sorted(map(_NUMBER_OR_OPERATOR.findall, (first, second)), key=len)
    remaining = iter(longer)
    if not all(token in remaining for token in shorter):  # a subsequence test
        return False
    if evidence is not Evidence.NONE:
        return True
    first_word = _QUESTION_WORD.match(first)
    second_word = _QUESTION_WORD.match(second)
    if first_word and second_word and first_word[0].lower() != second_word[0].lower():
        return False
    return not (_has_extra_name(first, second) and _has_extra_name(second, first))


def _has_extra_name(text: str, other_text: str) -> bool:
    return any(name.lower() not in other_text.lower() for name in _NAME.findall(text))


def remove_shared_segments(first: str, second: str) -> QuestionPair:
    """Return two texts without the sentences and lines that both contain, unless that would leave one empty."""
    first_segments = [segment.strip() for segment in split_segments(first)]
    second_segments = [segment.strip() for segment in split_segments(second)]
    shared = set(first_segments) & set(second_segments)
    first_remainder = " ".join(segment for segment in first_segments if segment not in shared)
    second_remainder = " ".join(segment for segment in second_segments if segment not in shared)
    if shared and first_remainder and second_remainder:
        return first_remainder, second_remainder
    return first, second


def _select_top_entries(matrix: csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and column indices of the `count` greatest entries in each row."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    order = np.argsort(2.0 * rows - matrix.data, kind="stable")  # by row, then by descending value, which is at most 1
    is_top = np.arange(len(order)) - matrix.indptr[rows] < count
    return rows[is_top], matrix.indices[order[is_top]]
