import datasets
import pandas as pd
import pytest

from kshseek.data import as_cqa
from kshseek.data.schema import CQA
from kshseek.data.sources import as_sources, check_protected_name, hash_rows, join_fields
from kshseek.errors import KshseekError

MIX = pd.DataFrame({"question": list("qrs"), "answer": list("abc"), "source": list("xyx")})


@pytest.mark.parametrize("mix", [MIX, datasets.Dataset.from_pandas(MIX)], ids=["frame", "dataset"])
def test_as_sources_splits_by_source_column(mix):
    assert {name: rows.index.tolist() for name, rows in as_sources(mix).items()} == {"x": [0, 2], "y": [1]}


def test_as_sources_accepts_dataset_dict():
    dataset = datasets.Dataset.from_pandas(MIX)
    splits = datasets.DatasetDict(one=dataset.select([2]), two=dataset)
    assert {name: "".join(rows.answer) for name, rows in as_sources(splits).items()} == {"one": "c", "two": "abc"}
    with pytest.raises(KshseekError, match="not a DatasetDict"):
        as_cqa(splits, "mine")


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({}, "must be a dict"),
        ({"one": None}, "not a NoneType"),
        ({"one": MIX[:0]}, "'one' has no rows"),
        (MIX.assign(source=["x", " ", None]), "Row 1 has nothing"),
    ],
)
def test_as_sources_rejects_invalid_sources(sources, message):
    with pytest.raises(KshseekError, match=message):
        as_sources(sources)


def test_check_protected_name_rejects_unknown_source():
    with pytest.raises(KshseekError, match=r"protect: .*science"):
        check_protected_name("sceince", {"science": MIX})


def test_join_fields_inserts_spaces():
    assert join_fields(MIX, ["question", "answer"]).tolist() == ["q a", "r b", "s c"]


def test_hash_rows_depends_only_on_model_input():
    rows = pd.DataFrame([["", "ab", "c"]], columns=CQA)
    assert hash_rows(rows.assign(id=7)) == hash_rows(rows)
    assert hash_rows(rows.assign(question="a", answer="bc")) != hash_rows(rows)
    assert hash_rows(rows.assign(is_chat=True)) != hash_rows(rows)
