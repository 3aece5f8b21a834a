import pytest

from kshseek.errors import KshseekError
from kshseek.methods.lookalikes import closest, top_k
from tests.conftest import make_rows

SOURCES = {
    "a": make_rows(("", "red fox", "den"), ("", "harp", "string")),
    "b": make_rows(("", "red kite", "nest"), ("", "red fox", "den"), ("", "mill", "flour")).set_axis([7, 8, 9]),
}


def test_top_k_lists_positions_and_omits_zero_similarity():
    neighbors = top_k(SOURCES, "a", "b", 3, "jaccard")
    assert neighbors[["anchor_row", "row"]].to_numpy().tolist() == [[0, 1], [0, 0]]
    assert neighbors.similarity.tolist() == pytest.approx([1, 1 / 5])


@pytest.mark.parametrize(("among", "expected"), [(None, [["a", 0], ["b", 1]]), ("b", [["b", 1]]), ([], [])])
def test_closest_searches_the_selected_sources(among, expected):
    assert closest(SOURCES, "a red fox", 1, "tfidf", among)[["source", "row"]].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("aa", "b", 1, "tfidf"), "did you mean 'a'"),
        (("a", "bb", 1, "tfidf"), "did you mean 'b'"),
        (("a", "b", 0, "tfidf"), "greater than or equal to 1"),
        (("a", "b", 1, "tf-idf"), "did you mean 'tfidf'"),
    ],
)
def test_top_k_rejects_invalid_arguments(arguments, message):
    with pytest.raises(KshseekError, match=message):
        top_k(SOURCES, *arguments)
