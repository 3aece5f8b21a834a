from kshseek.report.sweep_plot import build_sweep_frame, plot_sweep
from tests.report.builders import CORRECT_COUNTS, build_plugin_results


def test_build_sweep_frame_is_tidy():
    points = [
        ({"prune.k1": k1}, build_plugin_results(correct_counts=CORRECT_COUNTS | {"paper": 50 + k1})) for k1 in (20, 5)
    ]
    frame = build_sweep_frame(points)
    rows = frame.set_index(["prune.k1", "model", "arm", "measure"]).sort_index()
    assert rows.index.is_unique
    assert rows.loc[(5, "m", "paper", "Jaccard"), ["value", "change"]].tolist() == [0.55, 0.05]
    assert rows.loc[(20, "m", "mine", "eye flags per 100"), ["value", "change"]].tolist() == [16, -24]
    assert rows.value[20, "m", "mine", "Rows removed"] == 7
    assert rows.change_low[20, "m", "paper", "Jaccard"] < 0.2 < rows.change_high[20, "m", "paper", "Jaccard"]
    assert plot_sweep(frame, points[0][1]).figure.axes[0].lines[1].get_ydata().tolist() == [0.55, 0.7]


def test_plot_sweep_several_models_fit_one_screen(build_grid_report):
    models = {name: {"name": name} for name in ("a", "b", "c", "d")}
    results = build_grid_report(models, 1, dict.fromkeys(models, 0.5)).results
    points = [({"seeds": [0, 1], "prune.budget": None}, results), ({"seeds": "x", "prune.budget": 0.1}, results)]
    figure = plot_sweep(build_sweep_frame(points), results).figure
    assert [label.get_text() for label in figure.axes[-1].get_xticklabels()] == ["[0, 1], none", "x, 0.1"]
    assert figure.get_figheight() < 6
