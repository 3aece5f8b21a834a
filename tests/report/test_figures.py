import pytest

from kshseek.report import figures
from kshseek.report.catalog import FIGURES
from tests.report.builders import build_plugin_results, get_figure_text


def test_figure_5_draws_recorded_counts(study):
    rows = study.results.related.query("model == 'gpt2' and seed == 0")
    expected = [rows[rows.arm == arm].shortcut.sum() for arm in ("unpruned", "paper")]
    axis = FIGURES[5](study.results).axes[0]
    assert [bar.get_width() for bar in axis.patches[:2]] == expected
    assert "not run" in get_figure_text(axis)


def test_figure_5_groups_pretrained_start_with_finetuned(build_grid_report):
    models = {"tuned": {"name": "gpt2"}, "random": {"name": "gpt2", "mode": "scratch"}}
    models["warm"] = {"name": "gpt2", "mode": "scratch", "start_pretrained": True}
    axes = FIGURES[5](build_grid_report(models, 1, dict.fromkeys(models, 0.5)).results).axes
    assert [len(axis.patches) for axis in axes[::2]] == [4, 2]
    assert "pretrained weights" in get_figure_text(axes[0])


def test_figure_3_draws_recorded_fractions(study):
    answers = study.results.select_answers("gpt2", "unpruned")
    scores = answers.pivot(index=["seed", "question"], columns="mix", values="jaccard")
    changes = (scores[4] - scores[1]).dropna()
    figure = FIGURES[3](study.results)
    heights = [bar.get_height() for bar in figure.axes[0].patches[-2:]]
    assert heights == pytest.approx([100 * (changes > 0).mean(), -100 * (changes < 0).mean()])
    assert "2–5 seeds" in figure.axes[0].get_ylabel()
    assert figure.axes[0].get_ylim() == FIGURES[7](study.results).axes[0].get_ylim()


def test_figure_10_panels_share_axis(study):
    axes = FIGURES[10](study.results).axes
    assert len(axes) == 6
    assert len({axis.get_ylim() for axis in axes}) == 1


def test_figure_6_draws_every_kept_row(study):
    kept = figures.draw_figure_6(study.results).axes[0].collections[0].get_offsets()
    assert len(kept) == len(study.results.pruning.query("source == 'finance' and paper == ''"))


def test_figure_6_many_sources_shows_largest_removals():
    results = build_plugin_results([f"s{n}" for n in range(60)], {"unpruned": 50}, pruner="paper")
    figure = figures.draw_figure_6(results)
    assert [int(axis.get_title().split()[1]) for axis in figure.axes[::3]] == [18, 17, 16, 15]
    assert [len(dots.get_offsets()) for dots in figure.axes[0].collections] == [2, 18]
    assert "Of 59 sources, the 12 that lose most" in get_figure_text(figure)


def test_figure_9_draws_counts_over_k1():
    count_axis = figures.draw_figure_9(build_plugin_results(first_rank=20.0)).axes[0]
    assert [list(line.get_ydata()) for line in count_axis.lines] == [[0, 0, 20, 20, 20, 20], [0, 0, 18, 18, 18, 18]]
