"""Find, prune and test knowledge shortcuts: a companion to the paper KSHSeek."""

# Each loads on first use, so that only `train` and `generate` wait for torch.
lazy from kshseek.data import read_cqa
lazy from kshseek.lm.generation import generate
lazy from kshseek.lm.training import train
lazy from kshseek.methods.detection import detect
lazy from kshseek.methods.explanation import explain
lazy from kshseek.methods.pruning import prune
lazy from kshseek.text.similarities import similarity

__all__ = ["detect", "explain", "generate", "prune", "read_cqa", "similarity", "train"]
