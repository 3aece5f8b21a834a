"""Time each step of kshseek against its peers, on the same rows in the same process.

    python benchmarks/speed.py [train train-all train-lora generate search evaluate]

The implementations alternate within each round. A ratio is the median over rounds of a peer's time over kshseek's.
"""

import argparse
import gc
import time
from collections.abc import Callable, Iterator

import pandas as pd
lazy import language_peers
lazy import search_peers

from kshseek.lm.kernels.allocator import retain_freed_memory
from kshseek.report.writing import format_markdown_table

type Implementations = dict[str, Callable[[], object]]  # by name; kshseek's comes first
type Benchmark = tuple[str, int, str, Implementations]  # the title, the amount of work and its unit

STEPS: dict[str, Callable[[], Iterator[Benchmark]]] = {
    "train": lambda: language_peers.build_training_benchmarks("finetune", "answer"),
    "train-all": lambda: language_peers.build_training_benchmarks("finetune", "all"),
    "train-lora": lambda: language_peers.build_training_benchmarks("lora", "answer"),
    "generate": lambda: language_peers.build_generation_benchmarks(),
    "search": lambda: search_peers.list_search_benchmarks(),
    "evaluate": lambda: search_peers.list_scoring_benchmarks(),
}


def measure_seconds(implementations: Implementations, round_count: int) -> pd.DataFrame:
    """Return the durations, with one row for each round and one column for each implementation."""
    rounds = []
    for _ in range(round_count):
        durations = {}
        for name, function in implementations.items():
            gc.collect()
            start_time = time.perf_counter()
            function()
            durations[name] = time.perf_counter() - start_time
        rounds.append(durations)
    return pd.DataFrame(rounds)


def run_benchmark(benchmark: Benchmark, round_count: int) -> None:
    title, amount, unit, implementations = benchmark
    seconds = measure_seconds(implementations, round_count)
    ratios = seconds.div(seconds.iloc[:, 0], axis="index")
    table = pd.DataFrame(
        {
            title: list(implementations),
            "Seconds": seconds.median().map("{:.2f}".format).tolist(),
            f"{unit} per second": (amount / seconds.median()).map("{:,.1f}".format).tolist(),
            "Ratio": ratios.median().map("{:.2f}".format).tolist(),
        }
    )
    print(f"\n{format_markdown_table(table)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", choices=list(STEPS), help="by default, all of them")
    parser.add_argument("--rounds", type=int, default=3, help="how often each implementation runs")
    arguments = parser.parse_args()
    retain_freed_memory()  # as the command line does; the peers in this process benefit too
    for step in arguments.steps or STEPS:
        for benchmark in STEPS[step]():
            run_benchmark(benchmark, arguments.rounds)


if __name__ == "__main__":
    main()
