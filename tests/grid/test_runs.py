import pytest

from kshseek.grid.runs import Run, list_runs, list_test_sets


def test_list_runs_puts_controls_and_extra_seeds_after_the_papers_runs(create_config):
    models = {"a": {"name": "model", "extra_seeds": [1], "controls": ["random", "steps"]}, "b": "model"}
    names = [run.name for run in list_runs(create_config(models=models, mixes="ends", pruners={"own": "m:f"}), 3)]
    paper_arms = ["mix1_unpruned", "mix3_unpruned", "mix3_paper"]
    control_arms = ["mix3_own", "mix3_random", "mix3_random-own", "mix1_steps"]
    assert names == [
        *(f"a_seed0_{arm}" for arm in paper_arms),
        *(f"b_seed0_{arm}" for arm in paper_arms),
        *(f"a_seed0_{arm}" for arm in control_arms),
        "b_seed0_mix3_own",
        *(f"a_seed1_{arm}" for arm in paper_arms + control_arms),
    ]


def test_run_name_is_a_safe_file_name():
    assert Run("../Model", 0, 1, "unpruned").name.replace("_", "").isalnum()


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (Run("mine", 0, 3, "paper"), ["related", "unrelated", "wide"]),
        (Run("mine", 0, 2, "paper"), ["related", "unrelated"]),
        (Run("mine", 1, 3, "paper"), ["related", "wide"]),
        (Run("mine", 0, 3, "random"), ["related", "wide"]),
    ],
)
def test_list_test_sets_by_arm_seed_and_mix(create_config, run, expected):
    assert list_test_sets(create_config(unrelated="other.csv", wide_questions=5, seeds=[0, 1]), run, 3) == expected
