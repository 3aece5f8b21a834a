"""The columns of a CQA frame, which is what `read_cqa` and `as_cqa` return."""

import pandas as pd

CQA = ["context", "question", "answer"]

# Optional columns.
ALSO_ACCEPTED = "also_accepted"  # a list of further gold answers
IS_CHAT = "is_chat"  # the context consists of earlier turns, so it is truncated from the left
SYSTEM = "system"  # the system prompt, which is also the start of the context
STANDARD_COLUMNS = [*CQA, "generated", "samples", ALSO_ACCEPTED, IS_CHAT]


def get_gold_answers(rows: pd.DataFrame) -> list[list[str]]:
    """Return the gold answers of each row of a CQA frame: `answer`, followed by `also_accepted`."""
    if ALSO_ACCEPTED not in rows:
        return [[answer] for answer in rows["answer"].tolist()]
    return [[answer, *others] for answer, others in zip(rows["answer"].tolist(), rows[ALSO_ACCEPTED], strict=True)]
