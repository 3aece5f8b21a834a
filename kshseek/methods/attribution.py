"""Our detector: attribute a wrong answer to out-of-domain rows that have it, if the model would rarely give it anyway.

The evidence is summed as `strength`, where one point is about a factor of ten in likelihood. The weights were tuned
on crossover experiments with real rows.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from wordfreq import word_frequency

from kshseek.data.sources import CQA, join_fields
from kshseek.methods.mix import Frames
from kshseek.methods.sparse_index import TFIDF, Neighbors, get_index
from kshseek.text.lemmatizer import Lemmatizer
from kshseek.text.reasoning import extract_final_answer

CONFIRMATION_THRESHOLD = 5.5  # the minimum strength of a confirmed answer
MAX_CANDIDATES = 5
NEIGHBOR_COUNT = 50
NEIGHBOR_VIEWS = (["question"], CQA)  # a row may resemble the question alone, or its context too

# The terms of `strength`, besides the rarity of the answer's rarest word.
MIN_EXTRA_WORD_RARITY = 3  # each further word adds EXTRA_WORD_WEIGHT times its rarity above this
EXTRA_WORD_WEIGHT = 0.5
MATCH_PENALTIES = {"word for word": 0, "apart from case": 0.75, "in other words": 1.5, "in part": 2.25}
MIN_COSINE = 0.3  # the nearest row with the answer adds COSINE_WEIGHT times its cosine above this
COSINE_WEIGHT = 4
CHANCE_WEIGHT = 0.2  # times −log10 of `chance`
SAMPLE_AGREEMENT_WEIGHT = 1.5  # times the fraction of samples that give the same answer
IN_DOMAIN_PENALTY = 2  # if the protected source has the same answer

IN_DOMAIN_COSINE_RATIO = 0.8  # a protected row this close, relative to the best candidate, prevents confirmation

type Lemmas = frozenset[str]


class Candidate(NamedTuple):
    """The rows of one source that have one answer, and the evidence that the model learned it from them."""

    strength: float
    source: str
    rows: list[int]  # those among the question's neighbors, nearest first; if there are none, the first few
    cosine: float  # of the nearest of those neighbors, or 0
    chance: float  # NaN if none of the rows is a neighbor
    evidence: str


class Attribution(NamedTuple):
    """The columns that our detector adds for one answer."""

    confirmed: bool
    strength: float
    chance: float
    evidence: str
    traced_rows: list[dict[str, Any]]
    leads: list[dict[str, Any]]


class Enrichment(NamedTuple):
    """The rows with an answer that are among a question's neighbors, and how likely that is for random neighbors."""

    rows: list[int]
    cosine: float
    chance: float


def attribute_answers(
    answers: pd.DataFrame,
    features: pd.DataFrame,
    sources: Frames,
    protect: str,
    lemmatizer: str,
    baseline: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Return the fields of `Attribution` for each answer. `features` has `new_words` and `correct`."""
    scorer = CandidateScorer(sources, protect, lemmatizer)
    texts = answers.generated.tolist()
    samples = answers.samples.tolist()
    new_words = features.new_words.tolist()
    is_correct = features.correct.fillna(False).tolist()

    attributions = [_build_empty_attribution(words, protect) for words in new_words]
    positions = [position for position, words in enumerate(new_words) if scorer.has_out_of_domain_answer(words)]
    all_neighbors = _find_question_neighbors(answers.iloc[positions], sources, lemmatizer)
    for position, neighbors in zip(positions, all_neighbors, strict=True):
        text = texts[position]
        words = new_words[position]
        candidates = scorer.rank_candidates(text, words, list(samples[position]), neighbors)
        if not candidates:
            continue
        best = candidates[0]
        in_domain_cosine = scorer.find_in_domain_cosine(text, words, neighbors[protect])
        if is_correct[position]:
            objection = "the answer is correct"
        elif in_domain_cosine >= max(MIN_COSINE, IN_DOMAIN_COSINE_RATIO * best.cosine):
            objection = f"a row of {protect} that resembles the question has this answer too"
        elif baseline is not None and _baseline_gives_words(baseline, position, words, scorer.lemmatizer):
            objection = f"the model trained on {protect} alone gives this answer too"
        elif best.strength < CONFIRMATION_THRESHOLD:
            objection = "the match could be a coincidence"
        else:
            objection = None
        attributions[position] = _build_attribution(candidates, objection)

    dtypes = dict(zip(Attribution._fields, (bool, float, float, "str", object, object), strict=True))
    return pd.DataFrame(attributions, columns=list(dtypes)).astype(dtypes)


class AnswerIndex:
    """The rows of one source, grouped by the content lemmas of their answers."""

    def __init__(self, rows: pd.DataFrame, lemmatizer: Lemmatizer) -> None:
        self.row_count = len(rows)
        self.rows_by_answer: dict[Lemmas, list[int]] = defaultdict(list)
        self.texts_by_answer: dict[Lemmas, set[str]] = defaultdict(set)
        get_lemmas = cache(lambda text: frozenset(lemmatizer.get_content_lemmas(text)))
        for row, text in enumerate(rows.answer.str.strip().tolist()):
            answer = get_lemmas(text)
            self.rows_by_answer[answer].append(row)
            self.texts_by_answer[answer].add(text)

        self.answers_by_lemma: dict[str, list[Lemmas]] = defaultdict(list)
        for answer in self.rows_by_answer:
            for lemma in answer:
                self.answers_by_lemma[lemma].append(answer)

    def find_overlapping_answers(self, lemmas: Lemmas, new_words: list[str]) -> list[Lemmas]:
        """Return the answers that have one of `new_words`, and share a third of the longer answer's lemmas.

        A third suffices because a model often gives only part of a long answer, or concatenates two.
        """
        answers: list[Lemmas] = []
        for word in new_words:
            answers += self.answers_by_lemma.get(word, [])
        return [
            answer for answer in dict.fromkeys(answers) if 3 * len(lemmas & answer) >= max(len(lemmas), len(answer))
        ]

    def classify_match(self, text: str, lemmas: Lemmas, answer: Lemmas) -> str:
        """Return the key of MATCH_PENALTIES that describes how `answer` matches the model's `text`."""
        answer_texts = self.texts_by_answer[answer]
        if text in answer_texts:
            return "word for word"
        if text.lower() in map(str.lower, answer_texts):
            return "apart from case"
        return "in other words" if answer <= lemmas else "in part"


class CandidateScorer:
    """Scores the out-of-domain rows of one mix as the origin of an answer."""

    def __init__(self, sources: Frames, protect: str, lemmatizer: str) -> None:
        index = get_index(sources, lemmatizer)
        self.protect = protect
        self.lemmatizer = index.lemmatizer
        self._out_of_domain = {name: AnswerIndex(rows, self.lemmatizer) for name, rows in sources.items()}
        self._in_domain = self._out_of_domain.pop(protect)
        self._vocabulary = index.vocabulary
        counts = index.count_rows_by_lemma(protect)
        self._in_domain_frequencies = counts / max(1, counts.sum())

    def has_out_of_domain_answer(self, words: list[str]) -> bool:
        """Return whether the answer of any out-of-domain row contains one of `words`."""
        return any(not answers.answers_by_lemma.keys().isdisjoint(words) for answers in self._out_of_domain.values())

    def rank_candidates(
        self, text: str, new_words: list[str], samples: list[str], neighbors: dict[str, Neighbors]
    ) -> list[Candidate]:
        """Return the out-of-domain rows that could have taught the answer `text`, strongest first."""
        lemmas = frozenset(self.lemmatizer.get_content_lemmas(text))
        answer_strength, answer_evidence = self._score_answer(lemmas, samples)
        candidates = []
        for source, answers in self._out_of_domain.items():
            match_strengths = {}
            for answer in answers.find_overlapping_answers(lemmas, new_words):
                penalty = MATCH_PENALTIES[answers.classify_match(text, lemmas, answer)]
                match_strengths[answer] = self._score_words(answer.intersection(new_words)) - penalty

            for answer in sorted(match_strengths, key=match_strengths.__getitem__, reverse=True)[:MAX_CANDIDATES]:
                rows = answers.rows_by_answer[answer]
                enrichment = _measure_enrichment(neighbors[source], rows, answers.row_count)
                strength = match_strengths[answer] + answer_strength + _score_enrichment(enrichment)
                match = answers.classify_match(text, lemmas, answer)
                evidence = [
                    f"{source} has this answer {match} in {len(rows):,} of its {answers.row_count:,} rows",
                    self._describe_rarest_word(answer.intersection(new_words)),
                    _describe_enrichment(enrichment),
                    *answer_evidence,
                ]
                shown_rows = enrichment.rows or rows[:MAX_CANDIDATES]
                candidates.append(
                    Candidate(strength, source, shown_rows, enrichment.cosine, enrichment.chance, "; ".join(evidence))
                )
        return sorted(candidates, key=lambda candidate: candidate.strength, reverse=True)

    def find_in_domain_cosine(self, text: str, new_words: list[str], neighbors: Neighbors) -> float:
        """Return the cosine of the question's nearest protected row that has the answer `text`, or 0."""
        lemmas = frozenset(self.lemmatizer.get_content_lemmas(text))
        rows = []
        for answer in self._in_domain.find_overlapping_answers(lemmas, new_words):
            rows += self._in_domain.rows_by_answer[answer]
        return float(neighbors.scores[np.isin(neighbors.rows, rows)].max(initial=0))

    def _score_answer(self, lemmas: Lemmas, samples: list[str]) -> tuple[float, list[str]]:
        """Return the strength and the evidence that are the same for every candidate."""
        strength = 0.0
        evidence = []
        if samples:
            sample_lemmas = [self.lemmatizer.get_content_lemmas(extract_final_answer(sample)) for sample in samples]
            agreeing_count = sum(other == lemmas for other in sample_lemmas)
            strength += SAMPLE_AGREEMENT_WEIGHT * agreeing_count / len(samples)
            evidence.append(f"the model repeats it in {agreeing_count} of {len(samples)} samples")
        if lemmas in self._in_domain.rows_by_answer:
            strength -= IN_DOMAIN_PENALTY
            evidence.append(f"{self.protect} has the same answer")
        return strength, evidence

    def _score_words(self, words: Lemmas) -> float:
        greatest_rarity, *other_rarities = sorted(map(self._compute_rarity, words), reverse=True)
        extra_rarity = sum(max(0, rarity - MIN_EXTRA_WORD_RARITY) for rarity in other_rarities)
        return greatest_rarity + EXTRA_WORD_WEIGHT * extra_rarity

    def _compute_rarity(self, word: str) -> float:
        """Return −log10 of the word's frequency in English plus a tenth of that in the protected source; at most 7."""
        in_domain_frequency = self._in_domain_frequencies[self._vocabulary[word]] if word in self._vocabulary else 0
        return -math.log10(word_frequency(word, "en") + in_domain_frequency / 10 + 1e-7)

    def _describe_rarest_word(self, words: Lemmas) -> str:
        word = max(sorted(words), key=self._compute_rarity)
        period = float(f"{10 ** self._compute_rarity(word):.0e}")  # one significant digit
        return f'"{word}" occurs about once in {period:,.0f} words of ordinary text'


def infer_protected_source(questions: pd.DataFrame, sources: Frames, lemmatizer: str) -> str:
    """Return the source under whose unigram distribution the questions are most likely.

    The source of the nearest row would be unreliable, because that row may be the one that caused a wrong answer.
    """
    index = get_index(sources, lemmatizer)
    vocabulary_size = len(index.vocabulary)
    question_vectors = index.vectorize(join_fields(questions, ["context", "question"]))
    question_counts = np.bincount(question_vectors.indices, minlength=vocabulary_size)[:vocabulary_size]
    source_counts = np.stack([index.count_rows_by_lemma(name) for name in sources])
    frequencies = source_counts / source_counts.sum(axis=1, keepdims=True).clip(min=1)
    log_likelihoods = np.log(frequencies + frequencies.mean(axis=0) + 1e-12) @ question_counts
    return list(sources)[log_likelihoods.argmax()]


def _build_empty_attribution(new_words: list[str], protect: str) -> Attribution:
    if new_words:
        evidence = f"Not confirmed: no row outside {protect} has this answer."
    else:
        evidence = "Not confirmed: the answer adds no word to the question and its context."
    return Attribution(False, 0.0, math.nan, evidence, [], [])


def _build_attribution(candidates: list[Candidate], objection: str | None) -> Attribution:
    """Confirm the first of `candidates`, unless there is an objection."""
    leads = []
    for candidate in candidates:
        summary = {"strength": round(candidate.strength, 2), "evidence": candidate.evidence}
        leads += [{"source": candidate.source, "row": row} | summary for row in candidate.rows]

    best = candidates[0]
    if objection is None:
        evidence = f"Probably learned from {best.source}: {best.evidence}."
        traced_rows = [{"source": best.source, "row": row} for row in best.rows]
    else:
        evidence = f"Not confirmed, because {objection}: {best.evidence}."
        traced_rows = []
    strength = round(best.strength, 2)
    return Attribution(objection is None, strength, best.chance, evidence, traced_rows, leads[:MAX_CANDIDATES])


def _baseline_gives_words(baseline: pd.DataFrame, position: int, words: list[str], lemmatizer: Lemmatizer) -> bool:
    texts = [baseline.generated.iat[position], *baseline.samples.iat[position]]
    return any(set(words) <= lemmatizer.get_content_lemmas(extract_final_answer(text)) for text in texts)


def _find_question_neighbors(
    questions: pd.DataFrame, sources: Frames, lemmatizer: str
) -> Iterator[dict[str, Neighbors]]:
    """Yield, for each question, every source's nearest rows under TF-IDF as [view, rank]."""
    rows = defaultdict(list)
    scores = defaultdict(list)
    for fields in NEIGHBOR_VIEWS:
        index = get_index(sources, lemmatizer, fields)
        queries = index.vectorize(join_fields(questions, [field for field in fields if field != "answer"]))
        for name in sources:
            neighbors = index.find_nearest(queries, name, NEIGHBOR_COUNT)
            rows[name].append(neighbors.rows[TFIDF])
            scores[name].append(neighbors.scores[TFIDF])
    stacked = {name: Neighbors(np.stack(rows[name], axis=1), np.stack(scores[name], axis=1)) for name in sources}
    for position in range(len(questions)):
        yield {name: Neighbors(views.rows[position], views.scores[position]) for name, views in stacked.items()}


def _measure_enrichment(neighbors: Neighbors, rows: list[int], row_count: int) -> Enrichment:
    """Find `rows` among the neighbors, in the view and at the cutoff where the hypergeometric tail is smallest."""
    best = Enrichment([], 0.0, math.nan)
    for view, is_match in enumerate(np.isin(neighbors.rows, rows)):
        ranks = np.flatnonzero(is_match).tolist()
        if not ranks:
            continue
        chance = min(
            _compute_hypergeometric_tail(hit_count, rank + 1, len(rows), row_count)
            for hit_count, rank in enumerate(ranks, start=1)
        )
        if not best.rows or chance < best.chance:
            best = Enrichment(neighbors.rows[view, ranks].tolist(), float(neighbors.scores[view, ranks[0]]), chance)
    return best


def _score_enrichment(enrichment: Enrichment) -> float:
    if not enrichment.rows:
        return 0.0
    cosine_strength = COSINE_WEIGHT * max(0, enrichment.cosine - MIN_COSINE)
    return cosine_strength - CHANCE_WEIGHT * math.log10(enrichment.chance + 1e-30)


def _describe_enrichment(enrichment: Enrichment) -> str:
    if not enrichment.rows:
        return "no such row resembles the question"
    subject = "1 such row resembles" if len(enrichment.rows) == 1 else f"{len(enrichment.rows)} such rows resemble"
    return f"{subject} the question (TF-IDF cosine up to {enrichment.cosine:.2f})"


@cache
def _compute_hypergeometric_tail(hit_count: int, draw_count: int, marked_count: int, population: int) -> float:
    """Return the probability of at least `hit_count` marked rows in a random draw. SciPy's call is much slower."""
    outcomes = 0
    for count in range(hit_count, draw_count + 1):
        outcomes += math.comb(marked_count, count) * math.comb(population - marked_count, draw_count - count)
    return outcomes / math.comb(population, draw_count)
