"""An experiment's rows: its sources and test sets, the training sample, and what each arm removes from it."""

import warnings
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd

from kshseek.config import Config, Source
from kshseek.data.corpus import BUILTIN_PREFIX, SOURCE_ROW_COUNTS, build_corpus
from kshseek.data.sources import check_protected_name, hash_rows, select_model_columns
from kshseek.errors import KshseekError
from kshseek.files import derive_seed, hash_values
from kshseek.grid.code_hashes import get_code_hash
from kshseek.grid.registry import Registry
from kshseek.grid.runs import CONFLICT, DISTINCT, HELD_OUT, PAPER, RANDOM, RELATED, STEPS, UNPRUNED, Run
from kshseek.grid.splits import find_complete_rows, read_test_set, read_training_sources, select_lowest
from kshseek.grid.store import Record, Store
from kshseek.methods.leaks import CONTAINED_SCORE, find_leaks
from kshseek.methods.plugins import Detector, run_detector

# The columns of a pruner's result that are cached. A plug-in may add others that Parquet cannot hold.
REMOVED_COLUMNS = [
    *("source", "row", "position", "question", "answer", "why", "group", "metric", "score", "shared_words"),
    *("partner_source", "partner_row", "partner_question", "partner_answer"),
]


class Inputs:
    """The data of one config. Creating it reads every file and imports every plug-in.

    A frame's index holds its row numbers in the file. A *position* counts from 0 within the frame.

    Attributes
    ----------
    sources : dict of DataFrame
        The whole training sources, with the in-domain source first. The held-out questions are not in them.
    tests : dict of DataFrame
        The test sets: "related", and "unrelated" and "wide" (held-out) if the config has them.
    protect : str or None
        The source that no pruner changes.
    in_domain : str
        The protected source, or else the first one.
    pruning_sources : dict of DataFrame
        What pruners receive: `sources`, with the related test set as the anchor if `prune.anchor` is "test".
    pruner_names : list of str
        The pruners whose removals the experiment lists and exports.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.store = Store()

        sources = read_training_sources(config)
        if len(sources) < 2:
            raise KshseekError(f"An experiment compares sources, so it needs at least two; got {list(sources)}")
        first_name = next(iter(sources))
        self.protect = config.prune.protect
        if self.protect == "first" and "first" not in sources:
            self.protect = first_name
        check_protected_name(self.protect, sources)
        self.in_domain = self.protect or first_name
        self.sources = {self.in_domain: sources[self.in_domain]} | sources

        self.tests = {}
        for name, source in config.get_test_sources().items():
            self.tests[name] = read_test_set(source, required_row=config.example if name == RELATED else None)
        if config.wide_questions:
            self.tests[HELD_OUT] = self._select_held_out_questions(config.wide_questions)
            self.sources[self.in_domain] = self.sources[self.in_domain].drop(self.tests[HELD_OUT].index)

        self.pruning_sources = self.sources
        if config.prune.anchor == "test":
            if not self.protect:
                raise KshseekError("prune.anchor: 'test' needs a protected source")
            self.pruning_sources = self.sources | {self.protect: self.tests[RELATED]}

        self.registry = Registry(config)
        self.pruner_names = list(dict.fromkeys([PAPER, CONFLICT, *config.pruners]))
        self.sweep_points: Sequence[Inputs] = [self]  # they share one training sample
        self._removed_rows: dict[tuple[str, float | None], pd.DataFrame] = {}

    # The training sample

    @cached_property
    def sample_positions(self) -> dict[str, np.ndarray]:
        """The positions that each source contributes to training: every pruned row, then random rows."""
        sample_positions = {}
        for name, rows in self.sources.items():
            size = self.config.protected_rows if name == self.in_domain else self.config.foreign_rows
            sort_keys = _draw_sort_keys(name, len(rows))
            if size and size < len(rows):
                required_positions = self._find_required_positions(name, size)
                sort_keys[list(required_positions)] = -1
                size = max(size, len(required_positions))
            sample_positions[name] = select_lowest(sort_keys, size)
        return sample_positions

    def _find_required_positions(self, name: str, sample_size: int) -> set[int]:
        """Return the rows that a sample must include, so that a pruned arm differs from the unpruned one."""
        positions = set()
        for point in self.sweep_points:
            if point.pruning_hashes.get(name) != self.pruning_hashes[name]:
                continue
            for pruner in point.pruner_names:
                removed = point.get_removed_rows(pruner)
                removed_positions = removed.position[removed.source == name]
                # Only the paper's own pruner may exceed the sample. Another that does has enough rows in any sample.
                is_algorithm_1 = pruner == PAPER and point.registry.is_built_in_pruner(PAPER)
                if is_algorithm_1 or len(removed_positions) <= sample_size:
                    positions.update(removed_positions)
        if self.injected_examples is not None:
            positions.update(self.injected_examples.row[self.injected_examples.source == name])
        return positions

    @cached_property
    def training_rows(self) -> dict[str, pd.DataFrame]:
        """The training sample of every source: the full mix before pruning."""
        return {
            name: select_model_columns(rows).iloc[self.sample_positions[name]] for name, rows in self.sources.items()
        }

    @property
    def training_row_count(self) -> int:
        return sum(map(len, self.training_rows.values()))

    @cached_property
    def injected_examples(self) -> pd.DataFrame | None:
        """The shortcuts injected into the built-in corpus, or None unless the sources are that whole corpus."""
        whole_corpus = {name: Source(path=BUILTIN_PREFIX + name) for name in SOURCE_ROW_COUNTS}
        return build_corpus().injected_examples if self.config.sources == whole_corpus else None

    # The rows of one run

    def get_mix(self, source_count: int) -> dict[str, pd.DataFrame]:
        """Return the training sample of the first `source_count` sources."""
        return dict(list(self.training_rows.items())[:source_count])

    def get_run_sources(self, run: Run) -> dict[str, pd.DataFrame]:
        """Return the rows that a run trains on, before pruning."""
        return {self.in_domain: self._distinct_control_rows} if run.arm == DISTINCT else self.get_mix(run.mix)

    @cached_property
    def _distinct_control_rows(self) -> pd.DataFrame:
        """The in-domain sample, with further in-domain rows in place of the other sources'."""
        rows = select_model_columns(self.sources[self.in_domain])
        if len(rows) < self.training_row_count:
            raise KshseekError(
                f"The control `distinct` needs as many rows of {self.in_domain} as the full mix has, "
                f"{self.training_row_count:,}, and there are {len(rows):,}. "
                "Lower protected_rows and foreign_rows, or use the control `steps`."
            )
        sort_keys = _draw_sort_keys(self.in_domain, len(rows))
        sort_keys[self.sample_positions[self.in_domain]] = -1
        return rows.iloc[select_lowest(sort_keys, self.training_row_count)]

    def list_skipped_rows(self, run: Run) -> list[tuple[str, int]]:
        """List the (source, position) of each row of `get_mix(run.mix)` that the run's arm removes."""
        if run.arm in (UNPRUNED, STEPS, DISTINCT):
            return []
        arm, _, budget = run.arm.partition("@")
        pruner = PAPER if arm == RANDOM else arm.removeprefix(f"{RANDOM}-")
        is_random_control = arm != pruner
        removed = self.get_removed_rows(pruner, float(budget) if budget else None)

        skipped_rows = []
        for name in self.get_mix(run.mix):
            is_skipped = np.isin(self.sample_positions[name], removed.position[removed.source == name])
            if is_random_control:
                is_skipped = np.random.default_rng(derive_seed(run.seed, name, budget)).permutation(is_skipped)
            skipped_rows += [(name, int(position)) for position in np.flatnonzero(is_skipped)]
        return skipped_rows

    # Pruners and detectors

    def get_removed_rows(self, pruner: str = PAPER, budget: float | None = None) -> pd.DataFrame:
        """Return the rows that a pruner removes from the whole sources.

        Parameters
        ----------
        pruner : str
            A built-in pruner's name, or a key of `config.pruners`.
        budget : float, optional
            In place of `prune.budget`.

        Returns
        -------
        DataFrame
            The columns of `REMOVED_COLUMNS` that the pruner provides.
        """
        if budget is None:
            budget = self.config.prune.budget
        if (pruner, budget) not in self._removed_rows:
            pruner_hash = self.registry.hash_pruner(pruner, budget)
            key = hash_values(get_code_hash("pruning"), list(self.pruning_hashes.items()), self.protect, pruner_hash)
            record = self.store.get_or_compute("pruning", key, partial(self._run_pruner, pruner, budget))
            for message in record.metadata["warnings"]:
                warnings.warn(f"The {pruner} pruner: {message}", stacklevel=2)
            self._removed_rows[pruner, budget] = record.rows
        return self._removed_rows[pruner, budget]

    def _run_pruner(self, pruner: str, budget: float | None) -> Record:
        """The record includes the pruner's warnings, so that a cache hit repeats them."""
        with warnings.catch_warnings(record=True, action="always") as caught_warnings:
            removed = self.registry.run_pruner(pruner, self.pruning_sources, self.protect, budget)
        messages = [str(warning.message) for warning in caught_warnings if warning.category is UserWarning]
        reasons = removed.why.astype("str").fillna("").replace("", pruner) if "why" in removed else pruner
        return Record(removed.assign(why=reasons).filter(REMOVED_COLUMNS), {"warnings": list(dict.fromkeys(messages))})

    def get_detector(self, name: str, model: str | None = None) -> Detector:
        """Return a detector as `g(answers, sources, protect)`, with the experiment's settings."""
        return self.registry.get_detector(name, model)

    def check_detectors(self) -> None:
        """Run each custom detector on three answers, so that a faulty one fails before any training."""
        questions = self.tests[RELATED][:3]
        samples = [[answer] * self.config.generate.m for answer in questions.answer]
        answers = questions.assign(generated=questions.answer, samples=samples)
        for name in self.config.detectors:
            run_detector(self.get_detector(name), answers, self.training_rows, self.in_domain)

    # Test sets

    def _select_held_out_questions(self, count: int) -> pd.DataFrame:
        """Draw in-domain rows that can be scored, and whose answer no other row leaks."""
        rows = self.sources[self.in_domain]
        source_hashes = [hash_frame(frame) for frame in self.sources.values()]
        key = hash_values(get_code_hash("pruning"), source_hashes, self.config.lemmatizer)
        repeated_positions = self.store.get_or_compute("leaks", key, self._find_repeated_rows).rows.position
        is_eligible = find_complete_rows(rows).to_numpy() & ~np.isin(np.arange(len(rows)), repeated_positions)
        if count >= is_eligible.sum():
            raise KshseekError(
                f"wide_questions must be less than {is_eligible.sum():,}, the number of rows of {self.in_domain} "
                f"that have an answer and are not repeated in another row; got {count:,}"
            )
        return rows.iloc[select_lowest(_draw_sort_keys(HELD_OUT, len(rows)) - is_eligible, count)]

    def _find_repeated_rows(self) -> Record:
        """Return the positions of the in-domain rows whose question another training row leaks."""
        leaks = find_leaks(self.sources, self.sources[self.in_domain], lemmatizer=self.config.lemmatizer)
        is_same_row = (leaks.source == self.in_domain) & (leaks.row == leaks.question)
        return Record(pd.DataFrame({"position": leaks.question[~is_same_row].unique()}), {})

    def warn_of_leaks(self) -> None:
        """Warn of test questions that occur verbatim in the training sources. The held-out questions never are."""
        for name in self.config.get_test_sources():
            leaks = find_leaks(self.sources, self.tests[name], lemmatizer=self.config.lemmatizer)
            leaks = leaks[leaks.score >= CONTAINED_SCORE]
            if not leaks.empty:
                exact_count = leaks.question[leaks.kind == "leak"].nunique()
                warnings.warn(
                    f"{leaks.question.nunique()} of {len(self.tests[name])} {name} test questions are in a training "
                    f"row, {exact_count} of them with an identical prompt. `kshseek audit --test` lists the rows.",
                    stacklevel=2,
                )

    # Hashes

    @cached_property
    def pruning_hashes(self) -> dict[str, str]:
        return {name: hash_frame(rows) for name, rows in self.pruning_sources.items()}

    @cached_property
    def training_row_hashes(self) -> dict[str, str]:
        return {name: hash_rows(rows) for name, rows in self.training_rows.items()}

    @cached_property
    def test_set_hashes(self) -> dict[str, str]:
        return {name: hash_rows(rows) for name, rows in self.tests.items()}

    @cached_property
    def data_hash(self) -> str:
        """A hash of the rows, test sets, training sample, removed rows and plug-ins, and of none of kshseek's code."""
        methods = [*self.registry.pruners.values(), *self.registry.detectors.values()]
        return hash_values(
            list(self.pruning_hashes.items()),
            hash_frame(self.sources[self.in_domain]),  # the test set may have replaced it in pruning_sources
            {name: hash_frame(rows) for name, rows in self.tests.items()},
            {name: positions.tolist() for name, positions in self.sample_positions.items()},
            {name: self.get_removed_rows(name)[["source", "row", "why"]].to_dict("list") for name in self.pruner_names},
            [method.plugin_hash for method in methods if method.plugin_hash],
        )


def create_sweep_inputs(configs: Sequence[Config]) -> list[Inputs]:
    """Return inputs whose training sample includes the rows that any of them prunes, so they share unpruned runs."""
    points = [Inputs(config) for config in configs]
    for point in points:
        point.sweep_points = points
    return points


def hash_frame(rows: pd.DataFrame) -> str:
    """Hash the row numbers and every column, since a pruner or detector may read any of them."""
    columns = [(str(label), list(map(str, column.tolist()))) for label, column in rows.items()]
    return hash_values(rows.index.tolist(), columns)


def _draw_sort_keys(name: str, row_count: int) -> np.ndarray:
    """Return a random key in [0, 1) for each row. It depends on no setting, so a larger sample contains a smaller."""
    return np.random.default_rng(derive_seed("sample", name)).random(row_count)
