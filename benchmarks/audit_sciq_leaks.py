"""How many of the SciQ test questions that the audit flags in the four real sources are leaked.

Usage: KSHSEEK_DATA=DIRECTORY python benchmarks/audit_sciq_leaks.py

Within a random sample of the test questions, the best training row of each flagged one is model-labelled in
audit_labels.csv: true if it asks for the same fact, so that it gives the test question's answer.
"""

import pandas as pd
from audit_quality import PAIR_COLUMNS, label_pairs
from real_data import read_file, read_sources

from kshseek.audit.embedding_matcher import DEFAULT_ENCODER
from kshseek.audit.findings import LEMMATIZER, create_matcher
from kshseek.methods.examples import build_examples
from kshseek.methods.leaks import match_test_examples

SAMPLE_SIZE = 300


def main() -> None:
    training, tests = build_examples(read_sources(), read_file("sciq/test.parquet"), LEMMATIZER)
    findings = match_test_examples(training, tests, create_matcher(training + tests, DEFAULT_ENCODER))
    matches = [(finding.other.row, finding.example.index, finding.score) for finding in findings]
    pairs = pd.DataFrame(matches, columns=PAIR_COLUMNS).drop_duplicates("test_row")
    training_rows, test_rows = (
        pd.DataFrame({"question": example.text, "answers": example.answers} for example in examples)
        for examples in (training, tests)
    )
    sampled_pairs = pairs[pairs["test_row"].isin(test_rows.sample(SAMPLE_SIZE, random_state=0).index)]
    labelled = label_pairs("sciq leak", sampled_pairs, training_rows, test_rows)
    print(f"{len(pairs)} of {len(tests):,} test questions are flagged")
    if labelled is not None:
        print(f"In a sample of {SAMPLE_SIZE}, {len(labelled)} are flagged, and {labelled['label'].sum()} are leaked")


if __name__ == "__main__":
    main()
