"""The training loop."""

import math
import time
from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import Path
from typing import Literal

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from kshseek.config import LEARNING_RATES, Mode, ModelSpec, Precision, Schedule, Train, validate_settings
from kshseek.data.sources import Sources, as_sources
from kshseek.errors import KshseekError
from kshseek.lm import hub
from kshseek.lm.batching import iterate_batches, split_into_micro_batches
from kshseek.lm.checkpoints import restore_checkpoint, save_checkpoint
from kshseek.lm.kernels.determinism import clip_gradient_norm, use_deterministic_layer_norm
from kshseek.lm.model import LanguageModel, resolve_settings
from kshseek.lm.prompts import Example, Template
from kshseek.lm.training_rows import RowPosition, encode_sources, locate_rows
from kshseek.progress import create_progress_bar

type Loss = Literal["answer", "all"]

ADAM_BETAS = (0.9, 0.95)  # as in nanoGPT
MAX_GRADIENT_NORM = 1.0  # as in nanoGPT
CHECKPOINT_SECONDS = 300.0
DEFAULTS = Train()


def train(
    sources: Sources,
    model: str | Path = "openai-community/gpt2",
    *,
    revision: str | None = None,
    mode: Mode = "finetune",
    shape: Mapping[str, int] | None = None,
    seed: int = 0,
    without: pd.DataFrame | None = None,
    learning_rate: float | None = None,
    epochs: int = DEFAULTS.epochs,
    max_steps: int | None = None,
    batch_size: int = DEFAULTS.batch_size,
    loss: Loss = DEFAULTS.loss,
    warmup: float = DEFAULTS.warmup,
    schedule: Schedule = DEFAULTS.schedule,
    weight_decay: float = DEFAULTS.weight_decay,
    freeze_embeddings: bool = DEFAULTS.freeze_embeddings,
    lora_rank: int | None = None,
    max_length: int | None = None,
    template: Template | None = None,
    precision: Precision | None = None,
) -> LanguageModel:
    """Train a causal language model on the rows of all sources.

    Parameters
    ----------
    sources : dict of DataFrame, DataFrame or datasets.Dataset
        Rows with `question`, `answer` and optionally `context`.
    model : str or Path
        The Hub id or directory of a model or of a LoRA adapter.
    revision : str, optional
        A commit, tag or branch on the Hub.
    mode : {"finetune", "scratch", "lora"}
        Train all pretrained weights, train from random weights, or train only a LoRA adapter.
    shape : dict, optional
        The `layers`, `width` and `heads` of a model with the same architecture and random weights.
    seed : int
        Determines the random weights and the order of the rows.
    without : DataFrame, optional
        Rows to skip, such as `prune(...).removed`. They are dropped from their batches and nothing else changes,
        so the run is paired with one that keeps them.
    learning_rate : float, optional
        The peak learning rate of AdamW. By default 1e-4 for "finetune", 6e-4 for "scratch" and 1e-3 for "lora".
    epochs : int
        The number of passes over the rows.
    max_steps : int, optional
        The number of optimizer steps, in place of `epochs`. Training stops within an epoch, or repeats the rows.
    batch_size : int
        The number of rows in each optimizer step.
    loss : {"answer", "all"}
        Whether the loss covers only the answer or, as in nanoGPT, every token.
    warmup : float
        The fraction of steps over which the learning rate rises linearly.
    schedule : {"linear", "constant"}
        Whether the learning rate then falls linearly to zero or stays at its peak.
    weight_decay : float
        AdamW's weight decay, which applies to matrices only.
    freeze_embeddings : bool
        Do not train the token and position embeddings.
    lora_rank : int, optional
        The rank of a new adapter, 16 by default. A saved adapter keeps its rank.
    max_length : int, optional
        The maximum number of tokens in a row, 1024 by default. A longer row has its context truncated.
    template : {"paper", "chat", "plain"}, optional
        The prompt format, "paper" by default. "chat" is the tokenizer's chat template.
    precision : {"auto", "bf16", "fp32"}, optional
        "auto", the default, and "bf16" use bf16 if the device has it, and otherwise fp32.

    Returns
    -------
    LanguageModel
        It has `.network`, `.tokenizer`, `.losses`, `.fitting` and `.save`.

    Notes
    -----
    For a model that kshseek saved, `max_length`, `template` and `precision` default to the saved values.
    """
    spec = validate_settings(ModelSpec, name=hub.expand_name(model), revision=revision, mode=mode, shape=shape)
    if isinstance(sources, Mapping):  # a pruner may have removed every row of a source
        sources = {name: rows for name, rows in sources.items() if len(rows)} or sources
    frames = as_sources(sources)
    skipped_rows = set() if without is None else set(locate_rows(without, frames))
    arguments = {
        "learning_rate": learning_rate,
        "epochs": epochs,
        "max_steps": max_steps,
        "batch_size": batch_size,
        "loss": loss,
        "warmup": warmup,
        "schedule": schedule,
        "weight_decay": weight_decay,
        "freeze_embeddings": freeze_embeddings,
        "lora_rank": lora_rank,
        "max_length": max_length,
        "template": template,
        "precision": precision,
    }
    return fit_model(frames, spec, resolve_settings(spec, arguments), seed, skipped_rows)


def fit_model(
    sources: Mapping[str, pd.DataFrame],
    spec: ModelSpec,
    settings: Train,
    seed: int,
    skipped_rows: Collection[RowPosition] = (),
    step_count: int | None = None,
    checkpoint_path: Path | None = None,
) -> LanguageModel:
    """Run the training loop on validated input. `step_count` overrides that of `settings`."""
    model = LanguageModel(spec, settings, seed).to_device(training=True)
    examples, model.fitting = encode_sources(model.prompter, sources, skipped_rows)
    step_count = step_count or settings.count_steps(len(examples))
    peak_learning_rate = settings.learning_rate or LEARNING_RATES[spec.mode]
    optimizer = create_optimizer(model.network, peak_learning_rate, settings.weight_decay)
    if checkpoint_path and checkpoint_path.exists():
        restore_checkpoint(checkpoint_path, model, optimizer)

    first_step = len(model.losses)
    batches = islice(iterate_batches(len(examples), settings.batch_size, seed), first_step, step_count)
    batches = create_progress_bar(batches, "training", initial=first_step, total=step_count, unit="step")
    checkpoint_time = time.monotonic()
    for step, row_indices in enumerate(batches, start=first_step):
        batch = [example for index in row_indices if (example := examples[index])]
        for group in optimizer.param_groups:
            group["lr"] = peak_learning_rate * get_learning_rate_factor(step, step_count, settings)
        model.losses.append(run_training_step(model, optimizer, batch, settings.loss))

        if checkpoint_path and time.monotonic() - checkpoint_time > CHECKPOINT_SECONDS:
            save_checkpoint(checkpoint_path, model, optimizer)
            checkpoint_time = time.monotonic()
    return model.to_device()


def run_training_step(
    model: LanguageModel, optimizer: torch.optim.Optimizer, batch: list[Example], loss: Loss = "answer"
) -> float:
    """Run the forward and backward passes on `batch`, clip the gradients, and update the weights.

    Returns the mean loss per target token, or NaN for an empty batch, which changes nothing.
    """
    if not batch:
        return math.nan
    mean_loss = accumulate_gradients(model, batch, loss)
    gradient_norm = clip_gradient_norm(model.network, MAX_GRADIENT_NORM)
    if not math.isfinite(mean_loss + gradient_norm):
        step = len(model.losses) + 1
        raise KshseekError(f"The loss of {model.name} is NaN or infinite at step {step}; lower learning_rate")
    optimizer.step()
    optimizer.zero_grad()
    return mean_loss.item()


def accumulate_gradients(model: LanguageModel, batch: list[Example], loss: Loss) -> Tensor:
    """Backpropagate the mean loss of `batch`, one micro-batch at a time, and return that loss."""
    inputs = []
    start_positions = []  # of the first input token whose prediction counts
    targets = []
    # Rows of similar length share a micro-batch, which reduces the padding of attention on a GPU.
    for tokens, prompt_length in sorted(batch, key=lambda example: len(example.tokens)):
        start_position = prompt_length - 1 if loss == "answer" else 0
        inputs.append(tokens[:-1])
        start_positions.append(start_position)
        targets.append(torch.tensor(tokens[start_position + 1 :]))
    target_count = sum(map(len, targets))

    mean_loss = torch.zeros((), device=model.device)
    for micro_batch in split_into_micro_batches(list(map(len, inputs)), model.micro_batch_tokens):
        autocast = torch.autocast(model.device.type, torch.bfloat16, enabled=model.precision == "bf16")
        with autocast, use_deterministic_layer_norm(model.network):
            logits = model.compute_logits(inputs[micro_batch], start_positions[micro_batch])
        micro_batch_targets = torch.cat(targets[micro_batch]).to(model.device)
        micro_batch_loss = cross_entropy(logits.float(), micro_batch_targets, reduction="sum") / target_count
        del logits  # the largest activation, which the backward pass does not need
        micro_batch_loss.backward()
        mean_loss += micro_batch_loss.detach()
    return mean_loss


def create_optimizer(
    network: torch.nn.Module, learning_rate: float, weight_decay: float = DEFAULTS.weight_decay
) -> torch.optim.AdamW:
    """Return AdamW as nanoGPT configures it: matrices have weight decay, and biases and norm weights have none."""
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups = [
        {"params": [parameter for parameter in parameters if parameter.ndim > 1], "weight_decay": weight_decay},
        {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=learning_rate, betas=ADAM_BETAS, fused=True)


def get_learning_rate_factor(step: int, step_count: int, settings: Train) -> float:
    """Return the fraction of the peak learning rate at `step`: a linear warmup, then `settings.schedule`."""
    warmup_step_count = math.ceil(settings.warmup * step_count)
    if step < warmup_step_count:
        return (step + 1) / warmup_step_count
    if settings.schedule == "constant":
        return 1.0
    return (step_count - step) / (step_count - warmup_step_count)
