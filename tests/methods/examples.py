"""Small sources with non-default index labels, shared by the tests of this layer."""

import pandas as pd

from tests.conftest import make_random_rows, make_rows

QUESTION = "Which gas do ferns release?"
SCIENCE = make_rows(("", "Who tuned the harp?", "Ilse"), ("Ferns breathe.", QUESTION, "oxygen"))
TRIVIA = make_rows(("", "Who won the cup?", "Otters"), ("", "Where is the mill?", "uphill"), ("", QUESTION, "argon"))
SOURCES = {"science": SCIENCE.set_axis([10, 11]), "trivia": TRIVIA.set_axis(["x", "y", "z"])}
PADDED_SOURCES = SOURCES | {"trivia": pd.concat([make_random_rows(60, 0), SOURCES["trivia"]])}
ANSWERS = SCIENCE.assign(generated=["Ilse", "argon"], samples=[["Ilse"], ["neon"]]).set_axis([5, 5])
UNSTABLE_SAMPLES = ["v", "w", "x", "y", "z"]


def make_pruner(*rows, **columns):
    """Return a pruner that selects the given (source, row) pairs."""
    return lambda sources, protect: pd.DataFrame(rows, columns=["source", "row"]).assign(**columns)
