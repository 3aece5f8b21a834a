"""The audit's top conflicts in a real mix with added conflicts, beside those of a plain cosine.

Usage: KSHSEEK_DATA=DIRECTORY python benchmarks/audit_conflicts.py DIRECTORY

The last DIRECTORY is that of audit_quality.py, with TriviaQA's trivia-test.qa.csv in the same format. The mix is the
test splits of Natural Questions, TriviaQA (its first rows) and SciQ, without passages. Each row of
audit_added_conflicts.csv is a model-written paraphrase of a randomly drawn row, with a wrong answer. The other pairs
are model-labelled in audit_labels.csv, by their positions in the mix.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from audit_quality import CONFLICT_KINDS, ENCODERS, PAIR_COLUMNS, TOP_COUNT, label_pairs, read_split
from real_data import read_file

from kshseek.audit.embedding_matcher import DEFAULT_ENCODER, search_vectors
from kshseek.audit.findings import Mix, audit_mix
from kshseek.data import as_cqa
from kshseek.text.similarities import load_encoder

ADDED_PATH = Path(__file__).with_name("audit_added_conflicts.csv")
TRIVIA_ROW_COUNT = 5000
COSINE_NEIGHBOR_COUNT = 10
MIN_COSINE = 0.8


def read_mix() -> pd.DataFrame:
    """Return all rows, with their `source` and `row`. An added row has the position of its `original`."""
    added = pd.read_csv(ADDED_PATH, dtype={"answer": str})
    sources = {"nq": read_split("nq-test"), "trivia": read_split("trivia-test", TRIVIA_ROW_COUNT)}
    for name, rows in (("sciq", read_file("sciq/test.parquet")), ("added", added)):
        embeddings = load_encoder(DEFAULT_ENCODER).encode(rows["question"].tolist(), normalize_embeddings=True)
        answers = [[answer] for answer in rows["answer"]]
        sources[name] = rows[["question"]].assign(answers=answers, embedding=list(embeddings))
    mix = pd.concat(sources, names=["source", "row"])
    originals = mix.index.get_indexer(pd.MultiIndex.from_frame(added[["source", "row"]]))
    return mix.reset_index().assign(original=[*[-1] * (len(mix) - len(added)), *originals])


def find_audit_pairs(mix: pd.DataFrame, encoder: str | None) -> pd.DataFrame:
    groups = {str(name): rows[["question", "answers"]] for name, rows in mix.groupby("source", sort=False)}
    sources = {name: as_cqa(rows.reset_index(drop=True), name) for name, rows in groups.items()}
    records = {name: rows.to_dict("records") for name, rows in groups.items()}
    pairs = []
    for finding in audit_mix(Mix(sources, records), encoder).findings:
        if finding.kind in CONFLICT_KINDS:
            positions = [groups[str(turn.source)].index[turn.row] for turn in (finding.example, finding.other)]
            pairs.append((max(positions), min(positions), finding.score))
    return pd.DataFrame(pairs, columns=PAIR_COLUMNS)


def find_cosine_pairs(mix: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs of similar questions that share no answer."""
    embeddings = np.stack(mix["embedding"].tolist())
    answers = [set(map(str.casefold, row_answers)) for row_answers in mix["answers"]]
    neighbors, cosines = search_vectors(embeddings, embeddings, COSINE_NEIGHBOR_COUNT)
    pairs = []
    for position, rank in np.argwhere(cosines >= MIN_COSINE).tolist():
        other = neighbors[position, rank]
        if other < position and answers[position].isdisjoint(answers[other]):
            pairs.append((position, other, cosines[position, rank]))
    return pd.DataFrame(pairs, columns=PAIR_COLUMNS)


def main() -> None:
    mix = read_mix()
    results = {method: find_audit_pairs(mix, encoder) for method, encoder in ENCODERS.items()}
    results["cosine, no shared answer"] = find_cosine_pairs(mix)
    print(f"{len(mix):,} rows, of which {(mix['source'] == 'added').sum()} are added conflicts")
    for method, pairs in results.items():
        pairs["is_added"] = mix["original"].to_numpy()[pairs["test_row"]] == pairs["dev_row"]
        top = pairs.nlargest(TOP_COUNT, "score")
        labelled = label_pairs("mix conflict", top[~top["is_added"]], mix, mix)
        if labelled is not None:
            print(
                f"  {method}: {len(pairs)} reported, {pairs['is_added'].sum()} of them added; the top {len(top)} has "
                f"{top['is_added'].sum()} added and {labelled['label'].sum()} other true conflicts"
            )


if __name__ == "__main__":
    main()
