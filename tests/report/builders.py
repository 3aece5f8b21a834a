"""Builds records whose effects are known, so that the report is tested without training."""

import json

import numpy as np
import pandas as pd

from kshseek.grid.runs import Run
from kshseek.grid.store import Record
from kshseek.report.cases import Texts
from kshseek.report.migration import migrate_record
from kshseek.report.results import Results
from tests.conftest import make_rows

QUESTION_COUNT = 100
SOURCES = ["science", "trivia", "sports"]
CORRECT_COUNTS = {"unpruned": 50, "paper": 53, "mine": 70, "random-mine": 45, "steps": 50}
FLAG_COUNTS = {"unpruned": 20, "paper": 18, "mine": 8, "random-mine": 21, "steps": 4}


def mask_first(count):
    return np.arange(QUESTION_COUNT) < count


def build_run_record(run, sources, flag_count=0, correct_count=50, removed_count=0, millions=124, **columns):
    """The first `flag_count` answers are unstable and match a training row; the last `correct_count` are correct."""
    is_correct = mask_first(correct_count)[::-1]
    match = {"source": sources[1], "row": 3, "metric": "tfidf", "rank": 1, "words": ["tin"]}
    rows = pd.DataFrame({"test": "related", "question": np.arange(QUESTION_COUNT), "correct": is_correct}).assign(
        generated=np.where(is_correct, "zinc", "tin"),
        jaccard=is_correct.astype(float),
        tfidf=is_correct.astype(float),
        pretrained=is_correct.astype(float),
        distances=[np.full(5, float(is_unstable)) for is_unstable in mask_first(flag_count)],
        applicable=True,
        copied=False,
        planted=False,
        confirmed=False,
        evidence="",
        traced_rows=json.dumps([{"source": sources[1], "row": 1}]),
        first_rank=1.0,
        random_rank=np.inf,
        rows=json.dumps([match]),
        word_kinds=[["correct" if correct else "other"] for correct in is_correct],
        word_ranks=[[1.0] for _ in is_correct],
    )
    mixes = [run.mix] if run.mix > 1 else range(2, len(sources) + 1)
    rows = pd.concat([rows.assign(**columns, against=mix) for mix in mixes], ignore_index=True)
    training = {"parameters": millions * 10**6, "seconds": 1, "device": "none", "precision": "float32"}
    training |= {"weights": "abc", "versions": {"torch": "2"}}
    metadata = {"format": 1, "rows": 20 * run.mix, "skipped": removed_count, "losses": [3.0, 2.0], "training": training}
    return migrate_record(Record(rows, metadata))


def build_pruning_record(sources, pruner):
    """Each source has twenty rows, of which `pruner` removes as many as the source's index, modulo 19."""
    rows = []
    for source_index, source in enumerate(sources):
        for row in range(20):
            reasons = {"paper": "", "conflict": "", pruner: "custom" if row < source_index % 19 else ""}
            rows.append({"source": source, "row": row, "lists": row, "best": row / 20, "trained": True} | reasons)
    return Record(pd.DataFrame(rows), {})


def build_results(config, sources, run_records, other_records=None, unfinished_runs=()):
    index = {"format": 3, "profile": "fixture", "edits": {}, "synthetic": True, "planted": False, "config": config}
    index["sources"] = [{"name": name, "rows": 20, "trained": 20, "blank": 0} for name in sources]
    index["tests"] = {"related": QUESTION_COUNT}
    index["runs"] = [run._asdict() for run in (*run_records, *unfinished_runs)]
    records = {run.name: record for run, record in run_records.items()}
    return Results.from_records(index, records | (other_records or {}))


def build_plugin_results(
    sources=SOURCES,
    correct_counts=CORRECT_COUNTS,
    flag_counts=FLAG_COUNTS,
    pruner="mine",
    detector="eye",
    model="tiny",
    settings=None,
    **columns,
):
    """A custom pruner and detector on two seeds. The detector flags twice as many answers as the paper's."""
    config = {"sources": dict.fromkeys(sources, "x.csv"), "test": "x.csv", "seeds": [0, 1]}
    config["models"] = {"m": {"name": model, "mode": "lora"}}
    config |= {"pruners": {pruner: "my:f"}, "detectors": {detector: "my:g"}} | (settings or {})
    mixes_and_arms = [(1, "unpruned"), *((1 if arm == "steps" else len(sources), arm) for arm in correct_counts)]
    records = {}
    for seed in (0, 1):
        for mix, arm in mixes_and_arms:
            run = Run("m", seed, mix, arm)
            flag_count = flag_counts[arm] // 2 if mix == 1 else flag_counts[arm]
            removed_count = 0 if arm == "unpruned" else 7
            run_columns = {f"detector:{detector}": mask_first(2 * flag_count)} | columns
            records[run] = build_run_record(run, sources, flag_count, correct_counts[arm], removed_count, **run_columns)
    other_records = {"pruning": build_pruning_record(sources, pruner)}
    return build_results(config, sources, records, other_records, [Run("m", 0, len(sources), "conflict")])


def build_texts(sources=SOURCES):
    questions = ["Which metal (Zn)?", "Which metal (Zn)? Or not?", *(f"Riddle {n}?" for n in range(2, QUESTION_COUNT))]
    training_rows = make_rows(*[("", f"Lesson {n}?", "tin") for n in range(20)])
    return Texts(dict.fromkeys(sources, training_rows), make_rows(*[("", question, "zinc") for question in questions]))


def get_figure_text(figure):
    """Return all text of a matplotlib figure, with whitespace normalized."""
    texts = [artist.get_text() for artist in figure.findobj(lambda artist: hasattr(artist, "get_text"))]
    return " ".join(" ".join(texts).split())
