"""The real sources that the benchmarks run on, from the directory that KSHSEEK_DATA names."""

import os
from pathlib import Path

import pandas as pd

from kshseek import read_cqa

SOURCE_PATHS = {
    "sciq": "sciq/train.parquet",
    "finance": "financial-qa-10K/train.csv",
    "trivia": "trivia/train.jsonl",
    "sports": "sports/train.parquet",
}


def read_file(relative_path: str) -> pd.DataFrame:
    if "KSHSEEK_DATA" not in os.environ:
        raise SystemExit("Set KSHSEEK_DATA to the directory of the real data")
    return read_cqa(Path(os.environ["KSHSEEK_DATA"]) / relative_path)


def read_sources() -> dict[str, pd.DataFrame]:
    return {name: read_file(path) for name, path in SOURCE_PATHS.items()}


def read_validation_questions() -> pd.DataFrame:
    """Return SciQ's validation rows that have a context."""
    return _select_rows_with_context(read_file("sciq/validation.parquet"))


def read_held_out_questions(count: int) -> pd.DataFrame:
    """Return SciQ's last `count` training rows that have a context. No benchmark trains on them."""
    return _select_rows_with_context(read_file(SOURCE_PATHS["sciq"])).tail(count).reset_index(drop=True)


def _select_rows_with_context(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows.context.str.strip() != ""].reset_index(drop=True)
