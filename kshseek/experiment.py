"""Configuration, runs and outputs of one experiment: the object that the notebooks call `lab`."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from kshseek.data import read_cqa
from kshseek.directory import (
    COMMAND_LINE,
    DirectoryLockedError,
    ExperimentDirectory,
    Overrides,
    OverridesByAuthor,
    is_lock_held,
)
from kshseek.errors import KshseekError, configure_warnings
from kshseek.files import format_spreadsheet_csv, get_working_directory
from kshseek.grid import plugin_loading
from kshseek.grid.code_hashes import check_code_unchanged
from kshseek.grid.executor import estimate_minutes, format_duration, get_machine
from kshseek.grid.inputs import Inputs
from kshseek.grid.pruned_sources import export_pruned_sources
from kshseek.grid.recording import Grid
from kshseek.grid.runs import PAPER, Run
from kshseek.grid.store import Record, read_record, write_record
from kshseek.methods.detection import detect
from kshseek.methods.plugins import run_detector
from kshseek.parameters import build_overrides
from kshseek.profiles import expand_path, flatten_overrides, load_config, resolve_profile_path
from kshseek.report.cases import Texts, tabulate_predictions
from kshseek.report.catalog import FIGURES, TABLES, Report, get_required_record
from kshseek.report.comparison import compare_experiments
from kshseek.report.results import Results
from kshseek.report.study import Study
from kshseek.report.writing import RenderedFigure, Table
from kshseek.sweep import Sweep, run_sweep

SETTINGS_CHANGED = "Another notebook or command has changed this experiment's settings. Run the first cells again."

type RunFilter = Callable[[Run], Any]


class Experiment:
    """One profile with its overrides, and the directory that holds its outputs.

    Its settings are fixed when it is opened. It writes to its directory only while that has the same settings.
    Notebooks create one with `Experiment.open`.

    Attributes
    ----------
    config : Config
        The resolved settings.
    sources, tests : dict of DataFrame
        The training sources at full size, and the test sets, by name.
    protect : str or None
        The name of the protected source.
    inputs : Inputs
        The training sample, and the rows that each pruner removes.
    overrides : dict
        The settings that differ from the profile, by dotted name.
    """

    def __init__(
        self, directory: ExperimentDirectory, author: str | None = None, overrides: Overrides | None = None
    ) -> None:
        self.directory = directory
        self._study: Study | None = None
        self._apply_overrides(author, overrides or {})

    @classmethod
    def open(
        cls,
        notebook: str,
        profile: str | None = None,
        experiment: str | int | None = None,
        out: str | None = None,
        overrides: Mapping[str, Any] | str | None = None,
        **parameters: Any,
    ) -> Experiment:
        """Open an experiment from a notebook, and print its settings.

        Parameters
        ----------
        notebook
            The notebook's name, such as ``"03_prune"``. Its overrides replace those that it saved before.
        profile
            A built-in profile or a YAML file; by default ``demo``.
        experiment, out
            The outputs go to ``out/experiment/``; by default ``figures/`` and the profile's name.
        overrides
            Any settings by dotted name, such as ``{"prune.k1": 20}``, as a mapping or as YAML text.
        **parameters
            The notebook's own parameters, such as ``k1``. None keeps the profile's value.
        """
        configure_warnings()
        dotted_overrides = build_overrides(notebook, parameters, overrides)
        location = [None if value is None else str(value) for value in (profile, experiment, out)]
        opened = cls(ExperimentDirectory(*location), notebook, dotted_overrides)
        print(opened)
        return opened

    def __repr__(self) -> str:
        path = self.directory.path
        lines = [f"Profile {self.index['profile']}; outputs go to {path.parent.name}/{path.name}/"]
        if not self.overrides:
            lines.append("  Nothing differs from the profile.")
        authors = {name: author for author, overrides in self._overrides_by_author.items() for name in overrides}
        for name, value in self.overrides.items():
            scope = "not applied to" if name in self.study.ignored_overrides else "also applied to"
            lines.append(f"  {name} = {value!r}  (set in {authors[name]}; {scope} the recorded study)")
        return "\n".join(lines)

    def plug_in(self, pruners: Mapping[str, Any] | None = None, detectors: Mapping[str, Any] | None = None) -> None:
        """Add custom methods to the experiment, in place of those that were plugged in before.

        Parameters
        ----------
        pruners, detectors
            For each name, a function or ``"module:function"``. The name ``"paper"`` replaces the paper's method.
        """
        previous_index = self.index
        for section, notebook, methods in (("pruners", "03_prune", pruners), ("detectors", "05_detect", detectors)):
            if methods is None:
                continue
            if not isinstance(methods, Mapping):
                raise KshseekError(f'{section}: expected names and functions, as in {{"mine": my_function}}')
            specs = {
                name: plugin_loading.register_function(method) if callable(method) else method
                for name, method in methods.items()
            }
            self._apply_overrides(f"{notebook}, plugged in", {section: specs})
        if self.index != previous_index:
            print(self)

    def check(self, include: RunFilter = lambda run: True) -> None:
        """Warn of test questions in the training data, load the models that runs still need, and estimate the time."""
        self.inputs.warn_of_leaks()
        runs = list(filter(include, self.grid.runs))
        jobs = self.grid.list_pending_jobs(runs)
        message = f"Ready: {len(jobs)} of {len(self.grid.runs)} runs are still to train"
        if jobs:
            self.grid.check_models(runs)
            message += f", {format_duration(estimate_minutes(jobs))} on {get_machine().description}"
        print(f"{message}.", flush=True)

    def run(self, include: RunFilter = lambda run: True) -> Results:
        """Train, answer and score the runs that have no record yet.

        Parameters
        ----------
        include
            Selects runs by their ``model``, ``seed``, ``mix`` and ``arm``; by default all.
        """
        for run, record in self.grid.record_runs(list(filter(include, self.grid.runs))):
            self._save_records({run.name: record}, [run.name for run in self.grid.runs])
        return self.results

    def sweep(self, settings: Mapping[str, Iterable[Any]]) -> Sweep:
        """Run the full mix at every combination of values, as in ``{"prune.k1": [5, 20, 50]}``."""
        sweep = run_sweep(self.directory, self.overrides, settings)
        self._write_files(sweep.to_files())
        return sweep

    @property
    def results(self) -> Results:
        """The runs that have finished so far. Its `answers` has a row for each run and question."""
        return self._get_report("runs").results

    @property
    def study(self) -> Study:
        """The recorded study on real data, under those overrides that its records can follow. It writes nothing."""
        if self._study is None:
            self._study = Study(self.overrides)
        return self._study

    def table(self, name: int | str) -> Table:
        """Build a table, such as 4 or "scorecard", write it as CSV, Markdown and LaTeX, and return it."""
        table = self._get_report(get_required_record("table", name)).table(name)
        self._write_files(table.to_files())
        return table

    def figure(self, name: int | str) -> RenderedFigure:
        """Draw a figure, such as 5 or "losses", write it as PNG and PDF, and return it."""
        figure = self._get_report(get_required_record("figure", name)).figure(name)
        self._write_files(figure.to_files())
        return figure

    def write_outputs(self) -> None:
        """Write every table and figure of the runs so far, and the pruned sources."""
        for name in TABLES:
            self.table(name)
        for name in FIGURES:
            self.figure(name)
        self.export_pruned()

    def question(self, text_or_number: str | int) -> Table:
        """Show every model's answers to the test question with this row number or these words."""
        return self._get_report("runs").question(text_or_number)

    def changed(self, pruner: str = PAPER) -> Table:
        """Show the questions that `pruner` fixed or broke."""
        return self._get_report("runs").changed(pruner)

    def compare(self, other: str | Path) -> Any:
        """Show this experiment's settings and results beside those of `other`, an experiment's name or directory."""
        sibling = self.directory.path.parent / str(other)
        path = sibling if sibling.is_dir() else get_working_directory() / Path(str(other)).expanduser()
        return compare_experiments(self.results, Results(path), names=(self.directory.path.name, path.name))

    def export_pruned(self) -> Table:
        """Write each pruner's version of the sources under pruned/, and return their row counts."""
        with self.directory.lock():
            if not self.is_current():
                raise KshseekError(f"Nothing was exported. {SETTINGS_CHANGED}")
            return Table("The pruned sources", export_pruned_sources(self.inputs, self.directory.path / "pruned"))

    def evaluate_file(self, path: str) -> Table:
        """Run the detectors on a file of answers, against the whole sources, and write judged_answers.csv."""
        config = self.config
        answers_path = get_working_directory() / expand_path(str(path))
        self.directory.check_not_outputs([answers_path])
        answers = read_cqa(answers_path, require_answer=False)
        predictions = detect(
            answers,
            self.sources,
            self.inputs.in_domain,
            m=config.generate.m if "m" in config.generate.model_fields_set else None,
            prune_settings=config.prune.to_keywords(),
            lemmatizer=config.lemmatizer,
            **config.detect.model_dump(),
        )
        for name in config.detectors:
            detector = self.inputs.get_detector(name)
            predictions[f"detector:{name}"] = run_detector(detector, answers, self.sources, self.inputs.in_domain)
        self._write_files({"judged_answers.csv": format_spreadsheet_csv(predictions)})
        return tabulate_predictions(predictions)

    def is_current(self) -> bool:
        """Return whether the directory still has this experiment's settings."""
        return self.directory.read_index() == self.index

    def _apply_overrides(self, author: str | None, overrides: Overrides) -> None:
        """Replace `author`'s overrides. Nothing is saved until the data is read and every plug-in has run."""
        check_code_unchanged()
        directory = self.directory
        while True:
            saved = directory.read_overrides()
            merged = self._merge_overrides(saved, author, flatten_overrides(overrides))
            active_overrides = {name: value for values in merged.values() for name, value in values.items()}
            directory.load_functions({name: values for name, values in merged.items() if name != author})
            try:
                grid = self._build_grid(active_overrides)
            except KshseekError as error:
                raise self._name_other_overrides(error, merged, author) from None
            index = grid.build_index(directory.profile, active_overrides)
            if merged == saved and directory.has_settings(index):
                break
            with directory.lock():
                if directory.read_overrides() == saved:  # otherwise another notebook came first, so merge again
                    directory.save_settings(index, merged)
                    break

        self.grid = Grid(grid.inputs, directory.list_record_directories())
        self.index = index
        self.overrides = active_overrides
        self.inputs = grid.inputs
        self.config = grid.inputs.config
        self.sources = grid.inputs.sources
        self.tests = grid.inputs.tests
        self.protect = grid.inputs.protect
        self._overrides_by_author = merged
        self._reports: dict[tuple[str, ...], Report] = {}
        self._study = None

    def _merge_overrides(self, saved: OverridesByAuthor, author: str | None, overrides: Overrides) -> OverridesByAuthor:
        """The latest author wins. The command line starts from the profile, and wins over the notebooks it runs."""
        if author is None:
            return saved
        others = {} if author == COMMAND_LINE else {name: values for name, values in saved.items() if name != author}
        if is_lock_held(self.directory.path):
            overrides = {name: value for name, value in overrides.items() if name not in others.get(COMMAND_LINE, {})}
        return others | {author: overrides} if overrides else others

    def _build_grid(self, overrides: Overrides) -> Grid:
        config = load_config(self.directory.profile, overrides)
        sources = [*config.sources.values(), *config.get_test_sources().values(), *filter(None, [config.mix_file])]
        input_paths = [Path(expand_path(source.path)) for source in sources]
        self.directory.check_not_outputs([resolve_profile_path(self.directory.profile), *input_paths])
        inputs = Inputs(config)
        inputs.check_detectors()
        return Grid(inputs)

    def _name_other_overrides(self, error: KshseekError, merged: OverridesByAuthor, author: str | None) -> KshseekError:
        """A saved override can become invalid, as when its source is renamed, so the message says where each is."""
        names = [f"{name} (set in {other})" for other in merged if other != author for name in merged[other]]
        if not names:
            return error
        edits_directory = f"{self.directory.path.name}/edits/"
        return KshseekError(
            f"{error}\nAlso active: {', '.join(names)}. To remove one, delete its file in {edits_directory}."
        )

    def _get_report(self, required_record: str) -> Report:
        """Return a report on the records so far, and save them. Only "runs" and "decimals" need the models."""
        records = {"pruning": self.grid.get_pruning_record()}
        names = ["pruning"]
        if required_record == "decimals":
            records["decimals"] = self.grid.get_decimals_record()
            names.append("decimals")
        if required_record == "runs":
            records |= self.grid.get_run_records()
            names += [run.name for run in self.grid.runs]
        self._save_records(records, names)
        if tuple(records) not in self._reports:
            texts = Texts(self.sources, self.tests["related"])
            self._reports[tuple(records)] = Report(Results.from_records(self.index, records), texts)
        return self._reports[tuple(records)]

    def _save_records(self, records: Mapping[str, Record], checked_names: list[str]) -> None:
        """Write `records`. If other code, weights or precision made one of `checked_names`, archive it first."""
        records_path = self.directory.records_path
        stale_paths = self.grid.find_stale_records(records_path, checked_names)
        if not stale_paths and all(read_record(records_path / f"{name}.parquet") for name in records):
            return
        with suppress(DirectoryLockedError), self.directory.lock():  # the store keeps them in any case
            if not self.is_current():
                return
            if stale_paths := self.grid.find_stale_records(records_path, checked_names):
                self.directory.archive_outputs(stale_paths)
            for name, record in records.items():
                write_record(records_path / f"{name}.parquet", record)

    def _write_files(self, files: Mapping[str, str | bytes]) -> None:
        try:
            with self.directory.lock():
                if self.is_current():
                    self.directory.write_files(files)
                    return
            reason = SETTINGS_CHANGED
        except DirectoryLockedError as error:
            reason = str(error)
        warnings.warn(f"This output has the settings printed above, but is not saved. {reason}", stacklevel=1)
