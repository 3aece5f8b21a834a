"""Download the study's data, and build its files from the public files that origins.txt pins by commit and checksum."""

import ast
import csv
import json
import os
import re
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
lazy import pooch

from kshseek.data.schema import CQA
from kshseek.errors import KshseekError
from kshseek.files import write_file
from kshseek.profiles import DATA_VARIABLE, get_data_directory
from kshseek.progress import log_status

REGISTRY_PATH = Path(__file__).with_suffix(".txt")
HOST = "https://raw.githubusercontent.com"
MIRROR_VARIABLE = "KSHSEEK_MIRROR"


def download_if_missing(path: str) -> None:
    """Build the file at `path` if it is one of the study's, unless the user has set their own data directory."""
    prefix = f"${DATA_VARIABLE}/"
    name = path.removeprefix(prefix)
    if not path.startswith(prefix) or name not in BUILDERS or os.environ.get(DATA_VARIABLE):
        return
    target = get_data_directory() / name
    if not target.exists():
        log_status(f"Downloading {name} into {get_data_directory()}")
        write_file(target, BUILDERS[name]())


def _download_files(suffix: str) -> list[Path]:
    """Download the pinned files whose names end with `suffix`, and return their paths in the order of their names."""
    pooch.get_logger().setLevel("WARNING")
    host = os.environ.get(MIRROR_VARIABLE, HOST).rstrip("/")
    downloader = pooch.create(get_data_directory() / "origins", f"{host}/", retry_if_failed=2)
    downloader.load_registry(REGISTRY_PATH)
    try:
        return [Path(downloader.fetch(name)) for name in sorted(downloader.registry) if name.endswith(suffix)]
    except (OSError, ValueError) as error:
        raise KshseekError(
            f"Cannot download the study's data: {error}\n"
            f"Try again, set {MIRROR_VARIABLE} to a mirror of {HOST}, "
            f"or set {DATA_VARIABLE} to a directory that holds the data."
        ) from None


def _download_bytes(suffix: str) -> bytes:
    return _download_files(suffix)[0].read_bytes()


def _build_sciq(split: str) -> bytes:
    with zipfile.ZipFile(_download_files("/SciQ.zip")[0]) as archive:
        records = json.loads(archive.read(f"SciQ dataset-2 3/{split}.json"))
    return pd.DataFrame(records).to_parquet()


def _build_sports() -> bytes:
    """Concatenate the files of all sports, and keep the rows that have an answer."""
    frames = []
    for path in _download_files("-qa-labeling.csv"):
        sport = path.name.partition("-")[0]
        frames.append(pd.read_csv(path, dtype=str, na_filter=False).assign(sport=sport))
    rows = pd.concat(frames)
    return rows.loc[rows["answer"].str.strip() != "", [*CQA, "sport"]].to_parquet(index=False)


def _build_trivia() -> bytes:
    """Join TriviaQA's retrieved snippets with its gold aliases, and keep the rows whose snippet contains one."""
    aliases_by_question = _load_trivia_aliases()
    rows = []
    for path in _download_files("_analysis.json"):
        for record in json.loads(path.read_bytes()).values():
            aliases = aliases_by_question.get(_normalize_words(record["question"]), [])
            if answer := _find_longest_alias(aliases, record["context"], record["question"]):
                rows.append((record["context"], record["question"], answer))
    return pd.DataFrame(rows, columns=CQA).to_json(orient="records", lines=True, force_ascii=False).encode()


def _load_trivia_aliases() -> dict[str, list[str]]:
    aliases_by_question = {}
    for line in _download_bytes("/triviaqa-validation.jsonl").splitlines():
        record = json.loads(line)
        aliases_by_question[_normalize_words(record["question"])] = record["answer"]
    with _download_files("/trivia-dev.qa.csv")[0].open(encoding="utf-8", newline="") as file:
        for question, list_literal in csv.reader(file, delimiter="\t"):
            aliases_by_question[_normalize_words(question)] = ast.literal_eval(list_literal)
    return aliases_by_question


def _find_longest_alias(aliases: list[str], context: str, question: str) -> str:
    """Return the longest alias that is in `context` and not in `question`, as `context` spells it, or ""."""
    question_words = _normalize_words(question)
    occurrences = []
    for alias in aliases:
        # Most aliases fail the substring test, which is much faster than compiling a pattern.
        if alias.lower() not in context.lower() or _normalize_words(alias) in question_words:
            continue
        if match := re.search(rf"(?<!\w){re.escape(alias)}(?!\w)", context, re.IGNORECASE):
            occurrences.append(match[0])
    return max(occurrences, key=len, default="")


def _normalize_words(text: str) -> str:
    """Return the lower-case words with a space before and after each, so that `in` matches whole words only."""
    return " ".join(["", *re.findall(r"\w+", text.lower()), ""])


# Each file's path under the data directory, and the function that returns its contents.
BUILDERS: dict[str, Callable[[], bytes]] = {
    "sciq/train.parquet": partial(_build_sciq, "train"),
    "sciq/validation.parquet": partial(_build_sciq, "valid"),
    "sciq/test.parquet": partial(_build_sciq, "test"),
    "financial-qa-10K/train.csv": partial(_download_bytes, "/Financial-QA-10k.csv"),
    "trivia/train.jsonl": _build_trivia,
    "sports/train.parquet": _build_sports,
    "llm_hallucinations/train.csv": partial(_download_bytes, "/train.csv"),
    "xquad/xquad.en.json": partial(_download_bytes, "/xquad.en.json"),
    "new_wiki/new_wiki_v1.0.json": partial(_download_bytes, "/new_wiki_v1.0.json"),
}
