"""Estimates of a run's time and memory, made without loading weights."""

import json
import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import pandas as pd

from kshseek.config import Generate, ModelSpec, Precision, Train
from kshseek.grid.jobs import Job
from kshseek.lm import hub
from kshseek.profiles import load_reported_values
lazy from kshseek.lm import hardware

VOCABULARY_SIZE = 50_000
TEMPLATE_TOKENS_PER_ROW = 10
END_TOKENS_PER_ROW = 1.5
CHARACTERS_PER_TOKEN = 4.6
GPU_FLOPS = 30e12  # assumed for a 24 GB card

# Work outside matmuls, as the number of bf16 matmul operations that would take as long. These are rough fits.
OPERATIONS_PER_HIDDEN_VALUE = 22_000
OPERATIONS_PER_TRAINED_LOGIT = 1_500
OPERATIONS_PER_SAMPLED_LOGIT = 3_000
OPERATIONS_PER_WEIGHT_UPDATE = 1_200
OPERATIONS_PER_LOADED_WEIGHT = 8_000
FP32_OVERHEAD_FACTOR = 0.75  # fp32 halves the matmul rate, but slows the other work less


class DataSize(NamedTuple):
    row_count: int
    prompt_tokens: float
    answer_tokens: float

    def resize(self, row_count: int) -> DataSize:
        """Return the expected size of a sample of `row_count` rows."""
        fraction = row_count / self.row_count
        return DataSize(row_count, self.prompt_tokens * fraction, self.answer_tokens * fraction)


TYPICAL_ROW = DataSize(row_count=1, prompt_tokens=97, answer_tokens=8)  # in the paper's sources


class ModelSize(NamedTuple):
    parameter_count: int
    layer_count: int
    width: int


class Cost(NamedTuple):
    matmul_operations: float
    overhead_operations: float
    gigabytes: float

    @property
    def operations(self) -> float:
        return self.matmul_operations + self.overhead_operations

    def estimate_minutes(self, precision: Precision, device: str) -> float:
        """Estimate the time on this machine's CPU, whose speed is measured, or on an assumed GPU."""
        if device != "cpu":
            return self.matmul_operations / GPU_FLOPS / 60
        precision = hardware.resolve_precision(precision)
        overhead_factor = FP32_OVERHEAD_FACTOR if precision == "fp32" else 1
        operations = self.matmul_operations + overhead_factor * self.overhead_operations
        return operations / hardware.measure_flops(precision) / 60


def measure_data_size(rows: pd.DataFrame) -> DataSize:
    prompt_tokens = _count_tokens(rows.context) + _count_tokens(rows.question) + TEMPLATE_TOKENS_PER_ROW * len(rows)
    answer_tokens = _count_tokens(rows.answer) + END_TOKENS_PER_ROW * len(rows)
    return DataSize(len(rows), prompt_tokens, answer_tokens)


def sum_data_sizes(sizes: Iterable[DataSize]) -> DataSize:
    row_counts, prompt_tokens, answer_tokens = zip(*sizes, strict=True)
    return DataSize(sum(row_counts), sum(prompt_tokens), sum(answer_tokens))


@cache
def get_model_size(spec: ModelSpec) -> ModelSize:
    """Return the size that the paper reports for the model, or else an estimate from its shape."""
    reported_size = load_reported_values()["models"].get(spec.name)
    if spec.shape:
        layer_count = spec.shape.layers
        width = spec.shape.width
    elif reported_size:
        return ModelSize(reported_size["parameters"], reported_size["layers"], reported_size["width"])
    else:
        config = json.loads(hub.get_config_path(spec.versioned_name).read_bytes())
        layer_count = config.get("num_hidden_layers") or config.get("n_layer") or config.get("num_layers", 12)
        width = config.get("hidden_size") or config.get("n_embd", 768)
    return ModelSize(12 * layer_count * width**2 + VOCABULARY_SIZE * width, layer_count, width)


def estimate_job_cost(job: Job) -> Cost:
    training_size = sum_data_sizes(map(measure_data_size, job.sources.values()))
    test_size = sum_data_sizes(map(measure_data_size, job.test_sets.values()))
    model = job.model
    return estimate_cost(
        model.spec, model.train_settings, model.generate_settings, training_size, test_size, job.step_count
    )


def estimate_cost(
    spec: ModelSpec,
    train_settings: Train,
    generate_settings: Generate,
    training_size: DataSize,
    test_size: DataSize,
    step_count: int | None,
) -> Cost:
    """Estimate the cost of training, for `step_count` steps if it is given, and then answering the test sets."""
    model_size = get_model_size(spec)
    is_lora = spec.mode == "lora"
    is_head_frozen = is_lora or train_settings.freeze_embeddings
    head_weights = VOCABULARY_SIZE * model_size.width
    body_weights = max(0, model_size.parameter_count - head_weights)
    trained_weights = (0 if is_lora else body_weights) + (0 if is_head_frozen else head_weights)

    batch_count = math.ceil(training_size.row_count / train_settings.batch_size)
    step_count = step_count or train_settings.count_steps(training_size.row_count)
    epoch_count = step_count / batch_count
    input_tokens = (training_size.prompt_tokens + training_size.answer_tokens) * epoch_count
    loss_tokens = input_tokens if train_settings.loss == "all" else training_size.answer_tokens * epoch_count

    tokens_per_sample = min(test_size.answer_tokens, test_size.row_count * generate_settings.max_new_tokens)
    generated_tokens = tokens_per_sample * (generate_settings.m + 1)

    # For each weight and token: 2 operations forward, 2 for the input's gradient and 2 for the weight's.
    matmul_operations = (
        (4 if is_lora else 6) * body_weights * input_tokens
        + (4 if is_head_frozen else 6) * head_weights * loss_tokens
        + 2 * body_weights * (test_size.prompt_tokens + generated_tokens)
        + 2 * head_weights * generated_tokens
    )
    weighted_tokens = input_tokens + test_size.prompt_tokens / 3 + generated_tokens
    overhead_operations = (
        OPERATIONS_PER_HIDDEN_VALUE * model_size.layer_count * model_size.width * weighted_tokens
        + OPERATIONS_PER_TRAINED_LOGIT * VOCABULARY_SIZE * loss_tokens
        + OPERATIONS_PER_SAMPLED_LOGIT * VOCABULARY_SIZE * generated_tokens
        + OPERATIONS_PER_WEIGHT_UPDATE * trained_weights * step_count
        + OPERATIONS_PER_LOADED_WEIGHT * model_size.parameter_count
    )
    return Cost(matmul_operations, overhead_operations, _estimate_gigabytes(model_size.parameter_count, is_lora))


def _estimate_gigabytes(parameter_count: int, is_lora: bool) -> float:
    # Full training holds the weights, their gradients and two Adam moments. LoRA holds only the frozen weights.
    weight_bytes = parameter_count * (6 if is_lora else 16)
    activation_bytes = min(5e9, 25 * parameter_count)
    library_bytes = 1e9
    return (weight_bytes + activation_bytes + library_bytes) / 1e9


def _count_tokens(texts: pd.Series) -> float:
    """Estimate GPT-2's token count. It needs about one token for each non-ASCII character."""
    return texts.str.len().sum() / CHARACTERS_PER_TOKEN + texts.str.count(r"[^\x00-\x7f]").sum()
