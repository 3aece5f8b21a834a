"""Causal language models: loading, prompts, training, generation and saving."""
