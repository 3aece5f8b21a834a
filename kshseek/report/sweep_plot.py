"""A sweep over settings, as one tidy frame and one plot."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from kshseek.grid.runs import UNPRUNED
from kshseek.report.captions import INTERVALS, describe_data, format_title
from kshseek.report.evidence import estimate_changes
from kshseek.report.results import Results
from kshseek.report.style import PALETTE, add_legend, create_figure, create_placeholder, use_plot_style, wrap_text
from kshseek.report.writing import RenderedFigure

COLUMNS = ["model", "arm", "measure", "value", "change", "change_low", "change_high", "seeds_paired"]
ROWS_REMOVED = "Rows removed"
MARKERS = "os^Dv<>P"


def build_sweep_frame(points: Sequence[tuple[Mapping[str, Any], Results]]) -> pd.DataFrame:
    """Tabulate a sweep on the full mix.

    Parameters
    ----------
    points
        For each point, the swept settings and their results.

    Returns
    -------
    DataFrame
        A row for each point, model, arm and measure. `change` is the difference from the point's unpruned run.
    """
    rows = []
    swept_settings: dict[str, Any] = {}
    for settings, results in points:
        swept_settings |= settings
        arms = dict.fromkeys((run.model, run.arm) for run in results.records if run.mix == results.source_count)
        for model, arm in arms:
            keys = {**settings, "model": model, "arm": arm}
            answers = results.select_full_mix(model, arm)
            changes = {}
            if arm != UNPRUNED:
                changes = estimate_changes(answers, results.select_full_mix(model, UNPRUNED), results.measures)
            for name, measure in results.measures.items():
                row = keys | {"measure": name, "value": answers[measure.column].mean() * measure.scale}
                if name in changes:
                    change = changes[name]
                    row |= {"change": change.value, "change_low": change.low, "change_high": change.high}
                    row["seeds_paired"] = change.seeds
                rows.append(row)
            rows.append(keys | {"measure": ROWS_REMOVED, "value": results.count_removed_training_rows(model, arm)})
    return pd.DataFrame(rows, columns=[*swept_settings, *COLUMNS])


def plot_sweep(frame: pd.DataFrame, results: Results) -> RenderedFigure:
    """Plot a sweep in two rows of panels: each measure's value, and its change from the unpruned run.

    Parameters
    ----------
    frame
        The result of `build_sweep_frame`.
    results
        The results of any point, for the caption and the models' names.
    """
    swept_settings = [column for column in frame if column not in COLUMNS]
    title = format_title(f"What changes with {', '.join(swept_settings)}?", results)
    with use_plot_style():
        if frame.empty:
            figure = create_placeholder(title, describe_data(results))
        else:
            figure = _draw_sweep(title, frame, swept_settings, results)
        return RenderedFigure.from_figure(figure, "sweep")


def _draw_sweep(title: str, frame: pd.DataFrame, swept_settings: list[str], results: Results) -> Figure:
    is_ordered = len(swept_settings) == 1 and pd.api.types.is_numeric_dtype(frame[swept_settings[0]])
    if is_ordered:
        frame = frame.sort_values(swept_settings, kind="stable")
    setting_values = frame[swept_settings].astype(object).fillna("none").to_numpy()
    positions, point_labels = pd.Series([", ".join(map(str, values)) for values in setting_values]).factorize()
    frame = frame.assign(position=positions)
    models = list(frame.model.unique())
    arms = list(frame.arm.unique())
    measures = list(frame.measure.unique())
    series = list(dict.fromkeys(zip(frame.model, frame.arm, strict=True)))

    caption = [f"The full mix; points are evenly spaced. {INTERVALS}", describe_data(results)]
    figure, axes = create_figure(title, caption, 2, len(measures), 2, sharex=True)
    for (model, arm, measure), rows in frame.groupby(["model", "arm", "measure"], sort=False):
        value_axis, change_axis = axes[:, measures.index(measure)]
        x = rows.position + 0.5 * ((series.index((model, arm)) + 0.5) / len(series) - 0.5)
        color = PALETTE[arms.index(arm) % len(PALETTE)]
        style = {"color": color, "marker": MARKERS[models.index(model) % len(MARKERS)], "markersize": 3.5}
        model_label = results.get_label(model) if model in results.config.models else model
        label = wrap_text(f"{model_label}, {arm}" if len(models) > 1 else arm, 24)
        value_axis.plot(x, rows.value, linestyle="-" if is_ordered else "", linewidth=1, label=label, **style)
        value_axis.set_title(wrap_text(measure.replace("per 100", "per\xa0100"), 14))
        change_axis.plot(x, rows.value if measure == ROWS_REMOVED else rows.change, linestyle="", **style)
        change_axis.vlines(x, rows.change_low, rows.change_high, color, linewidth=1)

    is_crowded = sum(map(len, point_labels)) * len(measures) > 40
    for change_axis in axes[1]:
        change_axis.axhline(0, color="black", linewidth=0.8)
        if math.isclose(*change_axis.get_ylim(), abs_tol=1e-9):  # autoscaling would magnify rounding noise
            change_axis.set_ylim(-1, 1)
        tick_labels = [wrap_text(label, 16) for label in point_labels]
        change_axis.set_xticks(range(len(point_labels)), tick_labels, rotation=90 if is_crowded else 0)
    axes[0, 0].set_ylabel("value")
    axes[1, 0].set(ylabel="change from unpruned", xlabel="\n".join(swept_settings))
    add_legend(figure, axes[0, 0])
    return figure
