import pytest

from kshseek.report import diagnostics
from kshseek.report.scorecard import list_claims
from tests.report.builders import get_figure_text


def test_draw_scorecard_shows_every_main_claim(study):
    claims = [claim for claim in list_claims(study.claims.results) if not claim.is_minor]
    figure = diagnostics.draw_scorecard(study.claims.results)
    points = [container.lines[0].get_xdata()[0] for axis in figure.axes[1::3] for container in axis.containers]
    assert points == pytest.approx([claim.weakest[0].value for claim in claims if claim.weakest])
    text = get_figure_text(figure)
    assert all(claim.text in text and claim.displayed_verdict in text for claim in claims)


def test_draw_detector_settings_pools_every_seed(study):
    mixed = study.results.select_answers("gpt2", "unpruned").query("mix > 1")
    _, before, *_ = diagnostics.draw_detector_settings(study.results).axes[1].lines
    assert before.get_ydata()[-1] == mixed.shortcut.sum()


def test_draw_losses_averages_recorded_steps(plugin_report):
    lines = diagnostics.draw_losses(plugin_report.results).axes[0].lines
    assert len(lines) == 3
    assert list(lines[0].get_ydata()) == [3.0, 2.5]
