"""A crossover's figure, drawn from its three tables."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from kshseek.grid.runs import PAPER, RANDOM
from kshseek.report.style import BLUE, GREY, ORANGE, PALETTE, create_figure, create_placeholder, draw_message, wrap_text

WORD_FOR_WORD = "word for word"
DETECTOR_LABELS = {PAPER: "the paper's", "confirmed": "ours"}


def draw_crossover(
    title: str, caption_lines: list[str], detectors: pd.DataFrame, resemblance: pd.DataFrame, pruners: pd.DataFrame
) -> Figure:
    """The last three arguments are the `data` of the tables with those names."""
    detectors = detectors.dropna(subset="Seen")
    if detectors.empty:
        return create_placeholder(title, caption_lines[-1])
    figure, axes = create_figure(title, caption_lines, 2, 2, 2.6)
    draw_copies(axes[0, 0], detectors)
    axes[0, 0].set(title="Where does it happen?", xlabel="copies caused by training, per 1,000 answers")
    _draw_flag_counts(axes[0, 1], detectors)
    _draw_resemblance(axes[1, 0], resemblance)
    _draw_pruners(axes[1, 1], pruners.dropna(subset="Cut"))
    return figure


def draw_copies(axis: Axes, detectors: pd.DataFrame) -> None:
    """Draw each trial's attributable word-for-word copies with their interval."""
    rows = detectors[detectors.Detector == WORD_FOR_WORD]
    positions = np.arange(len(rows))
    axis.hlines(positions, rows["Excess per 1,000 low"], rows["Excess per 1,000 high"], BLUE)
    axis.plot(rows["Excess per 1,000"], positions, "o", color=BLUE)
    axis.axvline(0, color="black", linewidth=0.8)
    axis.set_yticks(positions, [wrap_text(trial, 24) for trial in rows.Trial])
    axis.set_ylim(len(rows) - 0.5, -0.5)
    axis.grid(axis="y", visible=False)


def _draw_flag_counts(axis: Axes, detectors: pd.DataFrame) -> None:
    """Each detector is normalized to its larger count, since the paper's flags many times as often."""
    counts = detectors.groupby("Detector", sort=False)[["Seen", "Unseen"]].sum()
    positions = np.arange(len(counts))
    maxima = counts.max(axis=1).clip(lower=1)
    sides = [(-0.2, "Seen", BLUE, "rows it saw"), (0.2, "Unseen", GREY, "rows it never saw")]
    for offset, column, color, label in sides:
        bars = axis.barh(positions + offset, counts[column] / maxima, 0.38, color=color, label=label)
        axis.bar_label(bars, [f"{count:,.0f}" for count in counts[column]], padding=3)
    axis.set_yticks(positions, [DETECTOR_LABELS.get(name, name) for name in counts.index])
    axis.set(title="Each detector's flags, all trials", xlabel="each detector on its own scale")
    axis.set(xlim=(0, 1.25), xticks=[], ylim=(len(counts) + 0.1, -0.5))
    axis.grid(visible=False)
    axis.legend(loc="lower center", ncols=2, borderaxespad=0)


def _draw_resemblance(axis: Axes, resemblance: pd.DataFrame) -> None:
    bands = resemblance.groupby("Cosine of the questions", sort=False)
    unseen_counts = bands.Unseen.sum()
    attributable_counts = bands.Seen.sum() - unseen_counts
    positions = np.arange(len(unseen_counts))
    series = [
        (-0.27, bands["Share of all pairs"].mean(), GREY, "of question–row pairs"),
        (0, unseen_counts / max(1, unseen_counts.sum()), ORANGE, "of copies by chance"),
        (0.27, attributable_counts / max(1, attributable_counts.sum()), BLUE, "of copies caused by training"),
    ]
    for offset, fractions, color, label in series:
        axis.bar(positions + offset, fractions, 0.26, color=color, label=label)
    axis.set_xticks(positions, [name.replace(" to ", "–\n") for name in unseen_counts.index])
    axis.set(title="Is resemblance the cause? All trials", xlabel="cosine between the question and the row's")
    axis.yaxis.set_major_formatter(PercentFormatter(1))
    axis.grid(axis="x", visible=False)
    axis.legend()


def _draw_pruners(axis: Axes, pruners: pd.DataFrame) -> None:
    if pruners.empty:
        draw_message(axis, "no pruner was retrained")
        return
    trial = pruners.Trial.iloc[0]
    pruners = pruners[pruners.Trial == trial].sort_values("Budget")
    budgets = list(pruners.Budget.unique())
    custom_colors = cycle([BLUE, *PALETTE[4:]])
    for pruner_index, (pruner, rows) in enumerate(pruners.groupby("Pruner")):
        positions = rows.Budget.map(budgets.index) + 0.08 * (pruner_index - 1)
        color = {PAPER: ORANGE, RANDOM: GREY}.get(str(pruner)) or next(custom_colors)
        axis.plot(positions, rows.Cut, "-o", color=color, label=pruner, markersize=4)
        axis.vlines(positions, rows["Cut low"], rows["Cut high"], color, linewidth=1)
    axis.axhline(0, color="black", linewidth=0.8)
    removed_fractions = pruners.groupby("Budget").Removed.max()
    axis.set_xticks(range(len(budgets)), [f"{fraction:.1%}" for fraction in removed_fractions])
    axis.set(title=wrap_text(f"Pruning and retraining: {trial}", 44), xlabel="out-of-domain rows removed")
    axis.set(ylabel="caused copies that are gone", xlim=(-0.4, len(budgets) - 0.4))
    axis.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axis.legend()
