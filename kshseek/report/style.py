"""The colors, layout and plotting helpers that all figures share."""

import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
lazy import seaborn as sns

from kshseek.grid.runs import PAPER, UNPRUNED
from kshseek.report.statistics import Effect

# Okabe and Ito's palette, which color-blind readers can distinguish.
BLUE = "#0072B2"
ORANGE = "#E69F00"
RED = "#D55E00"
GREY = "#9a9a9a"
PALETTE = [ORANGE, BLUE, "#009E73", GREY, "#CC79A7", RED, "#56B4E9", "black"]
CAPTION_COLOR = "#555555"
ARM_COLORS = {UNPRUNED: ORANGE, PAPER: BLUE}
ARM_NAMES = {UNPRUNED: "before pruning", PAPER: "after pruning"}
FIGURE_WIDTH = 9.0  # inches
_RC_PARAMS = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "grid.color": "#e6e6e6",
    "text.parse_math": False,  # "$23" is a price, not a formula
    "text.hinting": "none",  # the PDF reuses the PNG's layout, so text must be equally wide in both
}

AxisSharing = bool | Literal["row", "col"]


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Apply the shared matplotlib style inside a `with` block."""
    with mpl.rc_context(sns.axes_style("whitegrid") | _RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the warning would put a local path into a notebook
        yield


def create_figure(
    title: str,
    caption_lines: Sequence[str],
    row_count: int = 1,
    column_count: int = 1,
    row_height: float = 2.7,
    *,
    sharex: AxisSharing = False,
    sharey: AxisSharing = False,
    width_ratios: Sequence[float] | None = None,
    height_ratios: Sequence[float] | None = None,
) -> tuple[Figure, np.ndarray]:
    """Return a figure with its title and caption, and the 2D array of its axes. Heights are in inches."""
    caption = "\n".join(wrap_text(line, 165) for line in caption_lines)
    caption_height = 0.13 * (caption.count("\n") + 1) + 0.08
    height = row_count * row_height + caption_height + 0.6
    figure = Figure(figsize=(FIGURE_WIDTH, height))
    figure.set_layout_engine("constrained", rect=(0, caption_height / height, 1, 1 - caption_height / height))
    figure.suptitle(wrap_text(title, 98), x=0.008, ha="left", fontsize=11, fontweight="bold")
    figure.text(0.008, 0.04 / height, caption, fontsize=7, color=CAPTION_COLOR, va="bottom")
    axes = figure.subplots(
        row_count,
        column_count,
        squeeze=False,
        sharex=sharex,
        sharey=sharey,
        width_ratios=width_ratios,
        height_ratios=height_ratios,
    )
    return figure, axes


def create_panels(
    title: str, caption_lines: Sequence[str], panel_count: int, row_height: float, *, sharex: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return a figure and a flat list of axes, three to a row, that share their y-axis."""
    row_count = math.ceil(panel_count / 3)
    figure, axes = create_figure(
        title, caption_lines, row_count, min(3, panel_count), row_height, sharex=sharex, sharey=True
    )
    for unused_axis in axes.flat[panel_count:]:
        unused_axis.remove()
    return figure, list(axes.flat[:panel_count])


def create_placeholder(title: str, caption: str, message: str = "not run") -> Figure:
    """Return a figure that shows only `message`."""
    figure, axes = create_figure(title, [caption], row_height=0.8)
    draw_message(axes[0, 0], message)
    return figure


def draw_message(axis: Axes, message: str) -> None:
    axis.text(0.5, 0.5, message, ha="center", va="center", fontsize=11, color=CAPTION_COLOR)
    axis.set_axis_off()


def add_legend(figure: Figure, *axes: Axes) -> None:
    """Add one legend, right of all axes, with each label of these axes once."""
    handles = {}
    for axis in axes:
        for handle, label in zip(*axis.get_legend_handles_labels(), strict=True):
            handles[label] = handle
    figure.legend(handles.values(), handles, loc="outside right center")


def draw_interval(
    axis: Axes,
    position: float,
    effect: Effect,
    *,
    horizontal: bool = False,
    color: str = "black",
    filled: bool = True,
    label: str | None = None,
) -> None:
    """Draw an estimate with its 95% interval."""
    errors = [[max(0, effect.value - effect.low)], [max(0, effect.high - effect.value)]]
    style: dict[str, Any] = {"fmt": "o", "markersize": 4, "capsize": 2, "linewidth": 1, "color": color, "label": label}
    style["markerfacecolor"] = color if filled else "white"
    if horizontal:
        axis.errorbar(effect.value, position, xerr=errors, **style)
    else:
        axis.errorbar(position, effect.value, yerr=errors, **style)


def wrap_text(text: str, width: int) -> str:
    return textwrap.fill(text, width, break_on_hyphens=False)


def wrap_label(label: str, width: int = 26) -> str:
    """Wrap a model's label, with its parenthesis on a new line."""
    name, separator, detail = label.partition(" (")
    if not separator:
        return wrap_text(name, width)
    return f"{wrap_text(name, width)}\n{wrap_text(f'({detail}', width)}"


def select_evenly(values: Sequence[int], limit: int = 6) -> list[int]:
    """Return at most `limit` evenly spaced values, including the first and the last."""
    indices = np.linspace(0, len(values) - 1, min(limit, len(values)))
    return [values[round(index)] for index in indices]
