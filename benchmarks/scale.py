"""The time and the peak memory of large inputs, each in a new process.

python benchmarks/scale.py
"""

import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import real_data

import kshseek
from kshseek.data.sources import CQA
from kshseek.report.writing import format_markdown_table

type Task = Callable[[], object]


def build_million_rows() -> dict[str, pd.DataFrame]:
    """Return 100,000 protected rows and 900,000 others, made distinct by drawing each field from a random row."""
    rng = np.random.default_rng(0)
    sources = {}
    for name, rows in real_data.read_sources().items():
        row_count = 100_000 if name == "sciq" else 300_000
        sources[name] = pd.DataFrame(
            {field: rows[field].array[rng.integers(len(rows), size=row_count)] for field in CQA}
        )
    return sources


def prepare_pruning() -> Task:
    return partial(kshseek.prune, build_million_rows(), "sciq")


def prepare_detection() -> Task:
    questions = real_data.read_validation_questions()[:600]
    wrong_answers = questions.answer.sample(frac=1, random_state=0).array
    answers = questions.assign(generated=wrong_answers, samples=[["other"] * 5] * len(questions))
    return partial(kshseek.detect, answers, build_million_rows(), "sciq")


def prepare_identical_rows() -> Task:
    sources = real_data.read_sources()
    copies = {name: sources[name].iloc[[0] * 40_000].reset_index(drop=True) for name in ("sciq", "trivia")}
    return partial(kshseek.prune, copies)


def prepare_generation(model_directory: str, question_count: int) -> Task:
    return partial(kshseek.generate, model_directory, real_data.read_held_out_questions(question_count))


def save_tuned_model(directory: str) -> None:
    """Fine-tune GPT-2 just enough that its answers end."""
    rows = real_data.read_sources()["sciq"][:256]
    kshseek.train({"sciq": rows}, "openai-community/gpt2", learning_rate=2e-4, batch_size=8).save(directory)


def measure_task(prepare: Callable[[], Task]) -> tuple[str, str]:
    """Return the task's duration in seconds, and the peak memory of the process in GB (on Linux)."""
    task = prepare()
    start = time.perf_counter()
    task()
    seconds = time.perf_counter() - start
    return f"{seconds:.1f}", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f}"


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        executor.submit(save_tuned_model, directory).result()
        cases = {
            "prune, 1,000,000 rows": prepare_pruning,
            "detect 600 answers, 1,000,000 rows": prepare_detection,
            "prune, twice 40,000 identical rows": prepare_identical_rows,
            "generate, 500 questions": partial(prepare_generation, directory, 500),
            "generate, 5,000 questions": partial(prepare_generation, directory, 5000),
        }
        results = [(name, *executor.submit(measure_task, prepare).result()) for name, prepare in cases.items()]
    print(format_markdown_table(pd.DataFrame(results, columns=["Task", "Seconds", "Peak GB"])))


if __name__ == "__main__":
    main()
