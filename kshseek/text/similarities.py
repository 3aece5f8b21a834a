"""The paper's three similarities between answers (Appendix B.1)."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kshseek.config import ENCODER, LemmatizerName, is_cpu_requested
from kshseek.errors import KshseekError, wrap_model_loading_errors
from kshseek.text.lemmatizer import load_lemmatizer
from kshseek.text.reasoning import extract_final_answer

SIMILARITIES = {"jaccard": "Jaccard", "tfidf": "TF-IDF", "pretrained": "Pre-trained"}
UNSHARED_IDF = 1 + math.log(3 / 2)  # scikit-learn's smoothed idf of a word in one of two texts; a word in both has 1

type Texts = str | Iterable[str]


def similarity(
    answers: Texts,
    references: str | Iterable[Texts],
    *,
    lemmatizer: LemmatizerName = "simplemma",
    encoder: str | None = ENCODER,
) -> pd.DataFrame:
    """Score each answer against its reference with the paper's three similarities.

    Only the text after a reasoning block is scored. An empty or missing text scores 0.

    Parameters
    ----------
    answers : str or iterable of str
        The answers. A single string is compared with every reference.
    references : str or iterable
        For each answer, a reference or a list of references, of which the best score under each metric counts. A single
        string is compared with every answer.
    lemmatizer : {"simplemma", "wordnet"}
        The lemmatizer for `jaccard` and `tfidf`.
    encoder : str or None
        The sentence-transformers model for `pretrained`: a name, name@revision or directory. None omits that column,
        and loads no model.

    Returns
    -------
    pandas.DataFrame
        One row per answer, with the columns `jaccard`, `tfidf` and `pretrained`. If `answers` is a Series, the result
        has its index.
    """
    pairs = _build_pairs(answers, references)
    text_lemmatizer = load_lemmatizer(lemmatizer)

    scores: dict[str, Any] = {"jaccard": [], "tfidf": []}
    for answer, reference in zip(pairs.answer, pairs.reference, strict=True):
        jaccard = compute_jaccard(
            text_lemmatizer.get_content_lemmas(answer), text_lemmatizer.get_content_lemmas(reference)
        )
        tfidf = compute_pair_tfidf(text_lemmatizer.lemmatize(answer), text_lemmatizer.lemmatize(reference))
        scores["jaccard"].append(jaccard)
        scores["tfidf"].append(tfidf)
    if encoder:
        scores["pretrained"] = _compute_embedding_cosines(pairs, encoder)

    best_scores = pd.DataFrame(scores, index=pairs.index, dtype=float).groupby(level=0).max()
    if isinstance(answers, pd.Series):
        return best_scores.set_axis(answers.index)
    return best_scores.reset_index(drop=True)


def compute_jaccard(first: set[str], second: set[str]) -> float:
    """Return the size of the intersection over the size of the union, or 0 if a set is empty."""
    if not first or not second:
        return 0.0
    return len(first & second) / len(first | second)


def compute_pair_tfidf(first: list[str], second: list[str]) -> float:
    """Return the TF-IDF cosine of two lists of lemmas, with the idf fitted on just these two."""
    first_counts = Counter(first)
    second_counts = Counter(second)
    dot_product = sum(count * second_counts[lemma] for lemma, count in first_counts.items())
    if not dot_product:
        return 0.0
    first_squared_norm = _compute_squared_norm(first_counts, second_counts)
    second_squared_norm = _compute_squared_norm(second_counts, first_counts)
    return dot_product / math.sqrt(first_squared_norm * second_squared_norm)


def load_encoder(name: str) -> Any:
    """Return the shared `SentenceTransformer` of `name`: a Hub name, name@revision or directory.

    It runs on the CPU if `--cpu` or KSHSEEK_DEVICE requests that, and otherwise on the best available device.
    """
    device = "cpu" if is_cpu_requested() else None
    return _load_encoder_on_device(name, device)


@cache
def _load_encoder_on_device(name: str, device: str | None) -> Any:
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with wrap_model_loading_errors(name):
        if Path(name).is_dir():
            return SentenceTransformer(name, device=device)
        repository, _, revision = name.partition("@")
        return SentenceTransformer(repository, revision=revision or None, device=device)


def _build_pairs(answers: Texts, references: str | Iterable[Texts]) -> pd.DataFrame:
    """Return one row per `answer` and `reference`, indexed by the answer's position."""
    answer_texts = [_convert_to_text(answer) for answer in _convert_to_list(answers)]
    reference_lists = [_convert_to_list(reference) or [""] for reference in _convert_to_list(references)]
    if isinstance(references, str):
        reference_lists *= len(answer_texts)
    elif isinstance(answers, str):
        answer_texts *= len(reference_lists)
    if len(answer_texts) != len(reference_lists):
        raise KshseekError(
            f"similarity compares pairs, but got {len(answer_texts)} answers and {len(reference_lists)} references"
        )

    positions = []
    pairs = []
    for position, answer in enumerate(answer_texts):
        for reference in reference_lists[position]:
            positions.append(position)
            pairs.append((answer, _convert_to_text(reference)))
    return pd.DataFrame(pairs, index=positions, columns=["answer", "reference"], dtype=object)


def _convert_to_list(value: Any) -> list[Any]:
    if pd.api.types.is_list_like(value) and not isinstance(value, dict):
        return list(value)
    return [value]


def _convert_to_text(value: Any) -> str:
    if pd.api.types.is_list_like(value):
        raise KshseekError(
            f"Each answer must be a string, and each reference a string or a list of strings, got {value!r:.80}"
        )
    if pd.isna(value):
        return ""
    return extract_final_answer(str(value))


def _compute_squared_norm(counts: Counter[str], other_counts: Counter[str]) -> float:
    weights = [count if lemma in other_counts else count * UNSHARED_IDF for lemma, count in counts.items()]
    return sum(weight**2 for weight in weights)


def _compute_embedding_cosines(pairs: pd.DataFrame, encoder: str) -> np.ndarray:
    """Equal texts score 1 and empty texts 0 without the model. Every other distinct text is embedded once."""
    has_text = ((pairs.answer != "") & (pairs.reference != "")).to_numpy()
    is_equal = (pairs.answer == pairs.reference).to_numpy()
    cosines = (has_text & is_equal).astype(float)

    needs_model = has_text & ~is_equal
    if needs_model.any():
        codes, texts = pd.factorize(np.concatenate([pairs.answer[needs_model], pairs.reference[needs_model]]))
        vectors = load_encoder(encoder).encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
        answer_vectors, reference_vectors = np.split(vectors[codes], 2)
        cosines[needs_model] = (answer_vectors * reference_vectors).sum(axis=1).clip(-1, 1)
    return cosines
