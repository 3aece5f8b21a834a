"""From a run's answers to its record, which holds scores and detector features but no data set text.

The columns are described in docs/records.md. `answers` has one row for each question. `distinct_answers` has one for
each distinct text among a question's m + 1 answers, with the other m as its samples (see `expand_samples`).
"""

import json
import math
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from kshseek.config import Config
from kshseek.data.sources import get_gold_answers
from kshseek.files import hash_values
from kshseek.grid.code_hashes import get_code_hash
from kshseek.grid.inputs import Inputs
from kshseek.grid.jobs import Job, JobResult
from kshseek.grid.runs import HELD_OUT, PAPER, UNPRUNED, Run
from kshseek.grid.store import ALL_SAMPLES_PREFIX, Record
from kshseek.lm import hub
from kshseek.lm.batching import iterate_batches
from kshseek.methods.algorithm_2 import apply_algorithm_2
from kshseek.methods.features import compute_first_ranks, extract_features
from kshseek.methods.plugins import run_detector
from kshseek.methods.removals import drop_rows
from kshseek.methods.samples import average_over_samples, expand_samples
from kshseek.methods.word_for_word import detect_word_for_word
from kshseek.text.lemmatizer import FUNCTION_WORDS, Lemmatizer, load_lemmatizer
from kshseek.text.reasoning import extract_final_answer
from kshseek.text.similarities import similarity

MIN_SEARCH_DEPTH = 100  # a report can apply any K1 up to the search depth
RECORDED_WORD_COUNT = 8  # a model may recite its context, so a record keeps only the start of an answer
MAX_HITS = 5
DISPLAY_COLUMNS = ["rows", "traced_rows", "evidence", "word_kinds", "word_ranks"]  # for Tables 1 and 9


def evaluate_run(inputs: Inputs, run: Run, job: Job, result: JobResult, baseline: Record | None) -> Record:
    """Score a run's answers, and extract the detectors' features. `baseline` is the record of `run.baseline`."""
    tables = []
    for test_set in job.test_sets:
        questions = inputs.tests[test_set]  # unlike the job's frame, it has all columns, such as the choices
        answers = join_answers(questions, result.answers[test_set].rows)
        distinct_answers = expand_samples(answers)
        scores = _score_answers(inputs, answers, distinct_answers, test_set, questions.index)

        baseline_answers = None
        if baseline is not None:
            is_full_mix = (baseline.rows.test == test_set) & (baseline.rows.against == len(inputs.sources))
            baseline_answers = baseline.rows[is_full_mix].iloc[distinct_answers.question_position]

        for mix in _list_reference_mixes(run, test_set, len(inputs.sources)):
            table = scores.join(_run_detectors(inputs, run, mix, distinct_answers, baseline_answers))
            if test_set == HELD_OUT:
                table = table.drop(columns=DISPLAY_COLUMNS)
            tables.append(table.assign(against=mix))

    metadata = {
        "rows": sum(map(len, job.sources.values())),
        "skipped": len(job.skipped_rows),
        **_count_drawn_rows(job, step_count=len(result.training.rows)),
        "fitting": result.training.metadata["fitting"],
        "losses": [None if math.isnan(loss) else round(loss, 3) for loss in result.training.rows.loss],
        "training": result.training.metadata,
        "answering": {test_set: record.metadata for test_set, record in result.answers.items()},
    }
    return Record(pd.concat(tables, ignore_index=True), metadata)


def join_answers(questions: pd.DataFrame, generations: pd.DataFrame) -> pd.DataFrame:
    """Return the questions, indexed from 0, with the model's final answers as `generated` and `samples`."""
    generated = generations.generated.map(extract_final_answer)
    samples = [list(map(extract_final_answer, texts)) for texts in generations.samples]
    return questions.reset_index(drop=True).assign(generated=generated, samples=samples)


def truncate_answer(text: str) -> str:
    return " ".join(text.split()[:RECORDED_WORD_COUNT])


def get_search_depth(config: Config) -> int:
    return max(MIN_SEARCH_DEPTH, *map(config.get_detection_k1, config.models))


def _count_drawn_rows(job: Job, step_count: int) -> dict[str, Any]:
    """Count the distinct rows that the batches draw from each source, and those of them that the run then skips."""
    rows = [(name, position) for name, frame in job.sources.items() for position in range(len(frame))]
    batches = islice(iterate_batches(len(rows), job.model.train_settings.batch_size, job.seed), step_count)
    drawn_rows = {rows[index] for index in np.concatenate(list(batches))}
    return {
        "drawn": {name: sum(source == name for source, _ in drawn_rows) for name in job.sources},
        "drawn_skipped": len(drawn_rows.intersection(job.skipped_rows)),
    }


def _list_reference_mixes(run: Run, test_set: str, source_count: int) -> list[int]:
    """A model that saw only the protected source is evaluated against the other mixes, as their null baseline."""
    if run.mix > 1:
        return [run.mix]
    if test_set == HELD_OUT:
        return [source_count]
    return list(range(2, source_count + 1))


# Scores


def _score_answers(
    inputs: Inputs, answers: pd.DataFrame, distinct_answers: pd.DataFrame, test_set: str, row_numbers: pd.Index
) -> pd.DataFrame:
    scores = _compute_similarities(inputs, answers).assign(
        test=test_set,
        question=row_numbers,
        generated=answers.generated.map(truncate_answer),
        samples=[list(map(_sort_words, samples)) for samples in answers.samples],
        planted=_match_injected_answers(inputs, answers),
    )
    gold_answers = get_gold_answers(distinct_answers)
    lemmatizer = inputs.config.lemmatizer
    distinct_scores = similarity(distinct_answers.generated, gold_answers, lemmatizer=lemmatizer, encoder=None)
    distinct_scores = distinct_scores[["jaccard"]].assign(planted=_match_injected_answers(inputs, distinct_answers))
    return scores.join(_average_all_answers(distinct_answers, distinct_scores))


def _compute_similarities(inputs: Inputs, answers: pd.DataFrame) -> pd.DataFrame:
    """The three similarities have their own cache entry, so that changing a detector does not run the encoder."""
    config = inputs.config
    texts = answers.generated.tolist()
    gold_answers = get_gold_answers(answers)
    encoder_hash = hub.hash_model(config.encoder)
    key = hash_values(get_code_hash("similarities"), texts, gold_answers, config.lemmatizer, encoder_hash)

    def compute_record() -> Record:
        scores = similarity(texts, gold_answers, lemmatizer=config.lemmatizer, encoder=config.encoder)
        return Record(scores.round(6), {})

    return inputs.store.get_or_compute("scores", key, compute_record).rows


def _match_injected_answers(inputs: Inputs, answers: pd.DataFrame) -> list[bool]:
    """Return whether each answer contains an injected example's target, a word that no other built-in row has."""
    targets = set() if inputs.injected_examples is None else set(inputs.injected_examples.wrong_answer)
    return [not targets.isdisjoint(text.lower().split()) for text in answers.generated]


def _sort_words(text: str) -> str:
    """Samples are used only as sets of words. In their original order, several could reconstruct a passage."""
    return " ".join(sorted(truncate_answer(text).split()))


def _average_all_answers(distinct_answers: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    return average_over_samples(distinct_answers, values).round(6).add_prefix(ALL_SAMPLES_PREFIX)


# Detectors


def _run_detectors(
    inputs: Inputs, run: Run, mix: int, distinct_answers: pd.DataFrame, baseline_answers: pd.DataFrame | None
) -> pd.DataFrame:
    """Return, for each question, all features of its first answer and a summary of those of all its answers."""
    config = inputs.config
    sources = inputs.get_mix(mix)
    answers = distinct_answers.drop(columns=["question_position", "times"])
    pruned_rows = pd.DataFrame(inputs.list_skipped_rows(run._replace(mix=mix, arm=PAPER)), columns=["source", "row"])
    depth = get_search_depth(config)

    features = extract_features(
        answers,
        sources,
        inputs.in_domain,
        depth=depth,
        start=config.detect.start,
        only=pruned_rows if config.detect.group == "pruned" else None,
        baseline=baseline_answers,
        seed=run.seed,
        lemmatizer=config.lemmatizer,
    )
    for name in config.detectors:
        detector = inputs.get_detector(name, run.model)
        features[f"detector:{name}"] = run_detector(detector, answers, sources, inputs.in_domain)
    features["word_for_word"] = detect_word_for_word(answers, sources, inputs.in_domain)
    flag_means = _average_all_answers(
        distinct_answers, features.filter(regex="^(confirmed|word_for_word|detector:.*)$")
    )

    # Algorithm 2's prediction is not recorded. A report derives it from these values, for any α3 and K1.
    instabilities = apply_algorithm_2(features, 0, 0).instability.where(features.applicable)
    values = pd.DataFrame({"instabilities": instabilities, "ranks": features.first_rank})
    if run.mix > 1 and run.arm == UNPRUNED and config.detect.group != "pruned":
        pruned_sources = drop_rows(sources, pruned_rows.assign(position=pruned_rows.row))
        values["ranks_if_pruned"] = compute_first_ranks(
            answers,
            features.new_words,
            pruned_sources,
            depth=depth,
            start=config.detect.start,
            lemmatizer=config.lemmatizer,
        )

    is_first_answer = ~distinct_answers.question_position.duplicated()
    first_features = _format_features(
        features[is_first_answer], answers[is_first_answer], sources, load_lemmatizer(config.lemmatizer)
    )
    return first_features.join(flag_means).join(_list_all_answers(distinct_answers, values))


def _list_all_answers(distinct_answers: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """Return, for each question and column, a list of m + 1 values: one for each answer."""
    repeated_index = distinct_answers.index.repeat(distinct_answers.times)
    question_positions = distinct_answers.question_position.loc[repeated_index].to_numpy()
    return values.loc[repeated_index].groupby(question_positions).agg(list)


def _format_features(
    features: pd.DataFrame, answers: pd.DataFrame, sources: dict[str, pd.DataFrame], lemmatizer: Lemmatizer
) -> pd.DataFrame:
    """Replace the columns of Python objects with JSON and lists that Parquet can hold."""
    word_kinds = []
    word_ranks = []
    columns = zip(answers.generated, get_gold_answers(answers), features.new_words, features.hits, strict=True)
    for generated, gold_answers, new_words, hits in columns:
        gold_lemmas = set().union(*map(lemmatizer.get_content_lemmas, gold_answers))
        word_lemmas = [set(lemmatizer.lemmatize(word)) - FUNCTION_WORDS for word in truncate_answer(generated).split()]
        word_kinds.append([_classify_word(lemmas, gold_lemmas, new_words) for lemmas in word_lemmas])
        word_ranks.append([_find_first_rank(lemmas, hits) for lemmas in word_lemmas])

    features = features.reset_index(drop=True).assign(
        traced_rows=[_serialize_hits(hits, sources) for hits in features.traced_rows],
        rows=[_serialize_hits(hits[:MAX_HITS], sources) for hits in features.hits],
        word_kinds=word_kinds,
        word_ranks=word_ranks,
    )
    return features.drop(columns=["new_words", "hits", "leads"])


def _classify_word(lemmas: set[str], gold_lemmas: set[str], new_words: list[str]) -> str:
    """Return the kind of one word of an answer, which is its color in Table 1."""
    if not lemmas:
        return ""
    if lemmas <= gold_lemmas:
        return "correct"
    return "from context" if lemmas.isdisjoint(new_words) else "other"


def _find_first_rank(lemmas: set[str], hits: list[dict[str, Any]]) -> float:
    """Return the rank of the first similar row that contains one of the lemmas."""
    for hit in hits:
        if not lemmas.isdisjoint(hit["words"]):
            return float(hit["rank"])
    return math.inf


def _serialize_hits(hits: list[dict[str, Any]], sources: dict[str, pd.DataFrame]) -> str:
    """Return the hits as JSON, with row numbers in the file in place of positions in the training sample."""
    return json.dumps([hit | {"row": int(sources[hit["source"]].index[hit["row"]])} for hit in hits])
