"""One experiment's records as data frames, with the paper's detector applied."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kshseek.config import Config, validate_settings
from kshseek.errors import KshseekError
from kshseek.grid.runs import CONFLICT, PAPER, RANDOM, RELATED, UNPRUNED, UNRELATED, Run, get_seeds
from kshseek.grid.store import ALL_SAMPLES_PREFIX, Record
from kshseek.methods.algorithm_2 import apply_algorithm_2
from kshseek.profiles import flatten_overrides
from kshseek.report.labels import build_model_labels
from kshseek.report.migration import DECIMALS, PRUNING, Index, parse_run, read_experiment

# Columns with a mean over all of a question's answers.
JACCARD = f"{ALL_SAMPLES_PREFIX}jaccard"
FLAGS = f"{ALL_SAMPLES_PREFIX}shortcut"
FLAGS_IF_PRUNED = f"{ALL_SAMPLES_PREFIX}shortcut_if_pruned"

ALPHA3, K1, SAMPLE_COUNT = "detect.alpha3", "detect.k1", "generate.m"
MIN_RECORDED_DEPTH = 100  # records hold neighbor ranks up to this K1, or up to the experiment's K1 if it is greater
K1_VALUES = (5, 10, 20, 30, 50, 100)

_RECORD_COLUMNS = ["test", "question", "against", "generated", "jaccard", "tfidf", "pretrained", "correct", "strength"]
_RECORD_COLUMNS += ["distances", "first_rank", "random_rank", "instabilities", "ranks", JACCARD]


class Measure(NamedTuple):
    """A quantity on which arms are compared: the mean of `column`, multiplied by `scale`."""

    column: str
    scale: int


class Results:
    """The records of one experiment.

    Parameters
    ----------
    directory
        The experiment's directory, which contains ``records/``.
    overrides
        Values of ``detect.alpha3``, ``detect.k1`` or ``generate.m`` with which to re-evaluate the recorded answers.
        A setting that the records cannot follow is an error; see `split_overrides`.

    Attributes
    ----------
    answers
        A row for each run and question, with its scores and the detectors' predictions.
    runs
        A row for each finished run.
    pruning, decimals
        The frames behind Tables 3 and 6, or None if they are not recorded.
    """

    def __init__(self, directory: str | Path, overrides: Mapping[str, Any] | None = None) -> None:
        self._initialize(*read_experiment(Path(directory) / "records"))
        self._set_overrides(overrides or {})
        if self.ignored_overrides:
            raise KshseekError(
                f"The records in {directory} cannot follow {', '.join(self.ignored_overrides)}: that needs new runs. "
                f"They can follow {', '.join(self.tunable_settings) or 'no setting'}."
            )

    @classmethod
    def from_records(cls, index: Index, records: Mapping[str, Record | None]) -> Results:
        """Build results from memory.

        Parameters
        ----------
        index
            The content of ``index.json``, in the current format.
        records
            Records by a run's name, "pruning" or "decimals". An absent one counts as not run.
        """
        results = cls.__new__(cls)
        results._initialize(index, records)
        return results

    def _initialize(self, index: Index, records: Mapping[str, Record | None]) -> None:
        self.index = index
        self.config = validate_settings(Config, **index["config"])
        self.name = f"Profile {index['profile']}"
        self.data_note = self.config.data_note
        self.applied_overrides: dict[str, Any] = {}
        self.ignored_overrides: dict[str, Any] = {}

        self.sources = pd.DataFrame(index["sources"]).set_index("name")
        self.source_count = len(self.sources)
        self.protected_source: str = self.sources.index[0]

        self._records_by_name = {name: record for name, record in records.items() if record is not None}
        self.planned = [parse_run(entry) for entry in index["runs"]]
        self.records = {run: self._records_by_name[run.name] for run in self.planned if records.get(run.name)}
        self.pruning = self._get_record_rows(PRUNING)
        self.decimals = self._get_record_rows(DECIMALS)

        # A plug-in named "paper" replaces the paper's method. Only this class distinguishes that case.
        self._is_detector_replaced = PAPER in self.config.detectors
        self.replacements = {
            kind: plugins[PAPER].function
            for kind, plugins in (("pruner", self.config.pruners), ("detector", self.config.detectors))
            if PAPER in plugins
        }
        self.pruners = list(dict.fromkeys([PAPER, CONFLICT, *self.config.pruners]))
        self.detectors = {"shortcut": "paper's", "confirmed": "confirmed"}  # column -> display name
        self.measures = {
            "Jaccard": Measure(JACCARD, 1),
            "Paper's flags per 100": Measure(FLAGS, 100),
            "Confirmed per 100": Measure(f"{ALL_SAMPLES_PREFIX}confirmed", 100),
        }
        for name in self.config.detectors:
            if name != PAPER:
                self.detectors[f"detector:{name}"] = name
                self.measures[f"{name} flags per 100"] = Measure(f"{ALL_SAMPLES_PREFIX}detector:{name}", 100)
        if index["planted"]:
            self.measures["Injected answers per 100"] = Measure(f"{ALL_SAMPLES_PREFIX}planted", 100)

    def _get_record_rows(self, name: str) -> pd.DataFrame | None:
        record = self._records_by_name.get(name)
        return None if record is None else record.rows

    def __repr__(self) -> str:
        return f"{len(self.records)} of the {len(self.planned)} runs of {self.index['profile']} are recorded."

    @cached_property
    def scored_answer_count(self) -> int:
        """How many of a question's answers the records score."""
        for record in self.records.values():
            return len(record.rows.ranks.iloc[0])
        return self.config.generate.m + 1

    @property
    def tunable_settings(self) -> tuple[str, ...]:
        """The settings that can be changed without new runs."""
        if self._is_detector_replaced:
            return ()
        if self.scored_answer_count > 1:  # the means over all m + 1 answers are recorded for one m
            return ALPHA3, K1
        return ALPHA3, K1, SAMPLE_COUNT

    def split_overrides(self, overrides: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Split overrides into those that the records can follow and those that need new runs.

        Parameters
        ----------
        overrides
            Values by dotted name, such as ``{"detect.alpha3": 0.9}``.

        Returns
        -------
        applicable, inapplicable
            Values by dotted name. Records follow any α3, a K1 up to their search depth, and, if they score only
            first answers, an m up to the recorded one.
        """
        recorded = validate_settings(Config, **self.index["config"])
        depth = max(MIN_RECORDED_DEPTH, *map(recorded.get_detection_k1, recorded.models))
        upper_limits = {ALPHA3: 1, K1: depth, SAMPLE_COUNT: recorded.generate.m}
        applicable = {}
        inapplicable = {}
        for name, value in flatten_overrides(overrides).items():
            if name not in self.tunable_settings:
                inapplicable[name] = value
                continue
            section, field = name.split(".")
            validated = getattr(getattr(_override_config(recorded, {name: value}), section), field)
            if validated is None or validated <= upper_limits[name]:
                applicable[name] = validated
            else:
                inapplicable[name] = value
        return applicable, inapplicable

    def apply_overrides(self, overrides: Mapping[str, Any]) -> Results:
        """Return the same records under other settings. Captions name the overrides that are applied and ignored."""
        results = Results.from_records(self.index, self._records_by_name)
        results.name = self.name
        results.data_note = self.data_note
        results._set_overrides(overrides)
        return results

    def _set_overrides(self, overrides: Mapping[str, Any]) -> None:
        self.applied_overrides, self.ignored_overrides = self.split_overrides(overrides)
        self.config = _override_config(self.config, self.applied_overrides)

    def evaluate_detector(self, rows: pd.DataFrame, overrides: Mapping[str, Any]) -> pd.DataFrame:
        """Apply Algorithm 2 to rows of the records, with `overrides` (of `tunable_settings`) over the config.

        Adds `shortcut` and `kind` for the first answer, `FLAGS` for all answers, and the `k1` that was used.
        """
        config = _override_config(self.config, overrides)
        alpha3 = config.detect.alpha3
        if self._is_detector_replaced:
            rows = apply_algorithm_2(rows, alpha3, 0)  # K1 = 0 flags nothing
            flagged = rows[f"detector:{PAPER}"]
            kind = rows.kind.mask(flagged & (rows.kind != "correct"), "shortcut")
            flags = rows[f"{ALL_SAMPLES_PREFIX}detector:{PAPER}"]
            return rows.assign(shortcut=flagged, kind=kind, k1=np.inf, **{FLAGS: flags})

        k1 = rows.model.map({model: config.get_detection_k1(model) for model in config.models}).astype(int)
        rows = apply_algorithm_2(rows, alpha3, k1, config.generate.m).assign(k1=k1)
        rows["by_chance"] = rows.unstable & (rows.random_rank <= k1)
        if self.scored_answer_count == 1:
            rows[FLAGS] = rows.shortcut.astype(float)
            return rows
        rows[FLAGS] = _compute_flagged_fraction(rows, "ranks", alpha3)
        if "ranks_if_pruned" in rows:
            has_ranks = rows.ranks_if_pruned.notna().to_numpy()
            fractions = np.full(len(rows), np.nan)
            fractions[has_ranks] = _compute_flagged_fraction(rows[has_ranks], "ranks_if_pruned", alpha3)
            rows[FLAGS_IF_PRUNED] = fractions
        return rows

    @cached_property
    def _evaluated_rows(self) -> pd.DataFrame:
        """Every row of every run. A one-source run has a row for each mix that it is evaluated against."""
        flag_columns = ["confirmed", "planted", *(f"detector:{name}" for name in self.config.detectors)]
        boolean_columns = ["applicable", "copied", *flag_columns]
        if self.records:
            rows = pd.concat([record.rows for record in self.records.values()], ignore_index=True)
            row_counts = [len(record.rows) for record in self.records.values()]
            runs = pd.DataFrame(list(self.records))
            rows = pd.concat([rows, runs.loc[runs.index.repeat(row_counts)].reset_index(drop=True)], axis=1)
        else:
            mean_columns = [ALL_SAMPLES_PREFIX + column for column in flag_columns]
            rows = pd.DataFrame(columns=[*Run._fields, *_RECORD_COLUMNS, *boolean_columns, *mean_columns])
        rows = self.evaluate_detector(rows.astype(dict.fromkeys(boolean_columns, bool)), {})
        return rows.assign(plain_rule=rows.unstable & ~rows.copied)

    @cached_property
    def answers(self) -> pd.DataFrame:
        """A row for each run and question. One-source runs have no flags here; see `select_null_baseline`."""
        rows = self._evaluated_rows
        rows = rows[(rows.mix > 1) | (rows.against == self.source_count)]
        is_mixed = rows.mix > 1
        for column in rows.filter([*self.detectors, "by_chance"]):
            rows[column] = rows[column] & is_mixed
        for column in self.detectors:
            rows[ALL_SAMPLES_PREFIX + column] = rows[ALL_SAMPLES_PREFIX + column].where(is_mixed, 0)
        return rows

    @cached_property
    def related(self) -> pd.DataFrame:
        """The rows of `answers` for the related test set."""
        return self.answers[self.answers.test == RELATED]

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each finished run, with its size, hardware and training time."""
        rows = []
        for run, (_, metadata) in self.records.items():
            row = run._asdict()
            row |= {"rows": metadata["rows"], "removed": metadata["skipped"], "steps": len(metadata["losses"])}
            row |= {name: metadata["training"][name] for name in ("parameters", "seconds", "device", "precision")}
            rows.append(row | metadata.get("fitting", {}))
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=[*Run._fields, "removed", "parameters"])

    @cached_property
    def _answers_by_arm(self) -> dict[Any, pd.DataFrame]:
        return dict(iter(self.answers.groupby(["model", "arm"])))

    def _select_arm(self, model: str, arm: str) -> pd.DataFrame:
        return self._answers_by_arm.get((model, arm), self.answers.iloc[:0])

    def select_answers(self, model: str, arm: str, seed: int | None = None, test: str = RELATED) -> pd.DataFrame:
        """Return one arm's answers to one test set, on every mix, for one seed or all."""
        rows = self._select_arm(model, arm)
        rows = rows[rows.test == test]
        return rows if seed is None else rows[rows.seed == seed]

    def select_in_domain(self, model: str, arm: str) -> pd.DataFrame:
        """Return one arm's answers to the related and the held-out questions, on every mix and seed."""
        rows = self._select_arm(model, arm)
        return rows[rows.test != UNRELATED]

    def select_full_mix(self, model: str, arm: str) -> pd.DataFrame:
        """Return the rows of `select_in_domain` for the mix of all sources."""
        rows = self.select_in_domain(model, arm)
        return rows[rows.mix == self.source_count]

    @cached_property
    def _one_source_rows(self) -> pd.DataFrame:
        rows = self._evaluated_rows[self._evaluated_rows.mix == 1]
        return rows.assign(mix=rows.against)

    def select_null_baseline(self, mixed: pd.DataFrame, arm: str = UNPRUNED) -> pd.DataFrame:
        """Return the one-source models' answers, evaluated against the mixes of `mixed`, which they never saw."""
        keys = mixed[["model", "seed", "mix", "test"]].drop_duplicates()
        return self._one_source_rows.merge(keys.assign(arm=arm))

    def get_seed(self, model: str, seed_index: int) -> int:
        """Return one of the seeds with which a model trains on every mix, or −1, which no run has."""
        seeds = get_seeds(self.config, model)
        return seeds[seed_index] if seed_index < len(seeds) else -1

    def select_before_and_after(
        self, model: str, seed_index: int, test: str = RELATED
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the unpruned and the pruned answers on the mixes that have both. Mix 1 is the same in both."""
        seed = self.get_seed(model, seed_index)
        before = self.select_answers(model, UNPRUNED, seed, test)
        after = self.select_answers(model, PAPER, seed, test)
        mixes = set(before.mix) & set(after.mix)
        if not mixes:
            return before.iloc[:0], after.iloc[:0]
        one_source = before[before.mix == 1]
        return before[before.mix.isin({1, *mixes})], pd.concat([one_source, after[after.mix.isin(mixes)]])

    def count_removed_rows(self, pruner: str) -> pd.Series | None:
        """Return how many rows the pruner removes from each whole source, or None if that is not recorded."""
        if self.pruning is None or pruner not in self.pruning:
            return None
        return (self.pruning[pruner] != "").groupby(self.pruning.source).sum()

    def count_removed_training_rows(self, model: str, arm: str) -> float:
        """Return how many training rows the arm lacks on the full mix, averaged over seeds."""
        runs = self.runs
        return runs.removed[(runs.model == model) & (runs.arm == arm) & (runs.mix == self.source_count)].mean()

    def list_models(self, *modes: str) -> list[str]:
        """Return the models that have a finished run and one of these training modes (any, if none is given)."""
        return [model for model in self.parameter_counts if not modes or self.config.models[model].mode in modes]

    def list_main_models(self, modes: Sequence[str]) -> list[str]:
        """Return the models of these modes that the numbered tables and figures show, finished or not.

        That excludes variants, and reduced architectures if the same mode also has a full-size model.
        """
        main_models = []
        for mode in modes:
            entries = self.config.models
            candidates = [model for model, entry in entries.items() if entry.mode == mode and not entry.variant]
            full_size = [model for model in candidates if entries[model].shape is None]
            main_models += full_size or candidates
        return main_models

    @cached_property
    def parameter_counts(self) -> dict[str, int]:
        """The parameter count of each model that has a finished run, in the config's order."""
        counts = {run.model: record.metadata["training"]["parameters"] for run, record in self.records.items()}
        return {model: counts[model] for model in self.config.models if model in counts}

    @cached_property
    def _labels(self) -> dict[str, tuple[str, str]]:
        return build_model_labels(self.config.models, self.parameter_counts)

    def get_label(self, model: str, *, with_mode: bool = True) -> str:
        """Return the name that readers know, such as "GPT-2 124M (fine-tuned)"."""
        short_label, full_label = self._labels[model]
        return full_label if with_mode else short_label

    def get_pruner_label(self, pruner: str) -> str:
        return self.index.get("pruner_labels", {}).get(pruner, pruner)


def get_random_control(pruner: str) -> str:
    """Return the arm that removes as many rows as `pruner`, at random."""
    return RANDOM if pruner == PAPER else f"{RANDOM}-{pruner}"


def _override_config(config: Config, overrides: Mapping[str, Any]) -> Config:
    if not overrides:
        return config
    values = config.to_dict()
    for name, value in overrides.items():
        section, field = name.split(".")
        values[section][field] = value
    return validate_settings(Config, **values)


def _compute_flagged_fraction(rows: pd.DataFrame, ranks_column: str, alpha3: float) -> np.ndarray:
    """Return the fraction of each question's answers that Algorithm 2 flags, taking each in turn as A0."""
    if rows.empty:
        return np.empty(0)
    is_unstable = np.array(rows.instabilities.tolist(), dtype=float) > alpha3
    is_in_group = np.array(rows[ranks_column].tolist(), dtype=float) <= rows.k1.to_numpy()[:, None]
    return (is_unstable & is_in_group).mean(axis=1)
