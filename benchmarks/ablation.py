"""Time training and generation with each tuned code path of kshseek/lm/kernels/ replaced by plain PyTorch.

    python benchmarks/ablation.py [allocator train generate]

A ratio is the time without one code path over the time with all of them, as the median of alternating rounds.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from unittest.mock import patch

import pandas as pd
import real_data
from language_peers import GPT2, train_for_generation
from speed import Benchmark, measure_seconds, run_benchmark

from kshseek import generate
from kshseek.config import ModelSpec, Shape, Train
from kshseek.lm import training
from kshseek.lm.kernels import packing, prefix_cache
from kshseek.lm.kernels.allocator import retain_freed_memory
from kshseek.lm.model import LanguageModel

ROW_COUNT = 8  # the study's batch size
QUESTION_COUNT = 32
CLOSED_BOOK_QUESTION_COUNT = 128
SMALL_GPT2 = ModelSpec(name=GPT2, mode="scratch", shape=Shape(layers=2, width=128, heads=2))
# By title: the model, and the loss.
TRAINING_WORKLOADS: dict[str, tuple[ModelSpec, training.Loss]] = {
    "GPT-2 124M, loss on the answer": (ModelSpec(name=GPT2), "answer"),
    "GPT-2 124M, loss on every token": (ModelSpec(name=GPT2), "all"),
    "GPT-2 7M, loss on the answer": (SMALL_GPT2, "answer"),
    "GPT-2 7M, loss on every token": (SMALL_GPT2, "all"),
}


def skip_context(*_arguments: object) -> AbstractContextManager:
    return nullcontext()


def wrap_with_patch(function: Callable, target: object, attribute: str, replacement: object) -> Callable[[], None]:
    def call_patched() -> None:
        with patch.object(target, attribute, replacement):
            function()

    return call_patched


def prepare_training_step(spec: ModelSpec, loss: training.Loss) -> tuple[LanguageModel, Callable[[], object]]:
    model = LanguageModel(spec, Train()).to_device(training=True)
    rows = real_data.read_sources()["sciq"].sample(ROW_COUNT, random_state=1)
    batch = [example for example in model.prompter.encode_examples(rows) if example]
    optimizer = training.create_optimizer(model.network, learning_rate=1e-6)
    run_step = partial(training.run_training_step, model, optimizer, batch, loss)
    run_step()  # allocates the optimizer state
    return model, run_step


def build_training_benchmarks() -> Iterator[Benchmark]:
    for title, (spec, loss) in TRAINING_WORKLOADS.items():
        if loss == "all":  # the last MLP then computes every token, and packing only saves the padding
            continue
        model, run_step = prepare_training_step(spec, loss)
        ablate = partial(wrap_with_patch, run_step)
        implementations = {
            "all code paths": run_step,
            "without packing": ablate(model, "supports_packing", False),
            "without restrict_last_mlp": ablate(packing, "restrict_last_mlp", skip_context),
            "with torch's layer norm": ablate(training, "use_deterministic_layer_norm", skip_context),
        }
        yield title, ROW_COUNT, "Rows", implementations


def build_generation_benchmarks() -> Iterator[Benchmark]:
    """The gain of the whole prefix cache is the ratio to `transformers` in speed.py."""
    model = train_for_generation()
    workloads = {
        "without contexts": real_data.read_held_out_questions(CLOSED_BOOK_QUESTION_COUNT).assign(context=""),
        "with contexts": real_data.read_held_out_questions(QUESTION_COUNT),
    }
    for title, rows in workloads.items():
        run_generation = partial(generate, model, rows)
        decoder_class = prefix_cache.PrefixCacheDecoder
        implementations = {
            "all code paths": run_generation,
            "without eviction": wrap_with_patch(
                run_generation, decoder_class, "evict_finished_questions", skip_context
            ),
        }
        yield f"generate, {title}", len(rows), "Questions", implementations


def measure_allocator(round_count: int) -> None:
    """`retain_freed_memory` cannot be undone, so all timings without it come first."""
    steps = {title: prepare_training_step(*workload)[1] for title, workload in TRAINING_WORKLOADS.items()}
    default_seconds = measure_seconds(steps, round_count).median()
    retain_freed_memory()
    measure_seconds(steps, 1)  # grows the heap
    retaining_seconds = measure_seconds(steps, round_count).median()
    seconds = pd.DataFrame({"Default allocator": default_seconds, "retain_freed_memory": retaining_seconds})
    print(seconds.assign(Ratio=default_seconds / retaining_seconds).round(2).to_string(), flush=True)


def main() -> None:
    builders = {"train": build_training_benchmarks, "generate": build_generation_benchmarks}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", choices=["allocator", *builders], help="by default, all of them")
    parser.add_argument("--rounds", type=int, default=3, help="how often each variant runs")
    arguments = parser.parse_args()
    steps = arguments.steps or ["allocator", *builders]
    if "allocator" in steps:
        measure_allocator(arguments.rounds)
    retain_freed_memory()
    for step, build_benchmarks in builders.items():
        if step in steps:
            for benchmark in build_benchmarks():
                run_benchmark(benchmark, arguments.rounds)


if __name__ == "__main__":
    main()
