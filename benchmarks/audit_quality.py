"""Leaks and conflicts that the audit finds in real question sets, beside SemHash and a plain cosine.

Usage: python benchmarks/audit_quality.py DIRECTORY

DIRECTORY holds nq-dev.qa.csv and nq-test.qa.csv: the open-domain splits of Natural Questions, which are real search
queries, as in data/nq of github.com/Clouditera/opencompass at 22d6f1e. Each method's output is cached there; delete
the .pkl files to recompute it. The pairs that any method proposes are model-labelled in audit_labels.csv, by row
number. Pairs without a label are printed, and nothing is scored until they have one.
"""

import ast
import csv
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from semhash import SemHash

from kshseek.audit.conflicts import compare_training_examples
from kshseek.audit.embedding_matcher import DEFAULT_ENCODER
from kshseek.audit.findings import LEMMATIZER, NEIGHBOR_COUNT, create_matcher, select_best_findings
from kshseek.data import as_cqa
from kshseek.methods.examples import build_examples
from kshseek.methods.leaks import Kind, match_test_examples
from kshseek.text.similarities import load_encoder

DIRECTORY = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
LABELS_PATH = Path(__file__).with_name("audit_labels.csv")
TEST_SIZE = 900
TOP_COUNT = 50
POOLED_CONFLICT_COUNT = 100
TUNING_ROW_COUNT = 420  # the thresholds were tuned on the neighbors of the dev file's first rows
MIN_POOLED_COSINE = {"cosine": 0.7, "cosine, shared answer": 0.5, "SemHash": 0.7}
ENCODERS = {"kshseek": DEFAULT_ENCODER, "kshseek --words-only": None}
LEAK_KINDS = (Kind.LEAK, Kind.POSSIBLE_LEAK)
CONFLICT_KINDS = (Kind.CONFLICT, Kind.POSSIBLE_CONFLICT)
PAIR_COLUMNS = ["test_row", "dev_row", "score"]


def get_or_compute(name: str, compute: Callable[[], Any]) -> Any:
    path = DIRECTORY / f"{name}.pkl"
    if not path.exists():
        pd.to_pickle(compute(), path)
    return pd.read_pickle(path)


def read_split(name: str, row_count: int | None = None) -> pd.DataFrame:
    """Return the first `row_count` rows of one file with their embeddings, indexed by row number."""
    with (DIRECTORY / f"{name}.qa.csv").open(encoding="utf-8") as file:
        pairs = [(question, ast.literal_eval(answers)) for question, answers in csv.reader(file, delimiter="\t")]
    rows = pd.DataFrame(pairs[:row_count], columns=["question", "answers"])
    encode = partial(load_encoder(DEFAULT_ENCODER).encode, rows["question"].tolist(), normalize_embeddings=True)
    return rows.assign(embedding=list(get_or_compute(name, encode)))


def find_pairs(dev: pd.DataFrame, test: pd.DataFrame, kinds: tuple[Kind, ...], encoder: str | None) -> pd.DataFrame:
    """Run the audit's search for leaks, or its search for conflicts, and return the pairs across the files."""
    frames = {name: as_cqa(rows[["question", "answers"]], name) for name, rows in (("dev", dev), ("test", test))}
    if kinds == LEAK_KINDS:
        training, tests = build_examples({"dev": frames["dev"]}, frames["test"], LEMMATIZER)
        findings = match_test_examples(training, tests, create_matcher(training + tests, encoder))
    else:
        training, _ = build_examples(frames, None, LEMMATIZER)
        matcher = create_matcher(training, encoder)
        questions = list(matcher.positions)
        neighbors = matcher.find_neighbors(questions, questions, NEIGHBOR_COUNT)
        test_questions = {example.question for example in training if example.source == "test"}
        select_candidates = matcher.select_candidates
        # Pairs within one file are not evaluated, so no time is spent on scoring them.
        matcher.select_candidates = lambda pairs, evidence: select_candidates(
            [pair for pair in pairs if len(test_questions.intersection(pair)) == 1], evidence
        )
        findings = compare_training_examples(training, neighbors, matcher)
    pairs = []
    for finding in select_best_findings(findings):
        rows = {example.source or "test": example.row for example in (finding.example, finding.other)}
        if finding.kind in kinds and len(rows) == 2:
            pairs.append((test.index[rows["test"]], dev.index[rows["dev"]], finding.score))
    return pd.DataFrame(pairs, columns=PAIR_COLUMNS)


def find_nearest_pairs(dev: pd.DataFrame, test: pd.DataFrame, shares_answer: bool | None) -> pd.DataFrame:
    """Return each test row's nearest dev row, among all or among those that do or do not share an answer with it."""
    dev_answers = [set(map(str.casefold, answers)) for answers in dev["answers"]]
    dev_embeddings = np.stack(dev["embedding"].tolist())
    pairs = []
    for test_row, answers, embedding in zip(test.index, test["answers"], test["embedding"], strict=True):
        cosines = dev_embeddings @ embedding
        for position in np.argsort(-cosines)[:300]:
            is_shared = not dev_answers[position].isdisjoint(map(str.casefold, answers))
            if shares_answer in (None, is_shared):
                pairs.append((test_row, dev.index[position], cosines[position]))
                break
    return pd.DataFrame(pairs, columns=PAIR_COLUMNS)


def find_semhash_pairs(dev: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    embeddings = np.stack(dev["embedding"].tolist())
    index = SemHash.from_embeddings(embeddings, dev["question"].tolist(), load_encoder(DEFAULT_ENCODER))
    dev_rows = dict(zip(dev["question"], dev.index, strict=True))
    test_rows = dict(zip(test["question"], test.index, strict=True))
    matches = index.deduplicate(test["question"].tolist(), threshold=MIN_POOLED_COSINE["SemHash"]).filtered
    pairs = [(test_rows[match.record], dev_rows[match.duplicate_of], match.score) for match in matches]
    return pd.DataFrame(pairs, columns=PAIR_COLUMNS)


def label_pairs(task: str, pairs: pd.DataFrame, dev: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame | None:
    """Return `pairs` with a boolean `label`. If any pair has none, print those, without the method, and return None."""
    labels = pd.read_csv(LABELS_PATH, dtype={"test_row": int, "dev_row": int})
    pairs = pairs.merge(labels[labels["task"] == task], how="left", on=["test_row", "dev_row"])
    unlabelled = pairs[pairs["label"].isna()].groupby(["test_row", "dev_row"]).size().index
    for test_row, dev_row in unlabelled:
        sides = [f"{row.question} {row.answers[:2]}" for row in (test.loc[test_row], dev.loc[dev_row])]
        print(f"{task},{test_row},{dev_row}: {' | '.join(sides)}")
    return None if len(unlabelled) else pairs.astype({"label": bool})


def evaluate_leaks(name: str, dev: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame | None:
    """Print how many leaked and other test questions each method flags, and return the true pairs."""
    methods = {method: partial(find_pairs, dev, test, LEAK_KINDS, encoder) for method, encoder in ENCODERS.items()}
    methods["cosine"] = partial(find_nearest_pairs, dev, test, None)
    methods["cosine, shared answer"] = partial(find_nearest_pairs, dev, test, True)
    methods["SemHash"] = partial(find_semhash_pairs, dev, test)
    parts = []
    for method, compute in methods.items():
        pairs = get_or_compute(f"{name} leaks {method}", compute).drop_duplicates("test_row")
        parts.append(pairs[pairs["score"] >= MIN_POOLED_COSINE.get(method, 0)].assign(method=method))
    labelled = label_pairs(f"{name} leak", pd.concat(parts), dev, test)
    if labelled is None:
        return None

    true_pairs = labelled[labelled["label"]].drop_duplicates("test_row")
    print(f"\n{name}: {len(true_pairs)} of {len(test)} test questions are leaked")
    is_leaked = {}
    for method, pairs in labelled.groupby("method", sort=False):
        is_leaked[method] = pairs.sort_values("score", ascending=False)["test_row"].isin(true_pairs["test_row"])
        flags = is_leaked[method].to_numpy()
        if method not in ENCODERS:  # the highest threshold that reaches the audit's recall
            flags = flags[: np.searchsorted(flags.cumsum(), is_leaked["kshseek"].sum()) + 1]
        lowest_score = pairs["score"].nlargest(len(flags)).min()
        print(f"  {method}: {flags.sum()} true, {(~flags).sum()} false, at scores from {lowest_score:.2f}")
    return true_pairs


def evaluate_injected_conflicts(name: str, dev: pd.DataFrame, test: pd.DataFrame, true_pairs: pd.DataFrame) -> None:
    """Give each real paraphrase another row's answer, and print how many of these conflicts each method reports."""
    dev = dev.loc[true_pairs["dev_row"].unique()]
    test = test.loc[true_pairs["test_row"]]
    test = test.assign(answers=[*test["answers"][1:], test["answers"].iloc[0]])
    counts = {method: find_pairs(dev, test, CONFLICT_KINDS, encoder) for method, encoder in ENCODERS.items()}
    counts["cosine of 0.8"] = find_nearest_pairs(dev, test, False).query("score >= 0.8")
    for method, pairs in counts.items():
        print(f"  {method}: {pairs['test_row'].nunique()} of {len(test)} injected conflicts in {name}")


def evaluate_top_conflicts(dev: pd.DataFrame, test: pd.DataFrame) -> None:
    methods = {
        "kshseek": partial(find_pairs, dev, test, CONFLICT_KINDS, DEFAULT_ENCODER),
        "cosine, no shared answer": partial(find_nearest_pairs, dev, test, False),
    }
    parts = []
    for method, compute in methods.items():
        pairs = get_or_compute(f"nq conflicts {method}", compute)
        parts.append(pairs.nlargest(POOLED_CONFLICT_COUNT, "score").assign(method=method))
    labelled = label_pairs("nq conflict", pd.concat(parts), dev, test)
    if labelled is None:
        return
    true_count = len(labelled[labelled["label"]].drop_duplicates(["test_row", "dev_row"]))
    print(f"\nnq: {true_count} true conflicts among the top {POOLED_CONFLICT_COUNT} of either method")
    for method, pairs in labelled.groupby("method", sort=False):
        counts = {count: int(pairs["label"].head(count).sum()) for count in (true_count, TOP_COUNT, len(pairs))}
        print(f"  {method}: true conflicts by the number of top pairs: {counts}")


def main() -> None:
    dev = read_split("nq-dev").iloc[TUNING_ROW_COUNT:]
    test = read_split("nq-test")
    true_pairs = evaluate_leaks("nq", dev, test.sample(TEST_SIZE, random_state=0))
    if true_pairs is not None:
        evaluate_injected_conflicts("nq", dev, test, true_pairs)
    evaluate_top_conflicts(dev, test)


if __name__ == "__main__":
    main()
