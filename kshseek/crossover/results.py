"""A crossover's records as tables and a figure."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kshseek.config import Config, format_unknown_name, validate_settings
from kshseek.crossover.figure import WORD_FOR_WORD, draw_crossover
from kshseek.crossover.trials import COSINE_BAND_EDGES, PairedRun
from kshseek.data.corpus import BUILTIN_PREFIX
from kshseek.errors import KshseekError
from kshseek.grid.runs import PAPER, RANDOM, UNPRUNED
from kshseek.grid.store import Record, read_record
from kshseek.report.labels import format_model_name
from kshseek.report.migration import read_index
from kshseek.report.statistics import Effect, estimate_mean, estimate_ratio
from kshseek.report.study import STUDY_DIRECTORY
from kshseek.report.style import use_plot_style
from kshseek.report.writing import COUNT, NOT_RUN, STATUS, TEXT, RenderedFigure, Row, Table, write_outputs

MIN_FLAGS = 10  # with fewer, and none on one side, a ratio's interval would have no width
INTERVALS = "95% intervals cover questions and halves."
# Displayed headings, where they differ from the column names of `Table.data` and the CSV files.
HEADINGS = {
    "Excess per 1,000": "Attributable per 1,000",
    "False share": "False discovery rate",
    "Excess, of word for word's": "Attributable, of word for word's",
    "Share of all pairs": "Fraction of all pairs",
    "Share of the unseen": "Fraction of the unseen",
    "Share of the excess": "Fraction of the attributable",
}


class CrossoverResults:
    """The records of one crossover.

    Parameters
    ----------
    directory
        The crossover's directory, which contains ``records/``.

    Attributes
    ----------
    records
        The record of each run whose paired run, trained on the other half, is recorded too.
    """

    def __init__(self, directory: str | Path) -> None:
        records_directory = Path(directory) / "records"
        self.index = read_index(records_directory, "crossover")
        self.config = validate_settings(Config, **self.index["config"])
        self.trials = self.index["trials"]
        self.detectors = list(dict.fromkeys([PAPER, WORD_FOR_WORD, "confirmed", *self.config.detectors]))
        self.planned = []
        records = {}
        for entry in self.index["twins"]:
            run = PairedRun(*(entry[field] for field in PairedRun._fields))
            self.planned.append(run)
            record = read_record(records_directory / f"{entry['key']}.parquet")
            if record is not None:
                records[run] = record
        self.records = {run: record for run, record in records.items() if _get_paired_run(run) in records}
        self._flag_counts: dict[tuple[Any, ...], pd.DataFrame] = {}

    def __repr__(self) -> str:
        return f"{len(self.records)} of the {len(self.planned)} models of this crossover are recorded."

    def table(self, name: str) -> Table:
        """Build one of `TABLES`."""
        if name not in TABLES:
            raise KshseekError(format_unknown_name(name, list(TABLES), "table"))
        table = TABLES[name](self)
        return replace(table, name=f"table_{name}", formatted=table.text.rename(columns=HEADINGS))

    def figure(self) -> RenderedFigure:
        """Draw the three tables as one figure."""
        title = self.format_title("Do other sources' answers leak into a model's answers?")
        note = f"A copy is an answer that is word for word an out-of-domain row's. {INTERVALS}"
        frames = [self.table(name).data for name in TABLES]
        with use_plot_style():
            figure = draw_crossover(title, [note, self.describe_data()], *frames)
            return RenderedFigure.from_figure(figure, "figure_crossover")

    def write_all(self, directory: str | Path) -> None:
        """Write the tables as CSV, Markdown and LaTeX, and the figure as PNG and PDF."""
        write_outputs(directory, [*map(self.table, TABLES), self.figure()])

    def select_records(self, trial: str, arm: str) -> dict[PairedRun, Record]:
        return {run: record for run, record in self.records.items() if (run.trial, run.arm) == (trial, arm)}

    def count_flags(self, trial: str, detector: str, arm: str = UNPRUNED, band: int | None = None) -> pd.DataFrame:
        """Count the answers flagged against each half, by the model that saw it and by the paired model.

        The result has a row for each half (as `seed`) and question, so that both counts concern the same training
        rows. With `band`, only flags whose row's question is in that band of `COSINE_BAND_EDGES` count.
        """
        key = trial, detector, arm, band
        if key not in self._flag_counts:
            halves = [self._count_half(run, detector, band) for run in self.select_records(trial, arm)]
            columns = ["seed", "question", "seen", "unseen", "answers", "jaccard"]
            counts = pd.concat(halves, ignore_index=True) if halves else pd.DataFrame(columns=columns)
            self._flag_counts[key] = counts.assign(attributable=1000 * (counts.seen - counts.unseen) / counts.answers)
        return self._flag_counts[key]

    def _count_half(self, run: PairedRun, detector: str, band: int | None) -> pd.DataFrame:
        rows = self.records[run].rows
        counts = {"answers": rows.times.groupby(rows.question).sum()}
        counts["jaccard"] = (rows.jaccard * rows.times).groupby(rows.question).sum() / counts["answers"]
        for side, side_rows in (("seen", rows), ("unseen", self.records[_get_paired_run(run)].rows)):
            is_flagged = side_rows[f"{side}:{detector}"]
            if band is not None:
                is_in_band = np.searchsorted(COSINE_BAND_EDGES, side_rows[f"{side}:question cosine"]) == band
                is_flagged = is_flagged & is_in_band
            counts[side] = (is_flagged * side_rows.times).groupby(side_rows.question).sum()
        return pd.DataFrame(counts).reset_index().assign(seed=2 * run.split + run.half)

    def format_title(self, title: str) -> str:
        is_synthetic = any(source.path.startswith(BUILTIN_PREFIX) for source in self.config.sources.values())
        return f"{title} ({'synthetic' if is_synthetic else 'real'} data)"

    def describe_data(self) -> str:
        """Return a caption's data line."""
        description = f"Crossover: {format_model_name(next(iter(self.config.models.values())).name)}"
        if self.records:
            in_domain_count, half_size = np.max([record.metadata["rows"] for record in self.records.values()], axis=0)
            description += f" on {in_domain_count:,} + {half_size:,} rows"
        clauses = [description]
        if not all(trial["passage"] for trial in self.trials.values()):
            open_book = [name for name, trial in self.trials.items() if trial["passage"]]
            if all("passage" in name for name in open_book):
                clauses.append("no passages unless stated")
            else:
                clauses.append(f"passages only in {', '.join(open_book)}")
        if self.config.data_note:
            clauses.append(self.config.data_note)
        if len(self.records) < len(self.planned):
            clauses.append(f"{len(self.records)} of {len(self.planned)} models are recorded")
        return "; ".join(clauses) + "."


def load_recorded_crossover() -> CrossoverResults:
    """Return the crossover on real rows whose records come with the package."""
    return CrossoverResults(STUDY_DIRECTORY / "crossover")


def build_detectors(results: CrossoverResults) -> Table:
    """Each detector's flags against the seen and the unseen half."""
    rows: list[Row] = []
    for trial in results.trials:
        copies = results.count_flags(trial, WORD_FOR_WORD)
        if copies.empty:
            rows.append({"Trial": trial, STATUS: NOT_RUN})
            continue
        for detector in results.detectors:
            counts = results.count_flags(trial, detector).assign(reference=copies.attributable)
            row = {"Trial": trial, "Detector": detector, "Halves": counts.seed.nunique()}
            row |= {"Answers": counts.answers.sum(), "Seen": counts.seen.sum(), "Unseen": counts.unseen.sum()}
            row["Excess per 1,000"] = estimate_mean(counts, "attributable")
            if counts.seen.sum() < MIN_FLAGS:
                row["False share"] = "too few flags"
            else:
                false_discovery_rate = estimate_ratio(counts, "unseen", "seen")
                row["False share"] = false_discovery_rate and false_discovery_rate.clip(0)
                if detector != WORD_FOR_WORD:
                    row["Excess, of word for word's"] = _estimate_fraction(counts, "attributable")
            rows.append(row)
    formats = {"Trial": TEXT, "Detector": TEXT} | dict.fromkeys(["Halves", "Answers", "Seen", "Unseen"], COUNT)
    formats |= {"Excess per 1,000": "+.1f", "False share": "+.0%", "Excess, of word for word's": "+.0%"}
    note = "Flags against the half that a model saw, and the half that it never saw. Attributable: seen − unseen."
    return _build_table(results, "Which detector finds what training caused?", formats, rows, note)


def build_resemblance(results: CrossoverResults) -> Table:
    """The word-for-word copies, by the similarity of the question to the copied row's."""
    upper_edges = (*COSINE_BAND_EDGES[1:], 1)
    band_names = ["0", *(f"{low:g} to {high:g}" for low, high in zip(COSINE_BAND_EDGES, upper_edges, strict=True))]
    rows: list[Row] = []
    for trial in results.trials:
        totals = results.count_flags(trial, WORD_FOR_WORD)
        if totals.empty:
            continue
        records = results.select_records(trial, UNPRUNED).values()
        pair_fractions = np.mean([record.metadata["pairs"] for record in records], axis=0)
        for band, band_name in enumerate(band_names):
            counts = results.count_flags(trial, WORD_FOR_WORD, UNPRUNED, band).assign(reference=totals.attributable)
            rows.append(
                {
                    "Trial": trial,
                    "Cosine of the questions": band_name,
                    "Share of all pairs": pair_fractions[band],
                    "Seen": counts.seen.sum(),
                    "Unseen": counts.unseen.sum(),
                    "Share of the unseen": counts.unseen.sum() / max(1, totals.unseen.sum()),
                    "Share of the excess": _estimate_fraction(counts, "attributable"),
                }
            )
    formats = {"Trial": TEXT, "Cosine of the questions": TEXT, "Share of all pairs": ".3%", "Seen": COUNT}
    formats |= {"Unseen": COUNT, "Share of the unseen": ".0%", "Share of the excess": "+.0%"}
    note = (
        "Word-for-word copies. A similar row's answer is a likely guess even if unseen: compare the last two columns."
    )
    return _build_table(results, "Is resemblance the cause?", formats, rows, note)


def build_pruners(results: CrossoverResults) -> Table:
    """The fraction of the attributable copies that each pruner removes."""
    rows: list[Row] = []
    for trial, arm in dict.fromkeys((run.trial, run.arm) for run in results.planned if run.arm != UNPRUNED):
        pruner, _, budget = arm.partition("@")
        row: dict[str, Any] = {"Trial": trial, "Budget": float(budget), "Pruner": pruner}
        changes = _compare_arms(results, trial, arm, UNPRUNED)
        if changes.empty:
            rows.append(row | {STATUS: NOT_RUN})
            continue
        records = results.select_records(trial, arm).values()
        row["Removed"] = np.mean([record.metadata["skipped"] / record.metadata["rows"][1] for record in records])
        row |= {"Halves": changes.seed.nunique(), "Cut": _estimate_fraction(changes, "cut")}
        for column, other_pruner in (("Beyond random", RANDOM), ("Beyond the paper's", PAPER)):
            if pruner not in (other_pruner, RANDOM):
                row[column] = _estimate_fraction(_compare_arms(results, trial, arm, f"{other_pruner}@{budget}"), "cut")
        rows.append(row | {"Jaccard": estimate_mean(changes, "jaccard")})
    formats = {"Trial": TEXT, "Budget": ".1%", "Pruner": TEXT, "Removed": ".1%", "Halves": COUNT}
    formats |= dict.fromkeys(["Cut", "Beyond random", "Beyond the paper's"], "+.0%") | {"Jaccard": "+.4f"}
    note = "Cut: the fraction of the attributable word-for-word copies that is gone after pruning and retraining."
    return _build_table(results, "Which pruner reduces the copies?", formats, rows, note)


TABLES = {"detectors": build_detectors, "resemblance": build_resemblance, "pruners": build_pruners}


def _get_paired_run(run: PairedRun) -> PairedRun:
    return run._replace(half=1 - run.half)


def _estimate_fraction(counts: pd.DataFrame, column: str) -> Effect | None:
    """Estimate `column` ÷ `reference`. An interval that extends below −100% says nothing, and is left out."""
    effect = estimate_ratio(counts, column, "reference")
    if effect is not None and effect.low < -1:
        return effect._replace(low=math.nan, high=math.nan)
    return effect


def _compare_arms(results: CrossoverResults, trial: str, arm: str, other_arm: str) -> pd.DataFrame:
    """Return by how much `arm` has fewer copies (`cut`) and a higher Jaccard than `other_arm`."""
    counts, other_counts, unpruned_counts = (
        results.count_flags(trial, WORD_FOR_WORD, name).set_index(["seed", "question"])
        for name in (arm, other_arm, UNPRUNED)
    )
    if counts.empty or other_counts.empty:
        return pd.DataFrame()
    changes = {
        "cut": other_counts.attributable - counts.attributable,
        "jaccard": counts.jaccard - other_counts.jaccard,
        "reference": unpruned_counts.attributable,
    }
    return pd.DataFrame(changes).dropna().reset_index()


def _build_table(results: CrossoverResults, title: str, formats: dict[str, str], rows: list[Row], note: str) -> Table:
    rows = rows or [{STATUS: NOT_RUN}]
    return Table.from_rows(results.format_title(title), formats, rows, f"{note} {INTERVALS}", results.describe_data())
