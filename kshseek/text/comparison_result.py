"""The result type of every comparison of answers, values and expressions."""

from enum import StrEnum


class Comparison(StrEnum):
    """Whether two answers state the same, exclude each other, or cannot be shown to do either."""

    EQUIVALENT = "equivalent"
    CONTRADICTORY = "contradictory"
    UNDECIDED = "undecided"
