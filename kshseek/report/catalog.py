"""The registry of tables and figures, and the object that builds them for one experiment."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from matplotlib.figure import Figure

from kshseek.config import format_unknown_name
from kshseek.errors import KshseekError
from kshseek.grid.runs import PAPER
from kshseek.report import cases, diagnostics, evidence, figures, scorecard, tables
from kshseek.report.cases import Texts
from kshseek.report.migration import DECIMALS, PRUNING
from kshseek.report.results import Results
from kshseek.report.style import use_plot_style
from kshseek.report.writing import RenderedFigure, Table, write_outputs

Name = int | str
Kind = Literal["table", "figure"]

TABLES: dict[Name, Callable[[Report], Table]] = {
    1: lambda report: cases.build_table_1(report.results, report.texts),
    2: lambda report: tables.build_table_2(report.results),
    3: lambda report: tables.build_table_3(report.results),
    4: lambda report: tables.build_similarity_table(tables.TABLE_4, report.results),
    5: lambda report: tables.build_similarity_table(tables.TABLE_5, report.results),
    6: lambda report: tables.build_table_6(report.results),
    7: lambda report: tables.build_similarity_table(tables.TABLE_7, report.results),
    8: lambda report: tables.build_similarity_table(tables.TABLE_8, report.results),
    9: lambda report: cases.build_table_9(report.results, report.texts),
    "supplement": lambda report: tables.build_supplement(report.results),
    "scorecard": lambda report: scorecard.build_scorecard(report.results),
    "comparisons": lambda report: evidence.build_comparisons(report.results),
    "methods": lambda report: evidence.build_methods(report.results),
    "floors": lambda report: evidence.build_null_baseline_table(report.results),
    "bookkeeping": lambda report: evidence.build_reference_set_table(report.results),
    "traced": lambda report: cases.build_traced(report.results, report.texts),
}
FIGURES: dict[Name, Callable[[Results], Figure]] = {
    3: partial(figures.draw_assessment, figures.FIGURE_3),
    4: partial(figures.draw_assessment, figures.FIGURE_4),
    5: partial(figures.draw_shortcut_counts, 5, 0),
    6: figures.draw_figure_6,
    7: partial(figures.draw_assessment, figures.FIGURE_7),
    8: partial(figures.draw_assessment, figures.FIGURE_8),
    9: figures.draw_figure_9,
    10: partial(figures.draw_assessment, figures.FIGURE_10),
    11: partial(figures.draw_shortcut_counts, 11, 1),
    "scorecard": diagnostics.draw_scorecard,
    "detector": diagnostics.draw_detector_settings,
    "losses": diagnostics.draw_losses,
}
# The outputs that need no run, and the record that each needs instead.
_REQUIRED_RECORDS = {"table_02": PRUNING, "table_03": PRUNING, "figure_06": PRUNING, "table_06": DECIMALS}


@dataclass(frozen=True)
class Report:
    """The tables and figures of one experiment.

    Parameters
    ----------
    results
        The experiment's records.
    texts
        Its data sets. With them, tables quote questions and rows; without, they give row numbers.
    """

    results: Results
    texts: Texts | None = None

    def table(self, name: Name) -> Table:
        """Build a table by the paper's number or by a name in `TABLES`."""
        table = TABLES[resolve_name("table", name)](self)
        return replace(table, name=get_file_stem("table", name))

    def figure(self, name: Name) -> RenderedFigure:
        """Draw a figure by the paper's number or by a name in `FIGURES`."""
        draw_figure = FIGURES[resolve_name("figure", name)]
        with use_plot_style():
            return RenderedFigure.from_figure(draw_figure(self.results), get_file_stem("figure", name))

    def question(self, text_or_number: str | int) -> Table:
        """Show every model's answers to the related question that has this row number or contains this text."""
        return replace(cases.build_question(self.results, self.texts, text_or_number), name="table_question")

    def changed(self, pruner: str = PAPER) -> Table:
        """Show the questions that a pruner fixed or broke on the full mix."""
        return replace(cases.build_changed(self.results, self.texts, pruner), name="table_changed")

    def write_all(
        self, directory: str | Path, table_names: Iterable[Name] = TABLES, figure_names: Iterable[Name] = FIGURES
    ) -> None:
        """Write tables as CSV, Markdown and LaTeX, and figures as PNG and PDF; by default, all of them."""
        write_outputs(directory, [*map(self.table, table_names), *map(self.figure, figure_names)])


def resolve_name(kind: Kind, name: Name) -> Name:
    """Return the key in `TABLES` or `FIGURES`: 4, "4" and "04" all give 4."""
    keys = {str(key): key for key in (TABLES if kind == "table" else FIGURES)}
    key = keys.get(str(name).lstrip("0"))
    if key is None:
        raise KshseekError(format_unknown_name(str(name), list(keys), kind))
    return key


def get_file_stem(kind: Kind, name: Name) -> str:
    """Return the name of an output's files without their suffix, such as "table_04"."""
    return f"{kind}_{str(resolve_name(kind, name)).zfill(2)}"


def get_required_record(kind: Kind, name: Name) -> str:
    """Return what an output is built from: "pruning", "decimals" or "runs"."""
    return _REQUIRED_RECORDS.get(get_file_stem(kind, name), "runs")
