"""Display names of models, such as "GPT-2 124M (fine-tuned)"."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kshseek.config import Model
from kshseek.profiles import load_reported_values

MODE_NAMES = {"finetune": "fine-tuned", "scratch": "from scratch", "lora": "LoRA"}
_FAMILY_NAMES = {
    "gpt2": "GPT-2",
    "gpt2-medium": "GPT-2",
    "gpt2-large": "GPT-2",
    "gpt2-xl": "GPT-2",
    "distilgpt2": "DistilGPT2",
}
_SIZE_SUFFIX = re.compile(r"-(\d+(?:\.\d+)?[MB])\b.*", re.IGNORECASE)  # as in SmolLM2-135M-Instruct


def build_model_labels(models: Mapping[str, Model], parameter_counts: Mapping[str, int]) -> dict[str, tuple[str, str]]:
    """Return each model's label without and with its training mode. Equal labels get the model's key as a suffix."""
    names = {key: _format_name(entry, parameter_counts.get(key)) for key, entry in models.items()}
    identities = {key: (names[key], _describe_training(entry)) for key, entry in models.items()}
    identity_counts = Counter(identities.values())
    labels = {}
    for key, (name, training) in identities.items():
        if identity_counts[name, training] > 1:
            name = f"{name} “{key}”"
        labels[key] = (name, f"{name} ({training})")
    return labels


def find_paper_model(entry: Model) -> dict[str, Any] | None:
    """Return the paper's description of this architecture, or None if the paper does not use it."""
    if entry.shape:
        return None
    for hub_name, description in load_reported_values()["models"].items():
        if Path(hub_name).name == Path(entry.name).name:
            return description
    return None


def format_model_name(hub_name: str) -> str:
    """Return the display name of a published model whose parameter count is not recorded."""
    paper_model = find_paper_model(Model(name=hub_name))
    if paper_model:
        return paper_model["label"]
    base_name = Path(hub_name).name
    return _FAMILY_NAMES.get(base_name) or _SIZE_SUFFIX.sub(r" \1", base_name)


def _format_name(entry: Model, parameter_count: int | None) -> str:
    base_name = Path(entry.name).name
    has_published_size = find_paper_model(entry) or (_SIZE_SUFFIX.search(base_name) and not entry.shape)
    if has_published_size:
        return format_model_name(entry.name)
    family = _FAMILY_NAMES.get(base_name) or _SIZE_SUFFIX.sub("", base_name)
    if parameter_count is not None:
        return f"{family} {_format_parameter_count(parameter_count)}"
    if entry.shape:
        return f"{family} {entry.shape.layers}×{entry.shape.width}"
    return format_model_name(entry.name)


def _format_parameter_count(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f}B"
    if count >= 5e6:
        return f"{count / 1e6:.0f}M"
    return f"{count / 1e6:.1f}M"


def _describe_training(entry: Model) -> str:
    if entry.mode == "scratch" and entry.pretrained:
        return "from-scratch settings, pretrained weights"
    if entry.variant:
        return f"{MODE_NAMES[entry.mode]}, {entry.variant}"
    return MODE_NAMES[entry.mode]
