import pytest

from kshseek.config import Config
from kshseek.grid.runs import list_runs
from kshseek.profiles import load_config
from kshseek.report.catalog import Report
from kshseek.report.study import Study
from tests.report.builders import build_plugin_results, build_results, build_run_record, build_texts


@pytest.fixture(scope="session")
def study():
    return Study()


@pytest.fixture(scope="session")
def plugin_report():
    return Report(build_plugin_results(), build_texts())


@pytest.fixture(scope="session")
def build_grid_report():
    """Return a function from models, seeds and each model's Jaccard to a report on their whole grid."""

    def build(models, seed_count, jaccards):
        values = load_config("paper", {"seeds": list(range(seed_count)), "controls": [], "mixes": "ends"}).to_dict()
        config = Config(**values | {"models": models})
        sources = list(config.sources)
        records = {
            run: build_run_record(run, sources, flag_count=10, jaccard=jaccards[run.model])
            for run in list_runs(config, len(sources))
        }
        return Report(build_results(config.to_dict(), sources, records))

    return build
