import pandas as pd
import pytest

from kshseek import prune
from kshseek.data.sources import as_sources
from kshseek.errors import KshseekError
from kshseek.lm.training_rows import locate_rows
from tests.lm.models import BOATS, SUMS

ROWS = BOATS.set_axis(list("abc"))


@pytest.mark.parametrize(
    "columns", [{"row": ["c"]}, {"position": [2]}, {"row": ["c"], "position": [2], "question": ["Which boat leaks?"]}]
)
def test_locate_rows_accepts_labels_or_positions(columns):
    assert locate_rows(pd.DataFrame({"source": "boats"} | columns), {"boats": ROWS}) == [("boats", 2)]


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (ROWS, {"source": ["ships"], "row": ["a"]}, "unknown source 'ships'"),
        (ROWS, {"row": [0]}, "has no row 0"),
        (ROWS, {"position": [-1]}, "has no row -1"),
        (ROWS, {"position": [3]}, "has no row 3"),
        (ROWS, {"line": [1]}, "with `source` and `row`"),
        (ROWS[::-1], {"row": ["a"], "position": [0]}, "has moved"),
        (ROWS.drop("b"), {"row": ["b"], "position": [1]}, "has moved"),
        (ROWS[1:].reset_index(), {"row": [0], "position": [0], "question": [ROWS.question["a"]]}, "has moved"),
        (pd.concat([ROWS, ROWS]), {"row": ["a"]}, "not one row"),
    ],
)
def test_locate_rows_never_selects_another_row(rows, columns, message):
    with pytest.raises(KshseekError, match=message):
        locate_rows(pd.DataFrame({"source": "boats"} | columns), {"boats": rows})


def test_locate_rows_accepts_rows_that_prune_removed_from_one_frame():
    mix = pd.concat([SUMS[:12].assign(source="small"), SUMS[12:].assign(source="large")])[::-1]
    removed = prune(mix, protect="small", budget=0.5).removed
    sources = as_sources(mix)
    labels = [sources[name].index[position] for name, position in locate_rows(removed, sources)]
    assert labels
    assert labels == removed.row.tolist()
