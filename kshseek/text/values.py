"""Finding and comparing the dates, times and quantities in a text."""

import math
import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from fractions import Fraction
from functools import lru_cache

lazy from dateutil import parser as date_parser

from kshseek.text.comparison_result import Comparison
from kshseek.text.lemmatizer import FUNCTION_WORDS
from kshseek.text.number_words import BELOW_TWENTY, CARDINALS, ORDINALS, convert_number_words
from kshseek.text.tokenizer import CARDINAL, LETTER_A, normalize_phrases
from kshseek.text.units import CURRENCIES, UNIT, convert_magnitude, parse_unit

PLACEHOLDER = "\x00"  # marks the position of each value in the remaining text
CONVERSION_TOLERANCE = 0.1  # conversions are often approximate: 1 mile and 1.6 km, 4 weeks and 1 month
ROUNDING_TOLERANCE = 0.05
SCALE_SUFFIXES = {"k": 10**3, "m": 10**6, "mm": 10**6, "mn": 10**6, "b": 10**9, "t": 10**12, "tn": 10**12}

DIGIT = re.compile(r"\d")
WORD = re.compile("[a-z]+")
VALUE_WORDS = {*CARDINALS, "noon", "midnight"}  # a text without one of these or a digit has no value
DENOMINATORS = {"half": 2, "quarter": 4} | {word: value for word, value in ORDINALS.items() if 3 <= value <= 10}
SPELLED_FRACTION = re.compile(
    rf"(?<![\w-])({'|'.join(BELOW_TWENTY[1:10])})[ -]({'|'.join(DENOMINATORS)})s?\b", re.IGNORECASE
)
ISO_TIME_SEPARATOR = re.compile(r"(?<=\d{4}-\d\d-\d\d)T(?=\d\d:)")
ABBREVIATED_YEAR_RANGE = re.compile(r"(?<![\w.-])(1\d|20)(\d\d)-(\d\d)(?![\w-]|\.\d)")
ABBREVIATED_BILLION = re.compile(r"(?<=\d) ?bn\b", re.IGNORECASE)
SPELLINGS = [
    (re.compile(rf"(?<![\w-])(?!one of\b){CARDINAL}\b", re.IGNORECASE), lambda match: convert_number_words(match[0])),
    (re.compile(r"\bper cent\b", re.IGNORECASE), "percent"),
    (re.compile(r" ?(?:°|\bdeg(?:rees?)?) ?(?:([CF])\b|(?i:(c)elsius|(f)ahrenheit))"), r" °\1\2\3"),
    (re.compile(r"°[cf]\b"), lambda match: match[0].upper()),
    (re.compile(r"(?<=\d )(?:square|sq\.?) ([a-z]+)"), r"\1^2"),
    (re.compile(r"(?<=\d )cubic ([a-z]+)"), r"\1^3"),
    (re.compile(r"(\d ?[a-zA-Z]+) per (?=(?:second|minute|hour)\b)"), r"\1/"),
    (re.compile(r"\b(?:12 )?noon\b", re.IGNORECASE), "12 pm"),
    (re.compile(r"\b(?:12 )?midnight\b", re.IGNORECASE), "12 am"),
]
MONTH = r"""(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?
    |oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"""
DAY = r"\d\d?(?:st|nd|rd|th)?\b"
CURRENCY = "|".join(map(re.escape, CURRENCIES))
VALUE = re.compile(
    rf"""(?<!\w)(?<!\d\.)(?:
      (?P<date>
        \d{{4}}(?P<separator>[-/.])\d\d?(?P=separator)\d\d? | \d\d?[-/.]\d\d?[-/.]\d{{4}}
        | {DAY}[ -](?:of\ )?{MONTH}(?:,?[ -]\d{{4}})? | {MONTH}\ {DAY}(?:,?\ \d{{4}})? | {MONTH},?\ \d{{4}}
      )(?!\d)
    | (?P<time> \d\d?(?:[:.]\d\d){{0,2}}\ ?(?i:[ap]\.?m)\b\.? | \d\d?(?::\d\d){{1,2}}(?![\d:]) )
    | (?P<sign>(?<![%°)\]-])[-+])? (?:(?P<currency>{CURRENCY})\ ?(?P<inner_sign>-)?)?
      (?>(?P<whole>\d+)\ (?=\d+/\d))?
      (?P<number>(?>
        \d+/0*[1-9]\d*(?![/.]?\d) | (?:\d{{1,3}}(?:,\d\d\d?)*,\d{{3}}(?!\d)|\d+)(?:\.\d+)? | \.\d+
      ))(?!\.\d|st\b|nd\b|rd\b|th\b|\+)
      (?:(?:[eE]|\ ?[x×*]\ ?10\^)\{{?(?P<exponent>[-+]?\d\d?)(?!\d)\}}?)?
      (?=(?P<suffix>[ -]?(?P<word>{CURRENCY}|{UNIT}))(?!\w))?
    )""",
    re.VERBOSE,
)
VERSION_WORD = re.compile(r"\b(?:version|release|section|chapter|clause|build|firmware)s?\b", re.IGNORECASE)


@dataclass(frozen=True)
class Date:
    """Each possible (year, month, day), with None for an omitted field. 01/02/2024 has two readings."""

    text: str
    readings: frozenset[tuple[int | None, ...]]


@dataclass(frozen=True)
class Time:
    """Each possible number of seconds after midnight. 3:00 has two readings."""

    text: str
    readings: frozenset[int]


@dataclass(frozen=True)
class Quantity:
    """A number with its unit, or else with the noun that follows it ("3 dozen"), or with neither."""

    magnitude: Fraction
    digits: str
    unit: str = ""
    symbol: str = field(default="", compare=False)  # the unit as written
    noun: str = ""


type Value = Date | Time | Quantity


@lru_cache(2**16)
def extract_values(text: str) -> tuple[str, tuple[Value, ...]]:
    """Return `text` with `PLACEHOLDER` in place of each value, and the values in order."""
    text = text.replace(PLACEHOLDER, " ")
    if not DIGIT.search(text) and VALUE_WORDS.isdisjoint(WORD.findall(text.lower())):
        return text, ()
    text = ABBREVIATED_YEAR_RANGE.sub(_expand_year_range, ISO_TIME_SEPARATOR.sub(" at ", text))
    text = SPELLED_FRACTION.sub(_convert_fraction, text)
    text = normalize_phrases(ABBREVIATED_BILLION.sub(" billion", text))
    for pattern, replacement in SPELLINGS:
        text = pattern.sub(replacement, text)  # type: ignore[call-overload]

    template = ""
    values: list[Value] = []
    position = 0
    for match in VALUE.finditer(text):
        if match.start() < position:  # the exponent of the previous value's unit
            continue
        value, end = _parse_value(match)
        if value is None:
            continue
        gap = text[position : match.start()]
        position = end
        total = _add_quantities(values[-1], value) if values and gap.strip() in ("", "and") else None
        if total:
            values[-1] = total
        else:
            template += gap + PLACEHOLDER
            values.append(value)
    return template + text[position:], tuple(values)


def compare_values(first: Value, second: Value, question: str = "") -> Comparison:
    """Compare two values. `question` can supply the unit or the noun that a bare number omits."""
    match first, second:
        case Quantity(), Quantity():
            return _compare_quantities(first, second, question)
        case Date(), Date():
            return _compare_dates(first, second)
        case Time(), Time():
            return _compare_times(first, second)
        case (Date() as date, Quantity() as year) | (Quantity() as year, Date() as date):
            is_year = len(year.digits) == 4 and year.digits.isdigit() and not year.unit
            if is_year and all(reading[0] not in (None, year.magnitude) for reading in date.readings):
                return Comparison.CONTRADICTORY
    return Comparison.UNDECIDED


def _expand_year_range(match: re.Match[str]) -> str:
    """Return 1990-1995 for 1990-95. A pair that does not ascend, such as the month 1990-03, is unchanged."""
    century, start, end = match.groups()
    return f"{century}{start}-{century}{end}" if start < end else match[0]


def _convert_fraction(match: re.Match[str]) -> str:
    return f"{convert_number_words(match[1])}/{DENOMINATORS[match[2].lower()]}"


def _parse_value(match: re.Match[str]) -> tuple[Value | None, int]:
    """Return the value of a `VALUE` match, or None if it is invalid, and the position at which it ends."""
    try:
        if match["date"]:
            return _parse_date(match["date"]), match.end()
        if match["time"]:
            return _parse_time(match["time"]), match.end()
        return _parse_quantity(match)
    except ValueError, OverflowError:
        return None, match.end()


def _parse_date(text: str) -> Date:
    # dateutil fills omitted fields from `default`, so a field that differs between two defaults was omitted.
    defaults = (datetime(2000, 1, 1), datetime(2004, 3, 3))
    starts_with_year = text[:4].isdigit()
    readings = set()
    for is_day_first in (False,) if starts_with_year else (False, True):
        first, second = (date_parser.parse(text, default=default, dayfirst=is_day_first) for default in defaults)
        year, month, day = (
            getattr(first, name) if getattr(first, name) == getattr(second, name) else None
            for name in ("year", "month", "day")
        )
        if year is not None and f"{year:04}" not in text:
            raise ValueError(f"{text!r} has a two-digit year, whose century would depend on today's date")
        readings.add((year, month, day))
    return Date(text, frozenset(readings))


def _parse_time(text: str) -> Time:
    time = date_parser.parse(re.sub(r"(?<=\d)\.(?=\d)", ":", text), default=datetime(2000, 1, 1))
    seconds = 3600 * time.hour + 60 * time.minute + time.second
    lacks_meridiem = text[-1].isdigit() and not text.startswith("0") and time.hour <= 12
    if lacks_meridiem:
        return Time(text, frozenset({seconds, (seconds + 12 * 3600) % (24 * 3600)}))
    return Time(text, frozenset({seconds}))


def _parse_quantity(match: re.Match[str]) -> tuple[Quantity, int]:
    digits = match["number"].replace(",", "")
    magnitude = Fraction(digits) + int(match["whole"] or 0)
    magnitude *= Fraction(10) ** int(match["exponent"] or 0)
    if "-" in (match["sign"], match["inner_sign"]):
        magnitude = -magnitude

    word = (match["word"] or "").replace(LETTER_A, "A")
    currency = CURRENCIES.get(match["currency"], "")
    is_scale = word.lower() in SCALE_SUFFIXES and (currency or word == "k")  # 5 m is a length, unlike $5m
    if is_scale:
        return Quantity(magnitude * SCALE_SUFFIXES[word.lower()], digits, currency), match.end("suffix")
    is_inch = word == "in" and match.end("suffix") == len(match.string)
    if not word or (word in FUNCTION_WORDS and not is_inch):
        return Quantity(magnitude, digits, currency, symbol=match["currency"] or ""), match.end()
    unit = parse_unit(word)
    if unit and currency in ("", unit):
        return Quantity(magnitude, digits, unit, symbol=word), match.end("suffix")
    return Quantity(magnitude, digits, currency, noun=word.lower()), match.end()


def _add_quantities(first: Value, second: Value) -> Quantity | None:
    """Return the sum of a quantity in descending units ("2 hours 5 minutes"), and None for any other pair."""
    if not (isinstance(first, Quantity) and isinstance(second, Quantity) and first.unit and second.unit):
        return None
    addend = convert_magnitude(second.magnitude, second.unit, first.unit)
    if first.unit == second.unit or addend is None or not 0 < addend < 1 <= first.magnitude:
        return None
    return replace(first, magnitude=first.magnitude + Fraction(addend))


def _compare_dates(first: Date, second: Date) -> Comparison:
    if first.text == second.text:
        return Comparison.EQUIVALENT
    results = set()
    for first_reading in first.readings:
        for second_reading in second.readings:
            pairs = [pair for pair in zip(first_reading, second_reading, strict=True) if None not in pair]
            if any(left != right for left, right in pairs):
                results.add(Comparison.CONTRADICTORY)
            else:  # "4 June" is only a part of "4 June 1820"
                results.add(Comparison.EQUIVALENT if first_reading == second_reading else Comparison.UNDECIDED)
    return results.pop() if len(results) == 1 else Comparison.UNDECIDED


def _compare_times(first: Time, second: Time) -> Comparison:
    if first.readings == second.readings:
        return Comparison.EQUIVALENT
    if first.readings.isdisjoint(second.readings):
        return Comparison.CONTRADICTORY
    return Comparison.UNDECIDED


def _compare_quantities(first: Quantity, second: Quantity, question: str) -> Comparison:
    symbols = {first.symbol.lower(), second.symbol.lower()}
    if symbols & {"£", "gbp"} and symbols & {"lb", "lbs"}:  # both have the unit "pound"
        return Comparison.UNDECIDED
    if first.unit == second.unit:
        result = _compare_numbers(first, second, question)
    elif first.unit and second.unit:
        result = _compare_converted(first, second)
    elif first.unit:
        result = _compare_with_bare_number(first, second, question)
    else:
        result = _compare_with_bare_number(second, first, question)

    # A noun that only one side has may scale its number ("2 dozen", "24"), unless the question already names it.
    nouns = {first.noun.removesuffix("s"), second.noun.removesuffix("s")}
    if result is Comparison.CONTRADICTORY and len(nouns) > 1 and any(noun not in question.lower() for noun in nouns):
        return Comparison.UNDECIDED
    return result


def _compare_numbers(first: Quantity, second: Quantity, question: str) -> Comparison:
    """Compare two quantities that have the same unit or no unit."""
    if first.magnitude != second.magnitude:
        is_rounded = _is_rounded(first.magnitude, second.magnitude) or _is_rounded(second.magnitude, first.magnitude)
        omits_scale = not first.unit and _is_scaled(first, second, (10**3, 10**6, 10**9))  # "5" of "5 to 6 million"
        return Comparison.UNDECIDED if is_rounded or omits_scale else Comparison.CONTRADICTORY
    if "/" in first.digits and "/" in second.digits and first.digits != second.digits:
        return Comparison.UNDECIDED  # a blood pressure of 120/80 is not 90/60
    if first.digits == second.digits or first.unit:
        return Comparison.EQUIVALENT
    if "." in first.digits and "." in second.digits:
        if VERSION_WORD.search(question):  # release 1.10 is not 1.1
            return Comparison.CONTRADICTORY
        if question.lower().startswith("which"):  # "Which Python?" asks for a name, not an amount
            return Comparison.UNDECIDED
    is_code = any(re.match(r"0\d", quantity.digits) for quantity in (first, second))  # 007
    return Comparison.UNDECIDED if is_code else Comparison.EQUIVALENT


def _compare_converted(first: Quantity, second: Quantity) -> Comparison:
    """Compare two quantities that have different units."""
    first, second = sorted((first, second), key=lambda quantity: quantity.unit)  # keeps the result symmetric
    converted = convert_magnitude(first.magnitude, first.unit, second.unit)
    if converted is not None:
        if math.isclose(converted, second.magnitude, rel_tol=1e-9, abs_tol=1e-9 * (second.magnitude == 0)):
            return Comparison.EQUIVALENT
        if math.isclose(converted, second.magnitude, rel_tol=CONVERSION_TOLERANCE):
            return Comparison.UNDECIDED
        return Comparison.CONTRADICTORY
    if first.magnitude != second.magnitude:
        return Comparison.UNDECIDED  # "2 hours" and "5 km" can both say how far
    if first.unit == "degree" and second.unit.startswith("degree_"):
        return Comparison.EQUIVALENT
    is_ambiguous = any(len(quantity.symbol) == 1 and quantity.symbol.isalpha() for quantity in (first, second))
    is_miscapitalized = bool(first.symbol) and first.symbol.lower() == second.symbol.lower()
    return Comparison.UNDECIDED if is_ambiguous or is_miscapitalized else Comparison.CONTRADICTORY


def _compare_with_bare_number(quantity: Quantity, number: Quantity, question: str) -> Comparison:
    requested = re.search(r"(?i)\b(?:how many|in) ([a-z]+s)\b", question)
    requested_unit = parse_unit(requested[1]) if requested else None
    if requested_unit and convert_magnitude(quantity.magnitude, quantity.unit, requested_unit) is not None:
        return _compare_quantities(quantity, replace(number, unit=requested_unit), question)

    if quantity.magnitude == number.magnitude:
        return Comparison.EQUIVALENT
    if quantity.unit == "percent" and quantity.magnitude == 100 * number.magnitude:
        return Comparison.EQUIVALENT
    if quantity.unit == "percent" and abs(number.magnitude) < 1:
        return _compare_numbers(replace(quantity, magnitude=quantity.magnitude / 100, unit=""), number, question)
    if quantity.unit in ("percent", *CURRENCIES.values()) and not _is_scaled(quantity, number, (100,)):
        return _compare_numbers(replace(quantity, unit=""), number, question)
    return Comparison.UNDECIDED  # the bare number may be in any unit


def _is_scaled(first: Quantity, second: Quantity, factors: tuple[int, ...]) -> bool:
    smaller, larger = sorted((first.magnitude, second.magnitude), key=abs)
    return any(larger == smaller * factor for factor in factors)


def _is_rounded(rounded: Fraction, exact: Fraction) -> bool:
    """Return whether `rounded` is `exact` at fewer digits: 0.33 for 1/3, or 1,200,000 for 1,234,567."""
    if abs(rounded - exact) > abs(exact) * Fraction(ROUNDING_TOLERANCE):
        return False
    decimal_places = list(range(13))
    if abs(rounded) >= 10**4:  # smaller integers are often years or exact counts
        decimal_places += range(-12, -2)
    return any(round(exact, places) == rounded for places in decimal_places)
