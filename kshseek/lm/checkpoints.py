"""Checkpoints from which an interrupted training run resumes."""

import warnings
from pathlib import Path
from pickle import UnpicklingError

import torch
from torch.optim import Optimizer

from kshseek.files import write_atomically
from kshseek.lm.model import LanguageModel


def save_checkpoint(path: Path, model: LanguageModel, optimizer: Optimizer) -> None:
    state = {
        "parameters": model.get_trainable_parameters(),
        "optimizer": optimizer.state_dict(),
        "losses": model.losses,
    }
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        torch.save(state, file)


def restore_checkpoint(path: Path, model: LanguageModel, optimizer: Optimizer) -> None:
    """Restore the parameters, the optimizer state and `model.losses`, which has one entry for each finished step."""
    try:
        state = torch.load(path, map_location="cpu")
    except RuntimeError, OSError, EOFError, UnpicklingError:
        warnings.warn(f"The checkpoint {path.name} is damaged; training from the start", stacklevel=2)
        return
    model.network.load_state_dict(state["parameters"], strict=False)
    optimizer.load_state_dict(state["optimizer"])
    model.losses = state["losses"]
