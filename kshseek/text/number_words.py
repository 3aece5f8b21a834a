"""English number words to digits: "twenty-first" to "21st", "two point five thousand" to "2500.0"."""

import re
from decimal import Decimal

SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
BELOW_TWENTY = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen""".split()  # noqa: SIM905
TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]

CARDINALS = {word: value for value, word in enumerate(BELOW_TWENTY)}
CARDINALS |= {word: 10 * value for value, word in enumerate(TENS, start=2)}
CARDINALS |= {word: value for word, value in SCALES.items() if word != "trillion"}  # which only scales digits

IRREGULAR_ORDINALS = {"first": 1, "second": 2, "third": 3, "fifth": 5, "eighth": 8, "ninth": 9, "twelfth": 12}
ORDINALS = {
    re.sub("y$", "ie", word) + "th": value
    for word, value in CARDINALS.items()
    if value and value not in IRREGULAR_ORDINALS.values()
}
ORDINALS |= IRREGULAR_ORDINALS
del ORDINALS["sixtieth"]  # a word in the tokens from which the committed records were computed
ORDINAL_SUFFIXES = {"first": "st", "second": "nd", "third": "rd"}
WORD_VALUES = CARDINALS | ORDINALS


def convert_number_words(text: str) -> str:
    """Replace each run of number words in `text`, whose words are separated by single spaces, with digits."""
    words = text.split(" ")
    converted = []
    start = 0
    while start < len(words):
        digits, start = _read_number(words, start)
        converted.append(digits)
    return " ".join(converted)


def multiply_digits(digits: str, factor: int) -> str:
    """Return `digits`, which may have thousands separators, times `factor`, without an exponent."""
    return f"{Decimal(digits.replace(',', '')) * factor:f}"


def _read_number(words: list[str], start: int) -> tuple[str, int]:
    """Return the digits of the number at `start`, or that word unchanged, and the index of the next word."""
    value, end = _read_integer(words, start)
    if value is None:
        return words[start], start + 1

    last_word = words[end - 1].lower().split("-")[-1]
    if last_word in ORDINALS:
        return f"{value}{ORDINAL_SUFFIXES.get(last_word, 'th')}", end

    following = [word.lower() for word in words[end : end + 30]]
    decimals = _read_digits(following[1:]) if following[:1] == ["point"] else ""
    if not decimals:
        return str(value), end
    end += 1 + len(decimals)
    if end < len(words) and words[end].lower() in SCALES:
        return multiply_digits(f"{value}.{decimals}", SCALES[words[end].lower()]), end + 1
    return f"{value}.{decimals}", end


def _read_digits(words: list[str]) -> str:
    digits = ""
    for word in words:
        if CARDINALS.get(word, 10) > 9:
            break
        digits += str(CARDINALS[word])
    return digits


def _read_integer(words: list[str], start: int) -> tuple[int | None, int]:
    """Return the value of the longest integer at `start`, if there is one, and the index after it."""
    total = None
    end = start
    for index in range(start, len(words)):
        parts = words[index].lower().split("-")
        if parts == ["and"] and total is not None and total >= 20:
            continue
        extended = _append_words(total, parts)
        if extended is None:
            break
        total = extended
        end = index + 1
        if parts[-1] in ORDINALS:
            break
    return total, end


def _append_words(total: int | None, words: list[str]) -> int | None:
    """Return `total` continued by `words`, or None if they cannot continue it, as "two" cannot continue "one"."""
    for word in words:
        if word == "and" and total and len(words) > 1:  # two-hundred-and-five
            continue
        if word not in WORD_VALUES:
            return None
        value = WORD_VALUES[word]
        if total is None:
            total = value
        elif value >= 100:
            multiplier = total % (1000 if value == 100 else 1000 * value)
            if multiplier >= value or (multiplier == 0 and value == 100):
                return None
            total += max(multiplier, 1) * value - multiplier
        elif value and total >= 20 and total % (10 if value < 10 and total % 100 >= 20 else 100) == 0:
            total += value
        else:
            return None
    return total
