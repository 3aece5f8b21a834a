"""The paper's claims, each with an effect size, evaluated from the records by a fixed rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from kshseek.grid.runs import DISTINCT, PAPER, RANDOM, STEPS, UNPRUNED, UNRELATED, get_seeds
from kshseek.profiles import load_reported_values
from kshseek.report.captions import INTERVALS, describe_data, format_title
from kshseek.report.labels import find_paper_model
from kshseek.report.results import FLAGS, JACCARD, K1, K1_VALUES, Results
from kshseek.report.statistics import (
    MIN_SEEDS,
    Effect,
    assess_answers,
    estimate_difference,
    select_baseline,
    subtract_paired,
)
from kshseek.report.writing import COUNT, DOES_NOT_APPLY, NOT_RUN, TEXT, Table, format_cell

MARGIN = 0.01  # our effect size for Jaccard and for fractions of answers; the paper gives none
MIN_NONZERO_QUESTIONS = 6  # fewer questions all move the same way by chance with a probability above 5%
FLAGS_MEASURE = "flags per 100 answers"

SUPPORTED = "supported"
SMALLER = "real, but smaller"
UNDECIDED = "undecided"
RULED_OUT = "ruled out at that size"
TOO_FEW_SEEDS = "undecided: too few seeds"
NOT_REPRODUCED = "not reproduced"
_VERDICTS_WORST_FIRST = (NOT_RUN, TOO_FEW_SEEDS, RULED_OUT, UNDECIDED, SMALLER, SUPPORTED)


class Hypothesis(NamedTuple):
    effect: Effect | None
    size: float  # the claimed effect size, below zero


@dataclass(frozen=True)
class Claim:
    text: str
    measure: str
    is_non_inferiority: bool = False  # it claims an effect no worse than the size, not one that reaches it
    is_minor: bool = False  # omitted from the figure
    failure_verdict: str = RULED_OUT
    min_seeds_to_fail: int = MIN_SEEDS
    subject: str = ""
    hypotheses: Sequence[Hypothesis] = (Hypothesis(None, 0),)  # the claim holds if all of them do

    @property
    def weakest(self) -> tuple[Effect, float] | None:
        """The effect that is least favorable to the claim, and its claimed size."""
        estimates = [(effect, size) for effect, size in self.hypotheses if effect is not None]
        if not estimates or len(estimates) < len(self.hypotheses):
            return None
        return max(estimates, key=lambda estimate: estimate[0].high)

    @property
    def verdict(self) -> str:
        if not self.hypotheses:
            return DOES_NOT_APPLY
        verdicts = [
            evaluate_effect(effect, size, self.is_non_inferiority, self.min_seeds_to_fail)
            for effect, size in self.hypotheses
        ]
        worst = min(verdicts, key=_VERDICTS_WORST_FIRST.index)
        return self.failure_verdict if worst == RULED_OUT else worst

    @property
    def displayed_verdict(self) -> str:
        return f"{NOT_RUN} in this experiment" if self.verdict == NOT_RUN else self.verdict

    @property
    def digits(self) -> int:
        return 4 if self.measure.startswith("Jaccard") else 2


def evaluate_effect(
    effect: Effect | None, size: float, is_non_inferiority: bool = False, min_seeds_to_fail: int = MIN_SEEDS
) -> str:
    """Return the verdict on a claimed negative effect `size`. docs/results.md states the rule."""
    if effect is None:
        return NOT_RUN
    is_inferior = is_non_inferiority and effect.high < size
    if effect.seeds < (min_seeds_to_fail if is_inferior else MIN_SEEDS):
        return TOO_FEW_SEEDS
    if effect.nonzero_questions < MIN_NONZERO_QUESTIONS:
        return UNDECIDED
    if is_inferior:
        return RULED_OUT
    if is_non_inferiority:
        return SUPPORTED if effect.low > size else UNDECIDED
    if effect.high < 0:
        return SMALLER if effect.low > size else SUPPORTED
    return RULED_OUT if effect.low > size else UNDECIDED


def build_scorecard(results: Results) -> Table:
    """A row for each claim and model."""
    rows = []
    displayed_rows = []
    for claim in list_claims(results):
        row: dict[str, Any] = {"Claim": claim.text, "Model": claim.subject, "Verdict": claim.verdict}
        cells = row | {
            "Verdict": claim.displayed_verdict,
            "Measure": "",
            "Size tested": "",
            "Estimate": "",
            "Seeds": "",
        }
        if claim.weakest:
            effect, size = claim.weakest
            row |= {"Measure": claim.measure, "Size": size, "Estimate": effect, "Seeds": effect.seeds}
            row["Smallest detectable"] = effect.detectable
            if claim.verdict in (UNDECIDED, TOO_FEW_SEEDS):
                required_sample = effect.estimate_required_sample(size) or (None, None)
                row["To decide: seeds"], row["To decide: questions"] = required_sample
            cells |= {"Measure": claim.measure, "Size tested": format_cell(size, f".{claim.digits}f")}
            cells |= {"Estimate": effect.format(claim.digits), "Seeds": str(effect.seeds)}
        rows.append(row)
        displayed_rows.append(cells)

    formats = dict.fromkeys(["Claim", "Model", "Verdict", "Measure"], TEXT)
    formats |= {"Size": ".4f", "Estimate": "+.4f", "Smallest detectable": ".4f"}
    formats |= dict.fromkeys(["Seeds", "To decide: seeds", "To decide: questions"], COUNT)
    title = format_title("Scorecard: the paper's claims", results)
    table = Table.from_rows(title, formats, rows, describe_effect_sizes(), describe_data(results))
    return replace(table, formatted=pd.DataFrame(displayed_rows))


def describe_effect_sizes() -> str:
    return f"Sizes: {_get_reported_cut():.1%} of the flags (the paper's, at 774M), else our choice. {INTERVALS}"


def list_claims(results: Results) -> list[Claim]:
    """Return every claim, once for each model that it applies to, or once without a model."""
    source = results.protected_source
    entries = results.config.models
    finetuned = results.list_models("finetune")
    lora = [model for model in results.list_models("lora") if not entries[model].variant]
    by_size = [model for model in finetuned if not entries[model].variant]
    by_size.sort(key=lambda model: results.parameter_counts[model])
    paper_sizes = {model: (find_paper_model(entry) or {}).get("size") for model, entry in entries.items()}
    scratch = [model for model in results.list_models("scratch") if not entries[model].pretrained]
    warm_started = [model for model in results.list_models("scratch") if entries[model].pretrained]
    flags_change = f"{FLAGS_MEASURE}, pruned − unpruned"
    claims: list[Claim] = []

    def add_claim(claim: Claim, models: list[str], test: Callable[[Results, str], list[Hypothesis]]) -> None:
        for model in models:
            claims.append(replace(claim, subject=results.get_label(model), hypotheses=test(results, model)))
        if not models:
            claims.append(claim)

    def list_models_with(control: str) -> list[str]:
        planned_models = {run.model for run in results.planned if run.arm == control}
        return [model for model in finetuned if model in planned_models]

    add_claim(Claim("Mixing sources hurts", f"Jaccard, mixes − {source} alone"), finetuned, _test_mixing)
    add_claim(
        Claim("It hurts at equal steps (our control)", f"Jaccard, full mix − {source} alone for as many steps"),
        list_models_with(STEPS),
        partial(_test_mixing_against_control, STEPS),
    )
    add_claim(
        Claim("It hurts at equal rows (our control)", f"Jaccard, full mix − as many distinct rows of {source}"),
        list_models_with(DISTINCT),
        partial(_test_mixing_against_control, DISTINCT),
    )
    add_claim(
        Claim("Pruning costs no accuracy", "Jaccard, pruned − unpruned", is_non_inferiority=True),
        results.list_models("finetune", "lora"),
        _test_accuracy,
    )
    add_claim(
        Claim(
            "Nor on unrelated questions",
            "Jaccard on unrelated questions, pruned − unpruned",
            is_non_inferiority=True,
            is_minor=True,
        ),
        by_size,
        _test_unrelated_accuracy,
    )
    add_claim(
        Claim("Pruning leaves fewer “less” labels", "“less” labels per 100, pruned − unpruned", is_minor=True),
        by_size,
        _test_less_labels,
    )
    add_claim(Claim("Pruning cuts shortcuts", flags_change), finetuned, _test_flags)
    add_claim(
        Claim(f"By {_get_reported_cut():.1%} at 774M", flags_change),
        [model for model in by_size if paper_sizes[model] == "large"],
        _test_flags,
    )
    add_claim(
        Claim("Pruning beats random removal (our control)", f"{FLAGS_MEASURE}, pruned − random removal"),
        list_models_with(RANDOM),
        partial(_test_flags, reference_arm=RANDOM),
    )
    claims.append(_test_growth(results, by_size, Claim("The effect grows with size", flags_change, is_minor=True)))
    add_claim(Claim("It holds for LoRA", flags_change, is_minor=True), lora, _test_flags)
    add_claim(
        Claim("It holds over K1", f"{flags_change}, at the least favorable K1", is_minor=True), lora, _test_every_k1
    )
    add_claim(
        Claim("It holds in a repeat", f"{flags_change}, after the first seed", is_minor=True), by_size, _test_repeat
    )
    add_claim(
        Claim("It holds from scratch", flags_change, is_minor=True),
        [model for model in scratch if paper_sizes[model]],
        _test_flags,
    )

    parity = Claim(
        "From-scratch models match fine-tuned ones",
        "Jaccard",
        is_non_inferiority=True,
        failure_verdict=NOT_REPRODUCED,  # our training is not the paper's, so a gap rules nothing out
        min_seeds_to_fail=2,
    )
    claims += _test_parity(results, scratch, by_size, parity)
    parity = replace(parity, text="They do from published weights (our guess)", is_minor=not warm_started)
    claims += _test_parity(results, warm_started, by_size, parity)
    return claims


def _get_reported_cut() -> float:
    return load_reported_values()["shortcut_cut"]


def _select_arms(results: Results, model: str, reference_arm: str = UNPRUNED) -> tuple[pd.DataFrame, pd.DataFrame]:
    return results.select_in_domain(model, PAPER), results.select_in_domain(model, reference_arm)


def _compare_jaccard(first: pd.DataFrame, second: pd.DataFrame) -> list[Hypothesis]:
    return [Hypothesis(estimate_difference(first, second, JACCARD), -MARGIN)]


def _compare_flags(after: pd.DataFrame, before: pd.DataFrame) -> Hypothesis:
    """The claimed size is the paper's relative cut, applied to the flag rate of the paired rows of `before`."""
    paired_before = subtract_paired(before, after.assign(**{FLAGS: 0}), FLAGS)
    flag_rate = paired_before.groupby("seed")[FLAGS].mean().mean()
    return Hypothesis(estimate_difference(after, before, FLAGS, 100), -100 * _get_reported_cut() * flag_rate)


def _test_mixing(results: Results, model: str) -> list[Hypothesis]:
    rows = results.select_in_domain(model, UNPRUNED)
    return _compare_jaccard(rows[rows.mix > 1], select_baseline(rows))


def _test_mixing_against_control(control: str, results: Results, model: str) -> list[Hypothesis]:
    baseline = select_baseline(results.select_in_domain(model, control))
    return _compare_jaccard(results.select_full_mix(model, UNPRUNED), baseline)


def _test_accuracy(results: Results, model: str) -> list[Hypothesis]:
    return _compare_jaccard(*_select_arms(results, model))


def _test_unrelated_accuracy(results: Results, model: str) -> list[Hypothesis]:
    after = results.select_answers(model, PAPER, test=UNRELATED)
    before = results.select_answers(model, UNPRUNED, test=UNRELATED)
    return _compare_jaccard(after, before)


def _test_less_labels(results: Results, model: str) -> list[Hypothesis]:
    baseline = select_baseline(results.select_in_domain(model, UNPRUNED))
    labeled_arms = []
    for rows in _select_arms(results, model):
        labels = assess_answers(rows[rows.mix > 1], baseline)
        labeled_arms.append(labels.assign(is_less=labels.jaccard == "less"))
    after, before = labeled_arms
    return [Hypothesis(estimate_difference(after, before, "is_less", 100), -100 * MARGIN)]


def _test_flags(results: Results, model: str, reference_arm: str = UNPRUNED) -> list[Hypothesis]:
    return [_compare_flags(*_select_arms(results, model, reference_arm))]


def _test_every_k1(results: Results, model: str) -> list[Hypothesis]:
    if K1 not in results.tunable_settings:
        return []
    after, before = _select_arms(results, model)
    hypotheses = []
    for k1 in K1_VALUES:
        overrides = {K1: k1}
        hypotheses.append(
            _compare_flags(results.evaluate_detector(after, overrides), results.evaluate_detector(before, overrides))
        )
    return hypotheses


def _test_repeat(results: Results, model: str) -> list[Hypothesis]:
    after, before = _select_arms(results, model)
    first_seed = get_seeds(results.config, model)[0]
    return [_compare_flags(after[after.seed != first_seed], before)]


def _test_growth(results: Results, models_by_size: list[str], claim: Claim) -> Claim:
    """Compare the largest model's change in flags with the smallest model's."""
    if len({results.parameter_counts[model] for model in models_by_size}) < 2:
        return claim
    smallest = models_by_size[0]
    largest = models_by_size[-1]
    small_changes = subtract_paired(*_select_arms(results, smallest), FLAGS)
    large_changes = subtract_paired(*_select_arms(results, largest), FLAGS)
    size = _compare_flags(*_select_arms(results, largest)).size
    hypothesis = Hypothesis(estimate_difference(large_changes, small_changes, FLAGS, 100), size)
    subject = f"{results.get_label(largest, with_mode=False)} − {results.get_label(smallest, with_mode=False)}"
    return replace(claim, subject=subject, hypotheses=[hypothesis])


def _test_parity(results: Results, models: list[str], finetuned: list[str], claim: Claim) -> list[Claim]:
    """Compare each model with the first fine-tuned model of about its size."""
    counts = results.parameter_counts
    claims = []
    for model in models:
        references = [reference for reference in finetuned if 0.8 < counts[model] / counts[reference] < 1.25]
        if not references:
            continue
        answers = results.select_in_domain(model, UNPRUNED)
        hypotheses = _compare_jaccard(answers, results.select_in_domain(references[0], UNPRUNED))
        measure = f"Jaccard, this model − {results.get_label(references[0])}"
        claims.append(replace(claim, subject=results.get_label(model), measure=measure, hypotheses=hypotheses))
    return claims or [claim]
