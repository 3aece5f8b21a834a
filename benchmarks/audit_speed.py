"""The audit's time beside SemHash's on the four real sources, and its growth with the number of rows.

Usage: KSHSEEK_DATA=DIRECTORY python benchmarks/audit_speed.py {audit,words,semhash,semhash-default,scale}

Each measurement includes reading the files and loading the models, but not importing torch or downloading.
`semhash` uses the audit's encoder, and `semhash-default` its own static one. Both deduplicate the questions, and then
check the test questions against them. `scale` audits synthetic rows under one instruction.
"""

import os
import random
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import sentence_transformers  # noqa: F401 (imported before the timer starts)
from real_data import SOURCE_PATHS, read_file, read_sources
from semhash import SemHash

from kshseek.audit.command import run_audit
from kshseek.audit.embedding_matcher import DEFAULT_ENCODER
from kshseek.text.similarities import load_encoder

TEST_PATH = "sciq/test.parquet"
INSTRUCTION = "You are a careful assistant. Read the request, and reply briefly and accurately. Request: "


def print_duration(label: str, function: Callable[[], object]) -> None:
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    print(function())
    print(
        f"{label}: {time.perf_counter() - wall_start:.1f} s, {time.process_time() - cpu_start:.1f} s of CPU", flush=True
    )


def audit_real_sources(directory: Path, words_only: bool) -> str:
    root = Path(os.environ["KSHSEEK_DATA"])
    files = [str(root / path) for path in SOURCE_PATHS.values()]
    return run_audit(files, directory, test=str(root / TEST_PATH), words_only=words_only)


def run_semhash(encoder: str | None) -> str:
    questions = pd.concat(rows["question"] for rows in read_sources().values()).tolist()
    index = SemHash.from_records(questions, model=load_encoder(encoder) if encoder else None)
    duplicates = index.self_deduplicate().filtered
    leaks = index.deduplicate(read_file(TEST_PATH)["question"].tolist()).filtered
    return f"{len(duplicates):,} duplicates, {len(leaks):,} leaks"


def write_synthetic_rows(path: Path, row_count: int) -> str:
    """Write questions of random words from the real questions, so that word frequencies are realistic."""
    words = " ".join(read_file("sciq/train.parquet")["question"].str.replace(r"[.?!:]", "", regex=True)).split()
    generator = random.Random(0)
    questions = [f"{INSTRUCTION}{' '.join(generator.choices(words, k=12))}?" for _ in range(row_count)]
    pd.DataFrame({"question": questions, "answer": generator.choices(words, k=row_count)}).to_parquet(path)
    return str(path)


def main(task: str, directory: Path) -> None:
    if task == "scale":
        for row_count in (9_000, 90_000):
            file = write_synthetic_rows(directory / "synthetic.parquet", row_count)
            print_duration(f"{row_count:,} rows", partial(run_audit, [file], directory / "audit"))
        return
    tasks = {
        "audit": partial(audit_real_sources, directory, words_only=False),
        "words": partial(audit_real_sources, directory, words_only=True),
        "semhash": partial(run_semhash, DEFAULT_ENCODER),
        "semhash-default": partial(run_semhash, None),
    }
    print_duration(task, tasks[task])


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
