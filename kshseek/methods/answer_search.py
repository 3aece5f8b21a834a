"""The word-level search behind `explain`: how much of a model's answer each training row contains."""

import math
from functools import cache

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from wordfreq import word_frequency

from kshseek.methods.sparse_index import SparseIndex, get_index

SOURCE = "mix"  # all sources are indexed as one
QUESTION_WORD_WEIGHT = 0.25  # a sentence often repeats its question, so those words identify it less


class AnswerSearch:
    """Compares one answer at a time with every row of a frame. Words are weighted by their rarity in English."""

    def __init__(self, rows: pd.DataFrame, lemmatizer: str) -> None:
        self._row_positions = np.arange(len(rows))
        self._answers = get_index({SOURCE: rows}, lemmatizer, ["answer"])
        self._questions = get_index({SOURCE: rows}, lemmatizer, ["question"])
        self._contexts = get_index({SOURCE: rows}, lemmatizer, ["context"])
        self.lemmatizer = self._answers.lemmatizer

        self._rarities = np.array([compute_rarity(lemma) for lemma in self._answers.vocabulary])
        in_answer = self._answers.vectors[SOURCE].sign()
        in_question = self._answers.vectorize(rows.question)[:, : len(self._rarities)].sign()
        self._row_weights: csr_array = in_answer - (1 - QUESTION_WORD_WEIGHT) * in_answer.multiply(in_question)
        self._row_totals = self._row_weights @ self._rarities

    def weigh_words(self, question: str, answer: str) -> dict[str, float]:
        """Return the weight of each content lemma of `answer`.

        The lemmas that repeat `question` share one QUESTION_WORD_WEIGHT. They are not dropped, because a question may
        offer its answer, as in "Is it iron or copper?".
        """
        lemmas = self.lemmatizer.get_content_lemmas(answer)
        weights = {lemma: compute_rarity(lemma) for lemma in sorted(lemmas)}
        repeated_lemmas = lemmas.intersection(self.lemmatizer.lemmatize(question))
        for lemma in repeated_lemmas:
            weights[lemma] *= QUESTION_WORD_WEIGHT / len(repeated_lemmas)
        return weights

    def compare_rows(self, question: str, word_weights: dict[str, float]) -> pd.DataFrame:
        """Return four values from 0 to 1 for each row.

        `output_coverage` is the fraction of the model's answer that is in the row's answer, and `row_coverage` the
        reverse. `context_coverage` is the fraction that is in the row's context. `question_cosine` is under TF-IDF.
        """
        columns = [self._answers.vocabulary[lemma] for lemma in word_weights if lemma in self._answers.vocabulary]
        shared_weights = self._row_weights[:, columns] @ self._rarities[columns]
        question_cosines = self._questions.compute_cosines(pd.Series([question]), SOURCE, self._row_positions)
        return pd.DataFrame(
            {
                "output_coverage": self._compute_coverage(self._answers, word_weights),
                "row_coverage": shared_weights / np.maximum(self._row_totals, 1e-9),
                "context_coverage": self._compute_coverage(self._contexts, word_weights),
                "question_cosine": question_cosines[0],
            }
        ).clip(upper=1)

    def list_shared_words(self, answer: str, text: str) -> list[str]:
        """Return the distinct words of `answer`, as written, that have a content lemma in common with `text`."""
        shared_lemmas = self.lemmatizer.get_content_lemmas(answer) & self.lemmatizer.get_content_lemmas(text)
        words = [word.strip('.,;:!?()"*') for word in answer.split()]
        shared_words = [word for word in words if not shared_lemmas.isdisjoint(self.lemmatizer.lemmatize(word))]
        return list(dict.fromkeys(shared_words)) or sorted(shared_lemmas)  # "3 million" is one lemma of two words

    def _compute_coverage(self, index: SparseIndex, word_weights: dict[str, float]) -> np.ndarray:
        coverage = np.zeros(len(self._row_positions))
        total = sum(word_weights.values())
        for lemma, weight in word_weights.items():
            coverage[index.get_rows_with_lemma(SOURCE, lemma)] += weight / total
        return coverage


@cache
def compute_rarity(lemma: str) -> float:
    """Return 1 for a word with an English frequency of 1 in 1,000 and 4 for 1 in 1,000,000; between 0.5 and 5."""
    return max(0.5, -math.log10(word_frequency(lemma, "en") + 1e-7) - 2)
