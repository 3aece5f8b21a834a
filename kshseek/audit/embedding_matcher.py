"""Find and score paraphrased questions in three stages, each more accurate and slower than the one before.

1. Candidates: nearest neighbors by words, and by the IDF-weighted mean of the encoder's input token embeddings. That
   mean needs no forward pass, so it is computed for every question.
2. The encoder's cosine, only for the questions in pairs that could still be a finding.
3. An entailment model, only for the pairs that the cosine cannot decide. It also checks whether the answers of
   two paraphrases contradict each other.
"""

from collections.abc import Iterable, Sequence
from itertools import compress
from types import MappingProxyType

import numpy as np
import pandas as pd
lazy import torch
lazy import voyager
lazy from sentence_transformers import CrossEncoder
lazy from sklearn.feature_extraction.text import TfidfVectorizer
lazy from sklearn.preprocessing import normalize

from kshseek.errors import KshseekError, wrap_model_loading_errors
from kshseek.methods.word_matcher import Evidence, QuestionPair, WordMatcher
from kshseek.progress import create_progress_bar
from kshseek.text.similarities import load_encoder

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ENTAILMENT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"

MAX_EXACT_SEARCH_PAIRS = 2 * 10**9  # a larger search uses an HNSW index
SEARCH_BLOCK_SIZE = 1024
MODEL_BLOCK_SIZE = 256

# The thresholds were chosen for DEFAULT_ENCODER, on other pairs than those that benchmarks/audit_quality.py scores.
MIN_NEIGHBOR_ESTIMATE = 0.55
MIN_COSINE = {Evidence.TEST_ANSWER: 0.55, Evidence.NONE: 0.75, Evidence.TRAINING_ANSWER: 0.85}
MIN_LEAK_SCORE = 0.72
ENTAILMENT_BONUS = 0.3  # what full entailment adds to a cosine that is below MIN_LEAK_SCORE
MIN_PARAPHRASE_SCORE = 0.4  # the cosine times the mean entailment, for a pair with no evidence from its answers
NEUTRAL_WEIGHT = 0.5  # answers of different types, such as a name and a year, are neutral rather than contradictory
MAX_CONTRADICTION = 0.9  # above this in one direction, the other direction is not computed


class EmbeddingMatcher(WordMatcher):
    """Compares questions by meaning.

    Parameters
    ----------
    questions, lemmatizer
        As for `WordMatcher`.
    encoder_name : str
        A transformer model for sentence-transformers: a Hub name or a directory.
    """

    min_estimates = MappingProxyType({Evidence.TEST_ANSWER: 0.35, Evidence.NONE: 0.6, Evidence.TRAINING_ANSWER: 0.8})

    def __init__(self, questions: Iterable[str], lemmatizer: str, encoder_name: str) -> None:
        super().__init__(questions, lemmatizer)
        try:
            self._encoder = load_encoder(encoder_name)
            with wrap_model_loading_errors(ENTAILMENT_MODEL):
                self._entailment_model = CrossEncoder(ENTAILMENT_MODEL, device=str(self._encoder.device))
        except KshseekError as error:
            cause = str(error).partition("\n")[0]
            raise KshseekError(f"{cause}\nUse --words-only to audit without models, or another --encoder.") from None
        if self._encoder.transformers_model is None:
            raise KshseekError(f"--encoder must be a transformer model, and {encoder_name!r} is not one")
        self._token_means = self._compute_token_means(list(self.positions) or [""])
        self._embeddings: dict[str, np.ndarray] = {}

    def _compute_token_means(self, questions: list[str]) -> np.ndarray:
        token_ids = self._encoder.tokenizer(questions, truncation=True)["input_ids"]
        special_ids = set(self._encoder.tokenizer.all_special_ids)
        vectorizer = TfidfVectorizer(analyzer=list, dtype=np.float32)
        weights = vectorizer.fit_transform(token_ids)
        vocabulary = vectorizer.get_feature_names_out().astype(int)
        table = self._encoder.transformers_model.get_input_embeddings().weight.detach()[vocabulary]
        token_embeddings = table.float().cpu().numpy()
        token_embeddings[np.isin(vocabulary, list(special_ids))] = 0
        return normalize(weights @ token_embeddings)

    def find_neighbors(self, queries: Sequence[str], targets: Sequence[str], count: int) -> list[QuestionPair]:
        pairs = super().find_neighbors(queries, targets, count)
        query_vectors = self._token_means[self.get_positions(queries)]
        target_vectors = self._token_means[self.get_positions(targets)]
        neighbors, cosines = search_vectors(query_vectors, target_vectors, min(count, len(targets)))
        for row, rank in np.argwhere(cosines >= MIN_NEIGHBOR_ESTIMATE).tolist():
            pairs.append((queries[row], targets[neighbors[row, rank]]))
        return pairs

    def estimate_similarities(self, pairs: Sequence[QuestionPair]) -> np.ndarray:
        cosines = [self._token_means[self.positions[a]] @ self._token_means[self.positions[b]] for a, b in pairs]
        return np.maximum(super().estimate_similarities(pairs), cosines)

    def verify_pairs(self, pairs: list[QuestionPair], evidence: Evidence) -> np.ndarray:
        scores = np.array(self._compute_cosines(pairs))
        scores[scores < MIN_COSINE[evidence]] = 0

        if evidence is Evidence.TEST_ANSWER:
            # Verification is slow, so a borderline pair gets it only if it is its test question's best.
            best_scores = pd.Series(scores).groupby(np.array([test for _, test in pairs], object)).transform("max")
            is_borderline = (scores > 0) & (scores < MIN_LEAK_SCORE) & (scores == best_scores.to_numpy())
            required = (MIN_LEAK_SCORE - scores) / ENTAILMENT_BONUS
            entailments = np.zeros(len(pairs))
            borderline_pairs = list(compress(pairs, is_borderline))
            entailments[is_borderline] = self._compute_entailments(borderline_pairs, required[is_borderline])
            scores[entailments < required] = 0
        elif evidence is Evidence.NONE:
            is_close = scores > 0
            scores[is_close] *= self._compute_entailments(list(compress(pairs, is_close)), np.ones(is_close.sum()))
            scores[scores < MIN_PARAPHRASE_SCORE] = 0
        return scores

    def verify_contradictions(self, statements: list[tuple[str, str]], estimates: list[float]) -> list[float]:
        label_ids = self._entailment_model.config.label2id
        scores = []
        for start in create_progress_bar(range(0, len(statements), MODEL_BLOCK_SIZE), "Verifying answers"):
            probabilities = self._predict_labels(statements[start : start + MODEL_BLOCK_SIZE])
            contradiction = probabilities[:, label_ids["contradiction"]]
            scores += (contradiction + NEUTRAL_WEIGHT * probabilities[:, label_ids["neutral"]]).tolist()
        return scores

    def _compute_cosines(self, pairs: list[QuestionPair]) -> list[float]:
        new_texts = sorted({text for pair in pairs for text in pair} - self._embeddings.keys(), key=_get_length_key)
        for start in create_progress_bar(range(0, len(new_texts), MODEL_BLOCK_SIZE), "Embedding questions"):
            block = new_texts[start : start + MODEL_BLOCK_SIZE]
            embeddings = self._encoder.encode(block, normalize_embeddings=True, show_progress_bar=False)
            self._embeddings.update(zip(block, embeddings, strict=True))
        return [min(1.0, self._embeddings[first] @ self._embeddings[second]) for first, second in pairs]

    def _compute_entailments(self, pairs: list[QuestionPair], sufficient: np.ndarray) -> np.ndarray:
        """Return the mean probability of entailment over the two directions of each pair.

        The second direction is skipped, and counts as 0, if the first alone brings the mean to the `sufficient` value.
        """
        label_ids = self._entailment_model.config.label2id
        entailments = np.zeros(len(pairs))
        order = np.argsort([len(first) + len(second) for first, second in pairs], kind="stable")
        for start in create_progress_bar(range(0, len(pairs), MODEL_BLOCK_SIZE), "Verifying pairs"):
            positions = order[start : start + MODEL_BLOCK_SIZE]
            forward = self._predict_labels([pairs[position] for position in positions])
            entailments[positions] = forward[:, label_ids["entailment"]] / 2
            is_possible = forward[:, label_ids["contradiction"]] <= MAX_CONTRADICTION
            positions = positions[is_possible & (entailments[positions] < sufficient[positions])]
            if len(positions):
                backward = self._predict_labels([pairs[position][::-1] for position in positions])
                entailments[positions] += backward[:, label_ids["entailment"]] / 2
        return entailments

    def _predict_labels(self, pairs: list[QuestionPair]) -> np.ndarray:
        return self._entailment_model.predict(pairs, apply_softmax=True, show_progress_bar=False)


def _get_length_key(text: str) -> tuple[int, str]:
    return len(text), text


def search_vectors(queries: np.ndarray, targets: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and cosines of the `count` nearest targets of each query. All vectors are normalized."""
    index = None
    if len(queries) * len(targets) > MAX_EXACT_SEARCH_PAIRS:
        index = voyager.Index(voyager.Space.InnerProduct, targets.shape[1], ef_construction=64, random_seed=1)
        for start in create_progress_bar(range(0, len(targets), SEARCH_BLOCK_SIZE), "Indexing questions"):
            index.add_items(targets[start : start + SEARCH_BLOCK_SIZE], num_threads=1)  # one thread is deterministic

    neighbors = np.zeros((len(queries), count), dtype=np.intp)
    cosines = np.zeros((len(queries), count), dtype=np.float32)
    for start in create_progress_bar(range(0, len(queries), SEARCH_BLOCK_SIZE), "Searching for similar questions"):
        block = slice(start, start + SEARCH_BLOCK_SIZE)
        if index is None:
            nearest = (torch.from_numpy(queries[block]) @ torch.from_numpy(targets).T).topk(count)
            neighbors[block] = nearest.indices.numpy()
            cosines[block] = nearest.values.numpy()
        else:
            neighbors[block], distances = index.query(queries[block], count, query_ef=max(48, count))
            cosines[block] = 1 - distances
    return neighbors, cosines
