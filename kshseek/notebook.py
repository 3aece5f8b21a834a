"""The helpers that the notebooks use as `nb`, beside the public functions. Each is imported on first use."""

lazy from kshseek.config import ENCODER
lazy from kshseek.crossover.results import load_recorded_crossover
lazy from kshseek.data.corpus import build_corpus
lazy from kshseek.lm.decoding import compute_gumbel_noise, create_noise_seeds
lazy from kshseek.lm.kernels.allocator import retain_freed_memory
lazy from kshseek.lm.training import create_optimizer, run_training_step
lazy from kshseek.methods.leaks import find_leaks
lazy from kshseek.profiles import load_reported_values
lazy from kshseek.report.statistics import assess_answers, estimate_difference, select_baseline
lazy from kshseek.report.style import use_plot_style
lazy from kshseek.report.writing import Table
lazy from kshseek.text.lemmatizer import FUNCTION_WORDS, load_lemmatizer
lazy from kshseek.text.similarities import load_encoder

__all__ = [
    "ENCODER",
    "FUNCTION_WORDS",
    "Table",
    "assess_answers",
    "build_corpus",
    "compute_gumbel_noise",
    "create_noise_seeds",
    "create_optimizer",
    "estimate_difference",
    "find_leaks",
    "load_encoder",
    "load_lemmatizer",
    "load_recorded_crossover",
    "load_reported_values",
    "retain_freed_memory",
    "run_training_step",
    "select_baseline",
    "use_plot_style",
]
