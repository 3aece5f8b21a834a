"""The paper's Figures 3 to 11."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kshseek.grid.runs import PAPER, UNPRUNED
from kshseek.report.captions import INTERVALS, ONE_SEED_INTERVALS, describe_data, format_title
from kshseek.report.results import K1, K1_VALUES, Results
from kshseek.report.statistics import Effect, assess_answers, estimate_difference, estimate_mean, select_baseline
from kshseek.report.style import (
    ARM_COLORS,
    ARM_NAMES,
    BLUE,
    CAPTION_COLOR,
    GREY,
    ORANGE,
    RED,
    add_legend,
    create_figure,
    create_panels,
    create_placeholder,
    draw_interval,
    select_evenly,
    wrap_label,
    wrap_text,
)
from kshseek.report.writing import NOT_RUN
from kshseek.text.similarities import SIMILARITIES

MAX_SOURCE_PANELS = 12
NOT_TUNABLE = "does not apply: this detector cannot be re-evaluated from records"
NULL_BASELINE_LABEL = "model never saw\nthe other sources"
_NET_PERCENT = {"more": 100, "less": -100, "same": 0}
_CHANGE_TITLE = "after − before\n(the paper expects less than 0)"


class AssessmentFigure(NamedTuple):
    """What distinguishes Figures 3, 4, 7, 8 and 10."""

    number: int
    subject: str
    mode: str
    arms: Sequence[str]


FIGURE_3 = AssessmentFigure(3, "Fine-tuned, before pruning", "finetune", [UNPRUNED])
FIGURE_4 = AssessmentFigure(4, "From scratch, before pruning", "scratch", [UNPRUNED])
FIGURE_7 = AssessmentFigure(7, "Fine-tuned, after pruning", "finetune", [PAPER])
FIGURE_8 = AssessmentFigure(8, "From scratch, after pruning", "scratch", [PAPER])
FIGURE_10 = AssessmentFigure(10, "LoRA, like the paper's TinyLlama", "lora", [UNPRUNED, PAPER])


def draw_assessment(specification: AssessmentFigure, results: Results) -> Figure:
    """Figure 3, 4, 7, 8 or 10: the fractions of answers that score more or less than with one source."""
    title = f"Figure {specification.number}. Does mixing sources help or hurt? {specification.subject}"
    title = format_title(title, results)
    labels_by_arm = {}
    for model in results.list_main_models([specification.mode]):
        for arm in (UNPRUNED, PAPER):
            labels_by_arm[model, arm] = _assess_arm(results, model, arm)
    panel_rows = [key for key, labels in labels_by_arm.items() if key[1] in specification.arms and len(labels)]
    if not panel_rows:
        return create_placeholder(title, describe_data(results))

    all_labels = pd.concat(labels_by_arm.values())
    all_mixes = sorted(set(all_labels.mix))
    mixes = select_evenly(all_mixes)
    note = f"Against the model trained on {results.protected_source} alone; the paper expects more − less below 0. "
    if mixes != all_mixes:
        note += f"{len(mixes)} of {len(all_mixes)} mixes are drawn. "
    caption = [note + INTERVALS, describe_data(results)]
    row_height = 2.5 if len(mixes) > 3 else 1.9
    figure, axes = create_figure(title, caption, len(panel_rows), len(SIMILARITIES), row_height, sharey=True)

    for row_axes, (model, arm) in zip(axes, panel_rows, strict=True):
        labels = labels_by_arm[model, arm]
        labels = labels[labels.mix.isin(mixes)]
        for axis, metric in zip(row_axes, SIMILARITIES, strict=True):
            _draw_diverging_bars(axis, results, labels, metric)
            if UNPRUNED not in specification.arms:
                _mark_unpruned_net(axis, labels, labels_by_arm[model, UNPRUNED], metric)
        heading = wrap_text(results.get_label(model, with_mode=False), 20)
        if len(specification.arms) > 1:
            heading += f"\n{ARM_NAMES[arm]}"
        row_axes[0].set_ylabel(f"{heading}\n% of answers, {_describe_seed_counts(labels)}")
    for axis, metric_name in zip(axes[0], SIMILARITIES.values(), strict=True):
        axis.set_title(metric_name)

    limit = _compute_percent_limit(labels_by_arm.values())
    axes[0, 0].set_ylim(-limit, limit)
    add_legend(figure, axes[0, 0])
    return figure


def draw_shortcut_counts(number: int, seed_index: int, results: Results) -> Figure:
    """Figure 5 or 11: the answers that the paper's detector flags, before and after pruning."""
    seed_name = ("First", "Second")[seed_index]
    title = format_title(f"Figure {number}. Does pruning reduce knowledge shortcuts? {seed_name} seed", results)
    # Models trained from random weights are flagged many times as often, so they get their own axis.
    pretrained_models: list[str] = []
    random_models: list[str] = []
    for model in results.list_main_models(["finetune", "scratch"]):
        entry = results.config.models[model]
        is_random = entry.mode == "scratch" and not entry.pretrained
        (random_models if is_random else pretrained_models).append(model)
    groups = []
    for models in (pretrained_models, random_models):
        arms = {model: select_mixed_arms(results, model, seed_index) for model in models}
        if any(len(before) for before, _ in arms.values()):
            groups.append(arms)
    if not groups:
        return create_placeholder(title, describe_data(results))

    note = f"The white markers show how often the detector fires without a cause. {ONE_SEED_INTERVALS}"
    sizes = [len(arms) for arms in groups]
    figure, axes = create_figure(
        title,
        [note, describe_data(results)],
        len(groups),
        2,
        (0.56 * sum(sizes) + 0.5) / len(groups) + 0.3,
        sharey="row",
        width_ratios=[3, 2],
        height_ratios=sizes,
    )
    for (count_axis, change_axis), arms in zip(axes, groups, strict=True):
        _draw_counts_and_changes(count_axis, change_axis, results, arms)
    axes[0, 0].set_title("answers flagged by the paper's detector")
    axes[0, 1].set_title(_CHANGE_TITLE)
    add_legend(figure, axes[0, 0])
    return figure


def draw_figure_6(results: Results) -> Figure:
    """The high-frequency and high-value groups of each out-of-domain source."""
    protected_source = results.protected_source
    title = format_title(f"Figure 6. Which rows resemble {protected_source}, and which are pruned?", results)
    provenance = describe_data(results, depends_on_runs=False)
    removed_counts = results.count_removed_rows(PAPER)
    if results.pruning is None or removed_counts is None:
        return create_placeholder(title, provenance)

    sources = results.sources.index[1:]
    note = "A dot is a row. Both axes use TF-IDF, so a row that is pruned for its Jaccard may lie among the grey ones."
    if len(sources) > MAX_SOURCE_PANELS:
        note += f" Of {len(sources)} sources, the {MAX_SOURCE_PANELS} that lose most rows are drawn."
        sources = removed_counts[sources].nlargest(MAX_SOURCE_PANELS).index
    row_height = 2.7 if len(sources) <= 3 else 2
    figure, axes = create_panels(title, [note, provenance], len(sources), row_height, sharex=True)
    for axis, source in zip(axes, sources, strict=True):
        rows = results.pruning[results.pruning.source == source]
        reasons = rows[PAPER]
        is_frequent = reasons.str.contains("high-frequency")
        is_valuable = reasons.str.contains("high-value")
        groups: list[tuple[str, pd.Series, dict[str, Any]]] = [
            ("kept", reasons == "", {"c": GREY, "s": 3, "alpha": 0.35, "rasterized": True}),
            ("high-frequency\ngroup", is_frequent, {"c": BLUE, "s": 18}),
            ("high-value\ngroup", is_valuable, {"c": RED, "s": 18, "marker": "^"}),
            ("removed", (reasons != "") & ~is_frequent & ~is_valuable, {"c": "black", "s": 14}),
        ]
        for label, is_member, style in groups:
            if is_member.any():
                axis.scatter(rows.lists[is_member], rows.best[is_member], label=label, linewidths=0, **style)
        axis.set_title(f"{wrap_text(source, 26)}\n{removed_counts[source]:,} of {len(rows):,} removed")
        axis.set_xlabel(f"top-{results.config.prune.k1} lists that hold the row")
        axis.tick_params(labelbottom=True)
    for axis in axes[::3]:
        axis.set_ylabel(wrap_text(f"similarity to the closest {protected_source} row", 28))
    add_legend(figure, *axes)
    return figure


def draw_figure_9(results: Results) -> Figure:
    """The LoRA models' flagged answers before and after pruning, over the detector's K1."""
    title = format_title("Figure 9. Does pruning reduce the LoRA model's shortcuts at every K1?", results)
    if K1 not in results.tunable_settings:
        return create_placeholder(title, describe_data(results), NOT_TUNABLE)
    arms = {}
    for model in results.list_main_models(["lora"]):
        before, after = select_mixed_arms(results, model, 0)
        if len(before):
            arms[model] = before, after
    if not arms:
        return create_placeholder(title, describe_data(results))

    caption = [
        f"The paper's detector, mixes pooled. The paper's model is TinyLlama 1.1B. {ONE_SEED_INTERVALS}",
        describe_data(results),
    ]
    figure, axes = create_figure(title, caption, len(arms), 2, sharex=True, sharey="col")
    for (count_axis, change_axis), (model, (before, after)) in zip(axes, arms.items(), strict=True):
        counts: dict[str, list[int]] = {UNPRUNED: [], PAPER: []}
        for k1 in K1_VALUES:
            before_at_k1 = results.evaluate_detector(before, {K1: k1})
            after_at_k1 = results.evaluate_detector(after, {K1: k1})
            counts[UNPRUNED].append(before_at_k1.shortcut.sum())
            counts[PAPER].append(after_at_k1.shortcut.sum())
            _draw_count_change(change_axis, k1, before_at_k1, after_at_k1, horizontal=False)
        for arm, line_format in ((UNPRUNED, "-o"), (PAPER, "--s")):
            style = {"color": ARM_COLORS[arm], "label": ARM_NAMES[arm], "markersize": 4, "clip_on": False}
            count_axis.plot(K1_VALUES, counts[arm], line_format, **style)
        count_axis.set(title=wrap_label(results.get_label(model)), xlabel="K1")
        count_axis.set_ylabel(f"flagged answers, of {len(before):,}")
        count_axis.yaxis.set_major_locator(MaxNLocator(integer=True))
        change_axis.set(title=_CHANGE_TITLE, xlabel="K1")
        change_axis.axhline(0, color=GREY)
    axes[0, 0].set_ylim(0, max(1, axes[0, 0].get_ylim()[1] * 1.1))
    add_legend(figure, axes[0, 0])
    return figure


def select_mixed_arms(results: Results, model: str, seed_index: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `Results.select_before_and_after` without the one-source mix, which has no flags."""
    before, after = results.select_before_and_after(model, seed_index)
    return before[before.mix > 1], after[after.mix > 1]


def _assess_arm(results: Results, model: str, arm: str) -> pd.DataFrame:
    answers = results.select_answers(model, arm)
    return assess_answers(answers[answers.mix > 1], select_baseline(results.select_answers(model, UNPRUNED)))


def _compute_percent_limit(all_labels: Iterable[pd.DataFrame]) -> float:
    """Return a y-limit that covers every bar and interval, so that the figures before and after pruning share it."""
    limit = 1.0
    for labels in all_labels:
        for _, rows in labels.groupby("mix"):
            for metric in SIMILARITIES:
                more, less, net = _summarize_labels(rows, metric)
                limit = max(limit, more, less, net.high, -net.low)
    return min(100, 1.1 * limit)


def _summarize_labels(rows: pd.DataFrame, metric: str) -> tuple[float, float, Effect]:
    """Return the percentages of "more" and "less" labels, and their difference with its interval."""
    is_more = (rows[metric] == "more").astype(float)
    is_less = (rows[metric] == "less").astype(float)
    net = estimate_mean(rows.assign(net=is_more - is_less), "net")
    assert net is not None
    return 100 * is_more.mean(), 100 * is_less.mean(), net.clip(-1, 1).scale(100)


def _describe_seed_counts(labels: pd.DataFrame) -> str:
    seed_counts = labels.groupby("mix").seed.nunique()
    if seed_counts.min() < seed_counts.max():
        return f"{seed_counts.min()}–{seed_counts.max()} seeds"
    return "1 seed" if seed_counts.max() == 1 else f"{seed_counts.max()} seeds"


def _draw_diverging_bars(axis: Axes, results: Results, labels: pd.DataFrame, metric: str) -> None:
    mixes = sorted(set(labels.mix))
    for position, mix in enumerate(mixes):
        more, less, net = _summarize_labels(labels[labels.mix == mix], metric)
        axis.bar(position, more, 0.6, color=BLUE, alpha=0.75, label="scores more")
        axis.bar(position, -less, 0.6, color=ORANGE, alpha=0.85, label="scores less")
        draw_interval(axis, position, net, label="more − less")

    names = [wrap_text(f"+ {results.sources.index[mix - 1]}", 18) for mix in mixes]
    if mixes == [results.source_count]:
        names = ["all sources"]
    if sum(map(len, names)) > 27:
        axis.set_xticks(range(len(mixes)), names, rotation=40, ha="right", rotation_mode="anchor")
    else:
        axis.set_xticks(range(len(mixes)), names)
    axis.set_xlim(-0.7, len(mixes) - 0.3)
    axis.axhline(0, color="black", linewidth=0.8)
    axis.grid(axis="x", visible=False)


def _mark_unpruned_net(axis: Axes, pruned: pd.DataFrame, unpruned: pd.DataFrame, metric: str) -> None:
    rows = unpruned.merge(pruned[["seed", "mix"]].drop_duplicates())
    net = rows[metric].map(_NET_PERCENT).groupby(rows.mix).mean().reindex(sorted(set(pruned.mix)))
    positions = np.arange(len(net)) - 0.17
    label = "more − less,\nbefore pruning"
    axis.plot(positions, net, "o", label=label, color="black", markerfacecolor="white", markersize=4)


def _draw_counts_and_changes(
    count_axis: Axes, change_axis: Axes, results: Results, arms: dict[str, tuple[pd.DataFrame, pd.DataFrame]]
) -> None:
    marker_style: dict[str, Any] = {"color": "black", "markerfacecolor": "white", "linestyle": "", "clip_on": False}
    tick_labels = []
    for position, (model, (before, after)) in enumerate(arms.items()):
        label = wrap_label(results.get_label(model))
        if before.empty:
            count_axis.text(0, position, f"  {NOT_RUN}", va="center", color=CAPTION_COLOR)
            tick_labels.append(label)
            continue
        for offset, arm, rows in ((-0.24, UNPRUNED, before), (0.24, PAPER, after)):
            count = rows.shortcut.sum()
            bars = count_axis.barh(position + offset, count, 0.3, color=ARM_COLORS[arm], label=ARM_NAMES[arm])
            count_axis.bar_label(bars, padding=3)
        if "by_chance" in before:
            legend_label = "random rows in place\nof the similar ones"
            count_axis.plot(before.by_chance.sum(), position, marker="D", label=legend_label, **marker_style)
        null_count = results.select_null_baseline(before).shortcut.sum()
        count_axis.plot(null_count, position, marker="o", label=NULL_BASELINE_LABEL, **marker_style)
        _draw_count_change(change_axis, position, before, after, horizontal=True)
        tick_labels.append(f"{label}\n{len(before):,} answers")

    count_axis.set_yticks(range(len(arms)), tick_labels)
    count_axis.set(ylim=(len(arms) - 0.45, -0.55), xlim=(0, max(1, count_axis.get_xlim()[1] * 1.12)))
    change_axis.axvline(0, color="black", linewidth=0.8)
    for axis in (count_axis, change_axis):
        axis.grid(axis="y", visible=False)
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def _draw_count_change(
    axis: Axes, position: float, before: pd.DataFrame, after: pd.DataFrame, *, horizontal: bool
) -> None:
    change = estimate_difference(after, before, "shortcut", len(before))
    if change is not None:
        draw_interval(axis, position, change.clip(-before.shortcut.sum()), horizontal=horizontal)
