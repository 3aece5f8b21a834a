"""The README's figure, which has two panels of the claims study and two of the recorded crossover."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from kshseek.crossover.figure import WORD_FOR_WORD, draw_copies
from kshseek.crossover.results import CrossoverResults
from kshseek.grid.runs import PAPER, RANDOM, UNPRUNED
from kshseek.report.results import FLAGS, JACCARD, Results
from kshseek.report.style import BLUE, GREY, ORANGE, PALETTE, create_figure, use_plot_style
from kshseek.report.writing import RenderedFigure

ARM_STYLES = {
    UNPRUNED: ("no rows removed", ORANGE),
    PAPER: ("the paper's pruning", BLUE),
    RANDOM: ("as many rows\nremoved at random", GREY),
}
DETECTOR_LABELS = {
    PAPER: "the paper's detector",
    WORD_FOR_WORD: "exact match with\na training answer",
    "confirmed": "our detector",
}


def draw_findings(claims: Results, crossover: CrossoverResults) -> RenderedFigure:
    """Draw the four main findings with plain-language labels."""
    model = claims.list_models("finetune")[0]
    seed_count = claims.select_full_mix(model, PAPER).seed.nunique()
    caption = [
        f"Top: {claims.get_label(model)} answers science questions about a passage; {claims.sources.trained.sum():,} "
        f"training rows, {seed_count} seeds. Trivia and sports are stand-ins for the paper's sources.",
        "Bottom: DistilGPT2 on science rows and one other source, without passages unless stated. Lines are 95% "
        "intervals. Our detector was tuned on trivia, not on wiki.",
    ]
    detectors = crossover.table("detectors").data
    with use_plot_style():
        figure, axes = create_figure("What we found (real data)", caption, 2, 2, 2.3, height_ratios=[4, 5])
        _draw_arm_means(axes[0, 0], claims, model, JACCARD, "{:.1%}")
        axes[0, 0].set(xlabel="word overlap with the right answer", xlim=(0, 1))
        _draw_arm_means(axes[0, 1], claims, model, FLAGS, "{:.2%}")
        axes[0, 1].set(xlabel="answers that the paper's detector\nflags as hallucinations")
        draw_copies(axes[1, 0], detectors)
        axes[1, 0].set(xlabel="answers per 1,000 that are copied\nfrom this source because of training on it")
        _draw_false_discovery_rates(axes[1, 1], detectors)
        questions = [
            "Does pruning cost accuracy?",
            "Does it reduce flagged answers?",
            "Do other sources' answers leak in?",
            "How many flags are false alarms?",
        ]
        for axis, question in zip(axes.flat, questions, strict=True):
            axis.set_title(question, fontweight="bold", loc="left")
        return RenderedFigure.from_figure(figure, "figure_findings")


def _draw_arm_means(axis: Axes, results: Results, model: str, column: str, label_format: str) -> None:
    for arm, (label, color) in ARM_STYLES.items():
        bars = axis.barh(label, results.select_full_mix(model, arm)[column].mean(), 0.6, color=color)
        axis.bar_label(bars, fmt=label_format, padding=3)
    axis.invert_yaxis()
    axis.margins(x=0.25)
    axis.locator_params(axis="x", nbins=4)
    axis.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axis.grid(axis="y", visible=False)


def _draw_false_discovery_rates(axis: Axes, detectors: pd.DataFrame) -> None:
    """Draw the trials in which training is shown to cause copies; in the others there is nothing to detect."""
    copies = detectors[detectors.Detector == WORD_FOR_WORD]
    trials = copies.Trial[copies["Excess per 1,000 low"] > 0]
    bar_height = 0.8 / len(trials)
    for trial_index, trial in enumerate(trials):
        rows = detectors[detectors.Trial == trial].set_index("Detector").loc[list(DETECTOR_LABELS)]
        positions = np.arange(len(rows)) - 0.4 + (trial_index + 0.5) * bar_height
        rates = rows["False share"]
        errors = [rates - rows["False share low"], rows["False share high"] - rates]
        color = PALETTE[2 + 2 * trial_index]
        bars = axis.barh(positions, rates, 0.9 * bar_height, xerr=errors, color=color, label=trial)
        axis.bar_label(bars, [f"{rate:.0%}" for rate in rates], padding=3)
    axis.set_yticks(range(len(DETECTOR_LABELS)), list(DETECTOR_LABELS.values()))
    axis.invert_yaxis()
    axis.set(xlabel="flags against rows that the model never saw,\nrelative to those against rows that it saw")
    axis.set(xlim=(0, 1.25), xticks=[0, 0.25, 0.5, 0.75, 1])
    axis.xaxis.set_major_formatter(PercentFormatter(1))
    axis.grid(axis="y", visible=False)
    axis.legend(loc="lower right")
