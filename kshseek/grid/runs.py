"""The runs that a config specifies (Section 3.1.3)."""

import re
from typing import NamedTuple

from kshseek.config import Config
from kshseek.files import hash_values

# Arms
UNPRUNED = "unpruned"
PAPER = "paper"
CONFLICT = "conflict"
RANDOM = "random"  # control: removes as many rows as a pruner, at random
STEPS = "steps"  # control: the protected source alone, for as many steps as the full mix
DISTINCT = "distinct"  # control: as many distinct rows of the protected source as the full mix has

# Test sets
RELATED = "related"
UNRELATED = "unrelated"
HELD_OUT = "wide"  # held-out rows of the protected source


class Run(NamedTuple):
    """One model, trained with one seed on one mix.

    Attributes
    ----------
    model : str
        The model's key in `config.models`.
    seed : int
    mix : int
        The number of sources in training, starting with the protected one.
    arm : str
        "unpruned", a pruner's name or a control. "paper@0.05" is the paper's pruner with a budget of 0.05, and
        "random-conflict" is the random control for the conflict pruner.
    """

    model: str
    seed: int
    mix: int
    arm: str

    @property
    def name(self) -> str:
        """The file name of the run's record, without its suffix."""
        is_safe_file_name = re.fullmatch(r"[a-z0-9][a-z0-9.-]*", self.model)
        model = self.model if is_safe_file_name else hash_values(self.model)
        return f"{model}_seed{self.seed}_mix{self.mix}_{self.arm}"

    @property
    def baseline(self) -> Run:
        """The same model and seed, trained on the protected source alone."""
        return self._replace(mix=1, arm=UNPRUNED)


def get_seeds(config: Config, model: str) -> list[int]:
    """Return the seeds with which a model trains on every mix."""
    return list(dict.fromkeys(config.models[model].seeds or config.seeds))


def list_runs(config: Config, source_count: int) -> list[Run]:
    """List every run in execution order: the paper's runs, then the controls and extra seeds by seed."""
    paper_runs = []
    additional_runs = []
    for model, entry in config.models.items():
        seeds = get_seeds(config, model)
        has_all_mixes = (entry.mixes or config.mixes) == "all"
        mixes = list(range(2, source_count + 1)) if has_all_mixes else [source_count]
        for seed in dict.fromkeys([*seeds, *entry.extra_seeds]):
            if seed in seeds:
                paper_runs += _list_paper_runs(model, seed, mixes)
            else:
                additional_runs += _list_paper_runs(model, seed, [source_count])
            additional_runs += _list_control_runs(config, model, seed, source_count)
    return paper_runs + sorted(additional_runs, key=lambda run: run.seed)


def _list_paper_runs(model: str, seed: int, mixes: list[int]) -> list[Run]:
    runs = [Run(model, seed, 1, UNPRUNED)]
    for mix in mixes:
        runs += [Run(model, seed, mix, UNPRUNED), Run(model, seed, mix, PAPER)]
    return runs


def _list_control_runs(config: Config, model: str, seed: int, source_count: int) -> list[Run]:
    controls = config.models[model].controls
    if controls is None:
        controls = config.controls

    pruners = [name for name in config.pruners if name != PAPER]
    if CONFLICT in controls:
        pruners.insert(0, CONFLICT)

    arms = list(pruners)
    if RANDOM in controls:
        arms += [RANDOM, *(f"{RANDOM}-{name}" for name in pruners)]
    if "doses" in controls:
        for budget in config.prune.doses:
            arms += [f"{PAPER}@{budget:g}", f"{RANDOM}@{budget:g}"]

    runs = [Run(model, seed, source_count, arm) for arm in arms]
    return runs + [Run(model, seed, 1, arm) for arm in (STEPS, DISTINCT) if arm in controls]


def compute_step_count(config: Config, run: Run, full_mix_row_count: int) -> int | None:
    """Return the optimizer steps of the `steps` control, or None for a run whose settings determine them."""
    settings = config.get_train_settings(run.model)
    if run.arm != STEPS or settings.max_steps:
        return None
    return settings.count_steps(full_mix_row_count)


def list_test_sets(config: Config, run: Run, source_count: int) -> list[str]:
    """List the names of the test sets that a run answers."""
    entry = config.models[run.model]
    is_in_table_5 = (
        run.arm in (UNPRUNED, PAPER)
        and run.seed == get_seeds(config, run.model)[0]
        and entry.mode == "finetune"
        and not entry.variant
    )
    names = [RELATED]
    if config.unrelated and is_in_table_5:
        names.append(UNRELATED)
    if config.wide_questions and entry.wide and run.mix in (1, source_count):
        names.append(HELD_OUT)
    return names
