"""The crossover: an experiment that measures which answers are caused by training on an out-of-domain source.

The source is split at random into two halves, and one model is trained on the in-domain rows and each half. Detectors
evaluate every answer against the half that its model saw and against the other half, which is an exact null baseline.
"""

import math
import warnings
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kshseek.config import Config, Trial, format_unknown_name
from kshseek.data.sources import ALSO_ACCEPTED, CQA, IS_CHAT, get_gold_answers, hash_rows, select_model_columns
from kshseek.errors import KshseekError
from kshseek.files import derive_seed, hash_values
from kshseek.grid.code_hashes import get_code_hash
from kshseek.grid.evaluation import join_answers, truncate_answer
from kshseek.grid.executor import resolve_model, run_jobs
from kshseek.grid.inputs import Inputs, hash_frame
from kshseek.grid.jobs import Job, JobResult, ResolvedModel
from kshseek.grid.runs import PAPER, RANDOM, RELATED, UNPRUNED
from kshseek.grid.splits import find_complete_rows, normalize_texts
from kshseek.grid.store import FORMAT, Record
from kshseek.methods.algorithm_2 import apply_algorithm_2
from kshseek.methods.features import extract_features
from kshseek.methods.plugins import run_detector
from kshseek.methods.pruning import prune
from kshseek.methods.samples import expand_samples
from kshseek.methods.sparse_index import get_index
from kshseek.methods.word_for_word import detect_word_for_word
from kshseek.text.similarities import similarity

# Upper edges of the bands of TF-IDF cosine between two questions. The first band is exactly 0, and the last ends at 1.
COSINE_BAND_EDGES = (0, 0.1, 0.2, 0.3, 0.5)
# The fraction of question-row pairs in each band is measured on at most this many questions and rows.
MAX_BAND_QUESTIONS = 1000
MAX_BAND_ROWS = 2000

type Frames = dict[str, pd.DataFrame]


class PairedRun(NamedTuple):
    """One of the two models of a split. The split's number is the seed, so its halves and arms are all paired."""

    trial: str
    split: int
    half: int  # 0 or 1
    arm: str  # "unpruned", or a pruner and its budget, such as "paper@0.05"

    @property
    def name(self) -> str:
        return f"{self.trial}_split{self.split}_half{self.half}_{self.arm}"


class CrossoverGrid:
    """The paired runs of a config, which all train its first model.

    Attributes
    ----------
    in_domain_rows : DataFrame
        The sample of the protected source that every run trains on.
    questions : DataFrame
        The related test set, followed by the protected source's other rows.
    trials : dict of Trial
    runs : list of PairedRun
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.inputs = Inputs(config)
        self.model_name = next(iter(config.models))
        self.in_domain = self.inputs.in_domain

        rows = _shuffle_rows(_select_complete_rows(self.inputs.sources[self.in_domain]), "home")
        self.in_domain_rows = rows[: config.protected_rows]
        self.questions = self._collect_questions(held_out_rows=rows[len(self.in_domain_rows) :])
        self.trials = config.crossover.trials or self._create_default_trials()
        for trial in self.trials.values():
            _check_name(trial.source, list(self.inputs.sources)[1:], "out-of-domain source")
            for pruner in trial.pruners:
                _check_name(pruner, list(self.inputs.registry.pruners), "pruner")
        self.runs = _list_paired_runs(self.trials)
        self.get_mix = cache(self._build_mix)

    def build_index(self, profile_name: str) -> dict[str, Any]:
        """Return the content of records/index.json. A run's `key` is the file name of its record."""
        return {
            "format": FORMAT,
            "profile": profile_name,
            "config": self.config.to_dict(),
            "home": self.in_domain,
            "trials": {name: trial.model_dump() for name, trial in self.trials.items()},
            "twins": [run._asdict() | {"key": key} for run, key in self.cache_keys.items()],
        }

    def list_pending_jobs(self, runs: Iterable[PairedRun]) -> list[Job]:
        return [self.jobs[run] for run in runs if self.jobs[run].load_result(self.inputs.store) is None]

    def record_runs(self, runs: Iterable[PairedRun]) -> Iterator[Record]:
        """Yield the record of each run as soon as it exists, computing what the store lacks."""
        remaining_runs = list(runs)
        yield from self._pop_finished_runs(remaining_runs)
        for _ in run_jobs(self.list_pending_jobs(remaining_runs), self.inputs.store):
            yield from self._pop_finished_runs(remaining_runs)

    def _pop_finished_runs(self, runs: list[PairedRun]) -> Iterator[Record]:
        store = self.inputs.store
        for run in list(runs):
            result = self.jobs[run].load_result(store)
            if result is not None:
                runs.remove(run)
                yield store.get_or_compute("crossover", self.cache_keys[run], partial(self._evaluate_run, run, result))

    @cached_property
    def cache_keys(self) -> dict[PairedRun, str]:
        shared_key = hash_values(
            get_code_hash("crossover"),
            self.config.lemmatizer,
            self.config.detect.model_dump(),
            self.inputs.registry.hash_detector_plugins(self.model_name),
            hash_frame(self.questions),
        )
        keys = {}
        for run, job in self.jobs.items():
            other_half = self.jobs[run._replace(half=1 - run.half, arm=UNPRUNED)]
            keys[run] = hash_values(shared_key, job.answer_keys, other_half.training_key)
        return keys

    # The design

    def _collect_questions(self, held_out_rows: pd.DataFrame) -> pd.DataFrame:
        frames = [_select_question_columns(self.inputs.tests[RELATED]), _select_question_columns(held_out_rows)]
        questions = pd.concat(frames, ignore_index=True)
        questions = questions[~normalize_texts(questions.question).isin(normalize_texts(self.in_domain_rows.question))]
        questions = questions[~normalize_texts(questions.question + questions.context).duplicated()]
        if questions.empty:
            raise KshseekError(
                f"Every test question is also a training row of {self.in_domain}; a crossover needs others"
            )
        return questions

    def _create_default_trials(self) -> dict[str, Trial]:
        source_names = list(self.inputs.sources)[1:]
        trials = {name: Trial(source=name) for name in source_names}
        if (self.in_domain_rows.context != "").any():
            trials |= {f"{name}, with passages": Trial(source=name, passage=True) for name in source_names}
        return trials

    def _build_mix(self, trial_name: str, split: int, half: int) -> Frames:
        """Return the in-domain rows and one half of the trial's source."""
        trial = self.trials[trial_name]
        rows = _shuffle_rows(_select_complete_rows(self.inputs.sources[trial.source]), trial.source, split)
        half_size = min(len(rows) // 2, self.config.foreign_rows or len(rows))
        if half_size == 0:
            raise KshseekError(f"{trial.source} has too few rows to split into halves")
        mix = {self.in_domain: self.in_domain_rows, trial.source: rows[half : 2 * half_size : 2]}
        if trial.passage:
            return mix
        return {name: frame.assign(context="") for name, frame in mix.items()}

    # Training

    @cached_property
    def jobs(self) -> dict[PairedRun, Job]:
        model = resolve_model(self.config, self.model_name)
        return {run: self._create_job(run, model) for run in self.runs}

    def _create_job(self, run: PairedRun, model: ResolvedModel) -> Job:
        trial = self.trials[run.trial]
        if trial.epochs:
            settings = model.train_settings.model_copy(update={"epochs": trial.epochs, "max_steps": None})
            model = model._replace(train_settings=settings)
        questions = self.questions[: trial.questions or self.config.crossover.questions].reset_index(drop=True)
        if not trial.passage:
            questions = questions.assign(context="")
        mix = self.get_mix(run.trial, run.split, run.half)
        return Job(
            name=run.name,
            model=model,
            seed=run.split,
            sources=mix,
            skipped_rows=[(trial.source, position) for position in self._list_removed_positions(run, mix)],
            test_sets={RELATED: questions},
            source_hashes={name: hash_rows(rows) for name, rows in mix.items()},
            test_set_hashes={RELATED: hash_rows(questions)},
        )

    def _list_removed_positions(self, run: PairedRun, mix: Frames) -> list[int]:
        """Every arm removes at most as many rows as Algorithm 1 does with the arm's budget."""
        if run.arm == UNPRUNED:
            return []
        pruner, _, budget = run.arm.partition("@")
        settings: dict[str, Any] = self.config.prune.to_keywords() | {"budget": float(budget)}
        reference = prune(mix, self.in_domain, lemmatizer=self.config.lemmatizer, **settings).removed
        half_size = len(mix[self.trials[run.trial].source])

        if pruner == RANDOM:
            permutation = np.random.default_rng(derive_seed(run.trial, run.split, run.half)).permutation(half_size)
            return sorted(permutation[: len(reference)].tolist())
        if pruner == PAPER and self.inputs.registry.is_built_in_pruner(PAPER):
            return reference.position.tolist()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The budget of")  # here the cap is intended
            removed = self.inputs.registry.run_pruner(pruner, mix, self.in_domain, len(reference) / half_size)
        return removed.position.tolist()

    # Evaluation

    def _evaluate_run(self, run: PairedRun, result: JobResult) -> Record:
        job = self.jobs[run]
        answers = expand_samples(join_answers(job.test_sets[RELATED], result.answers[RELATED].rows))
        gold_answers = get_gold_answers(answers)
        scores = similarity(answers.generated, gold_answers, lemmatizer=self.config.lemmatizer, encoder=None)
        rows = pd.DataFrame(
            {
                "question": answers.question_position,
                "times": answers.times,
                "generated": answers.generated.map(truncate_answer),
                "jaccard": scores.jaccard.round(4),
            }
        )

        # Detectors get no gold answer, and always the unpruned halves: else a pruner would only hide the evidence.
        unlabelled_answers = answers[["context", "question", "generated", "samples"]].assign(answer="")
        for side, half in (("seen", run.half), ("unseen", 1 - run.half)):
            predictions = self._run_detectors(unlabelled_answers, self.get_mix(run.trial, run.split, half))
            rows = rows.join(predictions.add_prefix(f"{side}:"))

        metadata = {
            "key": self.cache_keys[run],
            "rows": [len(frame) for frame in job.sources.values()],
            "skipped": len(job.skipped_rows),
            "pairs": self._measure_band_fractions(job.test_sets[RELATED], job.sources),
            "epochs": job.model.train_settings.epochs,
            "training": result.training.metadata,
            "answering": result.answers[RELATED].metadata,
        }
        return Record(rows, metadata)

    def _run_detectors(self, answers: pd.DataFrame, mix: Frames) -> pd.DataFrame:
        config = self.config
        k1 = config.get_detection_k1(self.model_name)
        features = extract_features(
            answers, mix, self.in_domain, depth=k1, start=config.detect.start, lemmatizer=config.lemmatizer
        )
        is_word_for_word = detect_word_for_word(answers, mix, self.in_domain)
        predictions = pd.DataFrame(
            {
                PAPER: apply_algorithm_2(features, config.detect.alpha3, k1).shortcut,
                "confirmed": features.confirmed,
                "our points": features.strength,
                "word for word": is_word_for_word,
            }
        )
        for name in config.detectors:
            detector = self.inputs.get_detector(name, self.model_name)
            predictions[name] = run_detector(detector, answers, mix, self.in_domain)
        predictions["question cosine"] = self._compute_question_cosines(answers[is_word_for_word], mix)
        return predictions

    def _compute_question_cosines(self, copied_answers: pd.DataFrame, mix: Frames) -> pd.Series:
        """For each answer, return the top cosine between its question and those of the rows that have that answer."""
        _, source = mix
        index = get_index(mix, self.config.lemmatizer, ["question"])
        source_answers = normalize_texts(mix[source].answer)
        top_cosines = pd.Series(math.nan, copied_answers.index)
        for text, group in copied_answers.groupby(normalize_texts(copied_answers.generated)):
            cosines = index.compute_cosines(group.question, source, np.flatnonzero(source_answers == text))
            top_cosines.loc[group.index] = cosines.max(axis=1).round(4)
        return top_cosines

    def _measure_band_fractions(self, questions: pd.DataFrame, mix: Frames) -> list[float]:
        """Return the fraction of all (test question, out-of-domain row) pairs in each cosine band."""
        _, source = mix
        index = get_index(mix, self.config.lemmatizer, ["question"])
        positions = np.arange(min(MAX_BAND_ROWS, len(mix[source])))
        cosines = index.compute_cosines(questions.question[:MAX_BAND_QUESTIONS], source, positions)
        bands = np.searchsorted(COSINE_BAND_EDGES, cosines).ravel()
        return (np.bincount(bands, minlength=len(COSINE_BAND_EDGES) + 1) / bands.size).tolist()


def _list_paired_runs(trials: dict[str, Trial]) -> list[PairedRun]:
    """List the runs split by split, so that an interrupted crossover has results for every trial."""
    runs = []
    for split in range(max(trial.splits for trial in trials.values())):
        for name, trial in trials.items():
            if split < trial.splits:
                for arm in _list_arms(trial):
                    runs += [PairedRun(name, split, 0, arm), PairedRun(name, split, 1, arm)]
    return runs


def _list_arms(trial: Trial) -> list[str]:
    arms = [UNPRUNED]
    if trial.pruners:
        for budget in trial.budgets:
            arms += [f"{pruner}@{budget:g}" for pruner in dict.fromkeys([*trial.pruners, PAPER, RANDOM])]
    return arms


def _select_complete_rows(rows: pd.DataFrame) -> pd.DataFrame:
    return select_model_columns(rows)[find_complete_rows(rows)]


def _select_question_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the same columns for the rows of any file, so that they can be concatenated."""
    alternative_answers = pd.Series([answers[1:] for answers in get_gold_answers(rows)], rows.index, object)
    return rows[CQA].assign(**{ALSO_ACCEPTED: alternative_answers, IS_CHAT: rows.get(IS_CHAT, False)})


def _shuffle_rows(rows: pd.DataFrame, *seed_parts: str | int) -> pd.DataFrame:
    return rows.iloc[np.random.default_rng(derive_seed("crossover", *seed_parts)).permutation(len(rows))]


def _check_name(name: str, known_names: list[str], kind: str) -> None:
    if name not in known_names:
        raise KshseekError(f"crossover: {format_unknown_name(name, known_names, kind)}")
