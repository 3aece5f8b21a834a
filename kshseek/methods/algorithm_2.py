"""The paper's detector: Knowledge Shortcut Hallucination Detection (Section 2.3, Algorithm 2, Appendix A).

The algorithm is split at its thresholds. `measure_answers` evaluates Equations 3 to 5 and `flag_shortcuts` applies α3
and K1, so that stored measurements can be flagged again under other values.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from kshseek.data.sources import join_fields
from kshseek.methods.mix import Frames
from kshseek.methods.sparse_index import METRICS, TFIDF, SparseIndex, get_index
from kshseek.text.lemmatizer import FUNCTION_WORDS, Lemmatizer
from kshseek.text.reasoning import extract_final_answer
from kshseek.text.similarities import compute_jaccard

MAX_ANSWER_WORDS = 30  # the method presumes a short answer

type Groups = dict[str, np.ndarray]  # for each source, row positions as [metric, answer, rank], padded with -1
type Hit = dict[str, Any]  # a group's row that contains new words: source, row, metric, rank (from 1) and words


def detect_shortcuts(
    answers: pd.DataFrame,
    sources: Frames,
    protect: str | None = None,
    *,
    k1: int = 50,
    alpha3: float = 0.2,
    m: int | None = None,
    start: str = "nearest",
    lemmatizer: str = "simplemma",
) -> pd.Series:
    """Algorithm 2: flag each unstable answer that has a new word from its question's high-similarity group.

    The parameters are those of `detect`. `protect` is unused: each question's nearest row determines its own source.
    """
    index = get_index(sources, lemmatizer)
    groups = find_high_similarity_groups(index, answers, k1, start)
    measurements = measure_answers(index, answers, groups)
    return flag_shortcuts(measurements, alpha3, k1, m).shortcut.set_axis(answers.index)


def find_high_similarity_groups(index: SparseIndex, questions: pd.DataFrame, k1: int, start: str) -> Groups:
    """Find each question's nearest training row, and then that row's top K1 rows in every other source.

    With start="test" the second search uses the question itself, as Appendix A does.
    """
    question_vectors = index.vectorize(join_fields(questions, ["context", "question"]))
    nearest = {name: index.find_nearest(question_vectors, name, 1) for name in index.vectors}
    nearest_scores = np.stack([neighbors.scores[TFIDF, :, 0] for neighbors in nearest.values()])
    nearest_sources = np.where(nearest_scores.any(axis=0), nearest_scores.argmax(axis=0), -1)

    groups = {name: np.full((len(METRICS), len(questions), k1), -1) for name in index.vectors}
    for source_index, source in enumerate(index.vectors):
        positions = np.flatnonzero(nearest_sources == source_index)
        if start == "test":
            queries = question_vectors[positions]
        else:
            queries = index.vectors[source][nearest[source].rows[TFIDF, positions, 0]]
        for other in index.vectors:
            if other != source:
                rows = index.find_nearest(queries, other, k1).rows
                groups[other][:, positions, : rows.shape[2]] = rows
    return groups


def measure_answers(index: SparseIndex, answers: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """Evaluate Equations 3 to 5 for each answer. The result is indexed from 0."""
    lemmatizer = index.lemmatizer
    measurements = []
    for position, answer in enumerate(answers[["context", "question", "generated", "samples"]].itertuples()):
        generated = extract_final_answer(answer.generated)
        lemmas = lemmatizer.get_content_lemmas(generated)

        # Equation 3: 1 − Sim(A_o, A_l) for each further sample.
        distances = []
        for sample in answer.samples:
            distances.append(1 - compute_jaccard(lemmas, lemmatizer.get_content_lemmas(extract_final_answer(sample))))

        # Equation 4: S_o = Set(A_o) − Set(CQ).
        new_words = find_new_words(lemmatizer, lemmas, f"{answer.context} {answer.question}")

        # Equation 5: S_o ∩ Set(group).
        hits = find_hits(index, groups, position, new_words)

        is_applicable = len(generated.split()) <= MAX_ANSWER_WORDS
        is_copied = bool(lemmas) and not new_words
        measurements.append((distances, new_words, hits, get_first_rank(hits), is_applicable, is_copied))

    dtypes = {
        "distances": object,
        "new_words": object,
        "hits": object,
        "first_rank": float,
        "applicable": bool,
        "copied": bool,
    }
    return pd.DataFrame(measurements, columns=list(dtypes)).astype(dtypes)


def flag_shortcuts(
    measurements: pd.DataFrame, alpha3: float, k1: int | pd.Series, m: int | None = None
) -> pd.DataFrame:
    """Add `instability`, `unstable` and `shortcut`, from the first `m` samples or else from all of them."""
    means = []
    for distances in measurements.distances:
        distances = distances[:m]
        means.append(sum(distances) / len(distances) if len(distances) else np.nan)
    instability = pd.Series(means, measurements.index, float).round(9)  # one changed answer in five is exactly 0.2
    unstable = measurements.applicable & (instability > alpha3)
    shortcut = unstable & (measurements.first_rank <= k1)
    return measurements.assign(instability=instability, unstable=unstable, shortcut=shortcut)


def apply_algorithm_2(features: pd.DataFrame, alpha3: float, k1: int | pd.Series, m: int | None = None) -> pd.DataFrame:
    """Add the columns of `flag_shortcuts` and Figure 1's `kind`, which also needs the column `correct`."""
    flagged = flag_shortcuts(features, alpha3, k1, m)
    needs_samples = flagged.instability.isna() & (flagged.first_rank <= k1)
    conditions = {  # the first that holds gives the kind
        "correct": flagged.correct.astype("boolean").fillna(False),
        "not applicable": ~flagged.applicable | needs_samples,
        "shortcut": flagged.shortcut,
        "from context": flagged.copied,
    }
    masks = [condition.to_numpy(bool) for condition in conditions.values()]
    return flagged.assign(kind=np.select(masks, list(conditions), "other"))


def find_new_words(lemmatizer: Lemmatizer, answer_lemmas: set[str], prompt: str) -> list[str]:
    """Return S_o, sorted: the answer's lemmas that are neither function words nor in the prompt."""
    return sorted(answer_lemmas - FUNCTION_WORDS - set(lemmatizer.lemmatize(prompt)))


def find_hits(index: SparseIndex, groups: Groups, position: int, new_words: Iterable[str]) -> list[Hit]:
    """Return the rows in the group of the answer at `position` that contain any of `new_words`, best rank first."""
    words_by_member = defaultdict(list)
    for source, rows in groups.items():
        for word in new_words:
            metrics, ranks = index.contains_lemma(source, rows[:, position], word).nonzero()
            for metric, rank in zip(metrics.tolist(), ranks.tolist(), strict=True):
                words_by_member[rank, metric, source].append(word)

    hits = []
    for rank, metric, source in sorted(words_by_member, key=lambda member: member[:2]):
        row = int(groups[source][metric, position, rank])
        words = words_by_member[rank, metric, source]
        hits.append({"source": source, "row": row, "metric": METRICS[metric], "rank": rank + 1, "words": words})
    return hits


def get_first_rank(hits: list[Hit]) -> float:
    """Return the smallest K1 at which the group contains a new word, or infinity."""
    return float(hits[0]["rank"]) if hits else np.inf
