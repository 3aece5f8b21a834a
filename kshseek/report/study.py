"""The recorded studies on real data, which need no data set, model or training."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from kshseek.grid.runs import PAPER
from kshseek.profiles import RESOURCE_ROOT
from kshseek.report.captions import format_overrides
from kshseek.report.cases import has_question
from kshseek.report.catalog import Name, Report, resolve_name
from kshseek.report.evidence import build_reference_set_table
from kshseek.report.exposure import build_exposure_table
from kshseek.report.results import Results
from kshseek.report.tables import TABLE_4_NANOGPT, build_similarity_table
from kshseek.report.writing import RenderedFigure, Table, write_outputs

STUDY_DIRECTORY = RESOURCE_ROOT / "figures" / "study"
CLAIMS_SUBDIRECTORY = "part-2"
NANOGPT_SUBDIRECTORY = "nanogpt"
# The replication study's own scorecard and comparisons are written too, since some differ from the claims study's.
REPLICATION_TABLES = (*range(1, 10), "supplement", "scorecard", "comparisons")
REPLICATION_FIGURES = (*range(3, 12), "detector", "losses")
CLAIMS_TABLES = ("scorecard", "comparisons", "methods", "floors", "bookkeeping")
CLAIMS_FIGURES = ("scorecard",)
NANOGPT_TABLES: dict[Name, Callable[[Results], Table]] = {
    "nanogpt": partial(build_similarity_table, TABLE_4_NANOGPT),
    "nanogpt_flags": build_reference_set_table,
    "exposure": build_exposure_table,
}


class Study:
    """The recorded results, with the methods of `Report`.

    The replication study has the paper's grid of models, and gives the numbered tables and figures. The claims study
    has one model size with five seeds, controls and many more questions, and gives the tests of the paper's claims.
    The nanoGPT study fine-tunes on all rows for 20 steps. No table or figure combines them.

    Parameters
    ----------
    overrides
        Settings by dotted name. ``detect.alpha3``, ``detect.k1`` and ``generate.m`` re-evaluate the recorded answers
        as far as `Results.split_overrides` allows. Captions name the applied and the ignored overrides.

    Attributes
    ----------
    replication, claims, nanogpt
        Each study's own `Report`.
    """

    def __init__(self, overrides: Mapping[str, Any] | None = None) -> None:
        self.overrides = dict(overrides or {})

    @cached_property
    def replication(self) -> Report:
        return Report(_load_replication_study().apply_overrides(self.overrides))

    @cached_property
    def claims(self) -> Report:
        return Report(_load_claims_study().apply_overrides(self.overrides))

    @cached_property
    def nanogpt(self) -> Report:
        return Report(_load_nanogpt_study().apply_overrides(self.overrides))

    @property
    def results(self) -> Results:
        """The replication study's records. Those of the claims study are `claims.results`."""
        return self.replication.results

    @property
    def ignored_overrides(self) -> dict[str, Any]:
        """The overrides that no study's records can follow."""
        return self.results.ignored_overrides

    def __repr__(self) -> str:
        lines = []
        for results in (self.replication.results, self.claims.results, self.nanogpt.results):
            line = f"{results.name}: {len(results.records)} recorded runs on real data."
            if results.applied_overrides:
                line += f" Re-evaluated with {format_overrides(results.applied_overrides)}."
            if results.ignored_overrides:
                line += f" Its records cannot follow {', '.join(results.ignored_overrides)}."
            lines.append(line)
        return "\n".join(lines)

    def table(self, name: Name) -> Table:
        """Build one of `NANOGPT_TABLES` or `CLAIMS_TABLES` from that study, or any other from the replication study."""
        if name in NANOGPT_TABLES:
            return replace(NANOGPT_TABLES[name](self.nanogpt.results), name=f"table_{name}")
        report = self.claims if resolve_name("table", name) in CLAIMS_TABLES else self.replication
        return report.table(name)

    def figure(self, name: Name) -> RenderedFigure:
        """Draw a figure: the scorecard from the claims study, any other from the replication study."""
        report = self.claims if resolve_name("figure", name) in CLAIMS_FIGURES else self.replication
        return report.figure(name)

    def question(self, number: str | int) -> Table:
        """Show the answers to a row of SciQ's test split, from the first study that asked it."""
        report = self.replication if has_question(self.results, number) else self.claims
        return report.question(number)

    def changed(self, pruner: str = PAPER) -> Table:
        """Show the questions that a pruner fixed or broke, from the first study that has that pruner."""
        report = self.replication if pruner in self.results.pruners else self.claims
        return report.changed(pruner)

    def write_all(self, directory: str | Path) -> None:
        """Write the replication study's outputs into `directory`, and each other study's into a subdirectory."""
        self.replication.write_all(directory, REPLICATION_TABLES, REPLICATION_FIGURES)
        self.claims.write_all(Path(directory) / CLAIMS_SUBDIRECTORY, CLAIMS_TABLES, CLAIMS_FIGURES)
        write_outputs(Path(directory) / NANOGPT_SUBDIRECTORY, list(map(self.table, NANOGPT_TABLES)))


@cache
def _load_replication_study() -> Results:
    results = Results(STUDY_DIRECTORY)
    results.name = "Replication study"
    return results


@cache
def _load_claims_study() -> Results:
    results = Results(STUDY_DIRECTORY / CLAIMS_SUBDIRECTORY)
    results.name = "Claims study"
    results.data_note = "trivia and sports are stand-ins for the paper's; the unrelated set is in Russian"
    return results


@cache
def _load_nanogpt_study() -> Results:
    results = Results(STUDY_DIRECTORY / NANOGPT_SUBDIRECTORY)
    results.name = "nanoGPT study"
    return results
