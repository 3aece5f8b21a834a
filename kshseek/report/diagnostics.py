"""Figures that the paper lacks: the scorecard, the detector's settings and the training losses."""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kshseek.grid.runs import PAPER, UNPRUNED
from kshseek.methods.algorithm_2 import apply_algorithm_2
from kshseek.report.captions import describe_data, format_title
from kshseek.report.figures import NOT_TUNABLE, NULL_BASELINE_LABEL, select_mixed_arms
from kshseek.report.labels import MODE_NAMES
from kshseek.report.results import K1_VALUES, Results
from kshseek.report.scorecard import TOO_FEW_SEEDS, Claim, describe_effect_sizes, list_claims
from kshseek.report.style import (
    ARM_COLORS,
    ARM_NAMES,
    BLUE,
    GREY,
    ORANGE,
    RED,
    add_legend,
    create_figure,
    create_panels,
    create_placeholder,
    draw_interval,
    wrap_label,
    wrap_text,
)

LOSS_WINDOW = 5  # steps


def draw_scorecard(results: Results) -> Figure:
    """The main claims, each with its effect size, our interval and the verdict."""
    main_claims = [claim for claim in list_claims(results) if not claim.is_minor]
    claims = []
    for _, group in groupby(main_claims, lambda claim: claim.text):
        same_claim = list(group)
        estimated = [claim for claim in same_claim if claim.weakest]
        with_enough_seeds = [claim for claim in estimated if claim.verdict != TOO_FEW_SEEDS]
        claims += with_enough_seeds or estimated or same_claim[:1]

    panels = [list(group) for _, group in groupby(claims, _get_unit)]
    sizes = [len(panel) for panel in panels]
    figure, axes = create_figure(
        format_title("Do the paper's main claims hold?", results),
        [f"Red: the size tested. {describe_effect_sizes()}", describe_data(results)],
        len(panels),
        3,
        0.42 * sum(sizes) / len(panels) + 0.45,
        sharey="row",
        width_ratios=[8, 5, 5],
        height_ratios=sizes,
    )
    for (label_axis, effect_axis, verdict_axis), panel in zip(axes, panels, strict=True):
        _draw_claims(label_axis, effect_axis, verdict_axis, panel)
    return figure


def draw_detector_settings(results: Results) -> Figure:
    """The paper's count of flagged answers as α3, m and K1 vary, for the first model that has both arms."""
    title = format_title("How do the detector's settings change its count?", results)
    if not results.tunable_settings:
        return create_placeholder(title, describe_data(results), NOT_TUNABLE)
    models = [model for model in results.list_models() if len(select_mixed_arms(results, model, 0)[0])]
    if not models:
        return create_placeholder(title, describe_data(results))

    model = models[0]
    before = results.select_answers(model, UNPRUNED)
    after = results.select_answers(model, PAPER)
    paired_runs = before[["seed", "mix"]].drop_duplicates().merge(after[["seed", "mix"]].drop_duplicates())
    before = before.merge(paired_runs)
    curves: list[tuple[pd.DataFrame, str, dict[str, Any]]] = [
        (before, ARM_NAMES[UNPRUNED], {"color": ORANGE, "marker": "o"}),
        (after.merge(paired_runs), ARM_NAMES[PAPER], {"color": BLUE, "marker": "s", "linestyle": "--"}),
        (results.select_null_baseline(before), NULL_BASELINE_LABEL, {"color": "black", "linestyle": ":"}),
    ]
    config = results.config
    current: dict[str, Any] = {"alpha3": config.detect.alpha3, "m": config.generate.m}
    current["k1"] = config.get_detection_k1(model)
    ranges: dict[str, Any] = {"alpha3": np.arange(10) / 10, "m": range(1, current["m"] + 1), "k1": (1, *K1_VALUES)}

    note = f"{results.get_label(model)}, mixes and seeds pooled. The grey line marks the value in use."
    figure, axes = create_figure(title, [note, describe_data(results)], 1, len(ranges), 2, sharey=True)
    for axis, (name, values) in zip(axes[0], ranges.items(), strict=True):
        axis.axvline(current[name], color=GREY)
        for rows, label, style in curves:
            counts = [apply_algorithm_2(rows, **current | {name: value}).shortcut.sum() for value in values]
            axis.plot(values, counts, label=label, markersize=4, clip_on=False, **style)
        axis.set_xlabel(name)
    axes[0, 0].set(ylabel=f"flagged answers, of {len(before):,}", ylim=(0, None))
    axes[0, 0].yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes[0, 1].xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(figure, axes[0, 0])
    return figure


def draw_losses(results: Results) -> Figure:
    """The training loss of each main model's first seed, on one source and on the full mix."""
    title = format_title("Did training converge?", results)
    models = [model for model in results.list_main_models(list(MODE_NAMES)) if model in results.list_models()]
    if not models:
        return create_placeholder(title, describe_data(results))

    caption = [f"Training loss of the first seed, averaged over {LOSS_WINDOW} steps.", describe_data(results)]
    figure, axes = create_panels(title, caption, len(models), 2.2)
    for axis, model in zip(axes, models, strict=True):
        runs = [run for run in results.records if run.model == model and run.mix in (1, results.source_count)]
        for run in runs:
            if run.seed != runs[0].seed or run.arm not in ARM_NAMES:
                continue
            losses = pd.Series(results.records[run].metadata["losses"], dtype=float)
            color = ARM_COLORS[run.arm]
            label = f"full mix,\n{ARM_NAMES[run.arm]}"
            if run.mix == 1:
                color = GREY
                label = wrap_text(f"{results.protected_source} alone", 18)
            axis.plot(losses.rolling(LOSS_WINDOW, min_periods=1).mean(), linewidth=1.2, color=color, label=label)
        axis.set(title=wrap_label(results.get_label(model)), xlabel="step")
    for axis in axes[::3]:
        axis.set(ylabel="loss", ylim=(0, None))
    add_legend(figure, *axes)
    return figure


def _get_unit(claim: Claim) -> str:
    return claim.measure.partition(",")[0]


def _draw_claims(label_axis: Axes, effect_axis: Axes, verdict_axis: Axes, claims: list[Claim]) -> None:
    text_style: dict[str, Any] = {"va": "center", "fontsize": 8, "in_layout": False}
    for position, claim in enumerate(claims):
        if position == 0 or claim.text != claims[position - 1].text:
            label_axis.text(0, position, wrap_text(claim.text, 25), weight="bold", **text_style)
        label_axis.text(0.5, position, wrap_label(claim.subject, 30), **text_style)
        if claim.weakest is None:
            verdict_axis.text(0, position, claim.displayed_verdict, weight="bold", **text_style)
            continue
        effect, size = claim.weakest
        seeds = "1 seed" if effect.seeds == 1 else f"{effect.seeds} seeds"
        verdict_axis.text(0, position - 0.18, claim.verdict, weight="bold", **text_style)
        verdict_axis.text(0, position + 0.18, f"{effect.format(min(3, claim.digits))}, {seeds}", **text_style)
        effect_axis.plot(size, position, "|", color=RED, markersize=13, markeredgewidth=2)
        draw_interval(effect_axis, position, effect, horizontal=True, color=BLUE, filled=claim.verdict != TOO_FEW_SEEDS)
    effect_axis.axvline(0, color="black", linewidth=0.8)
    effect_axis.set(yticks=[], ylim=(len(claims) - 0.5, -0.5))
    effect_axis.set_xlabel(f"difference in {_get_unit(claims[0])}", fontsize=8)
    effect_axis.xaxis.set_major_locator(MaxNLocator(5))
    label_axis.set_axis_off()
    verdict_axis.set_axis_off()
