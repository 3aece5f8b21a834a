"""Tuned code paths. Each computes what plain PyTorch would; docs/performance.md has their measured gains."""
