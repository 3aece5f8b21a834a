import pytest

from kshseek.text.number_words import convert_number_words
from tests.text.pairs import parse_pairs


@pytest.mark.parametrize(
    ("words", "expected"),
    parse_pairs("""
    zero | 0 ; Forty-two | 42 ; eleven hundred | 1100 ; two hundred thousand and five | 200005 ; twelfth | 12th
    one hundred first | 101st ; thirtieth | 30th ; one point zero five | 1.05 ; two point five thousand | 2500.0
    one two three | 1 2 3 ; five and eight | 5 and 8 ; nineteen eighty four | 19 84 ; one hundred and | 100 and
    one-third | one-third ; three point | 3 point ; one month | 1 month ; one million two hundred thousand | 1200000
    """),
)
def test_convert_number_words(words, expected):
    assert convert_number_words(words) == expected
