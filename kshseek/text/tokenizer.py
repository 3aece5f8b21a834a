"""Tokenization that keeps signs, symbols and negation, and gives each number one spelling.

It has two steps. `normalize_phrases` rewrites what spans whitespace ("two hundred"), so that `tokenize` can process
each whitespace-separated chunk on its own, and its results can be cached.
"""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc
import regex
from icu4py.breakers import WordBreaker

from kshseek.text.number_words import CARDINALS, SCALES, WORD_VALUES, convert_number_words, multiply_digits

LETTER_A = "ᴀ"  # replaces the A of "vitamin A", which would otherwise be dropped as an article
SCALE = f"(?:{'|'.join(SCALES)})"
CARDINAL = f"(?:{'|'.join(sorted(CARDINALS | SCALES, key=len, reverse=True))})"
NUMBER_WORD = f"(?:{CARDINAL}|first|second|third|[a-z]+th)"
MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
LETTERED_NOUN = "(?:vitamin|hepatitis|influenza|chlorophyll|type|group|class|grade|series|option)"

# Patterns and their replacements, applied in this order. Arrow also evaluates the patterns, so they use RE2 syntax.
PHRASE_RULES: dict[str, str | Callable[[regex.Match[str]], str]] = {
    # J. R. R. -> J.R.R.
    r"\b(?:[A-Z]\. )+[A-Z]\.": lambda match: match[0].replace(" ", ""),
    # a hundred -> one hundred
    rf"(?i:\ba ({SCALE})\b)": r"one \1",
    # one hundred and six -> 106
    rf"(?i:\b{CARDINAL}(?:[ -](?:and |point )?{NUMBER_WORD}\b)+)": lambda match: convert_number_words(match[0]),
    # minus twelve -> -12
    rf"(?i:\b(?:minus|negative) (\d|{CARDINAL}\b))": lambda match: "-" + convert_number_words(match[1]),
    # 1.5 million -> 1500000.0
    rf"(?i:(\d+(?:,\d+)*(?:\.\d+)?) ({SCALE})\b)": lambda match: multiply_digits(match[1], SCALES[match[2].lower()]),
    # July 4th -> July 4
    rf"({MONTH} \d\d?)(?:st|nd|rd|th)|(\d)(?:st|nd|rd|th)( (?:of )?{MONTH})": r"\1\2\3",
    # The letter A: after a noun such as "vitamin", where no noun follows it, and as a capital inside a sentence.
    rf"(?i:\b({LETTERED_NOUN}) a )": rf"\1 {LETTER_A} ",
    r"""(^|[ \n(\["'*])[aA]([\n,;:?!)\]"'*]|\.? *$|\.[ \n]| (?:and|or|is|in) )""": rf"\1{LETTER_A}\2",
    "([a-z] )A( [a-z])": rf"\1{LETTER_A}\2",
}
COMPILED_PHRASE_RULES = [(regex.compile(pattern, regex.ASCII), rule) for pattern, rule in PHRASE_RULES.items()]

REPLACEMENTS = {
    "’": "'",
    "ʼ": "'",
    "−": "-",
    "–": "-",
    "‐": "-",
    "⁄": "/",
    "<=": "≤",
    ">=": "≥",
    "!=": "≠",
    "cannot": "can not",
    "can't": "can not",
    "won't": "will not",
    "n't": " not",
}
SIGN_POSITION = r"(?<![[\w--\p{Han}--\p{Hiragana}]%°.)\]\-])"  # the hyphens of 10-20 and COVID-19 are not signs
DETACHED_SIGN = regex.compile(SIGN_POSITION + r"(-)(\p{Sc})|(?<![\w+])\+(?=\.?\d)", regex.V1)
UNSEGMENTED_SCRIPT = regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Katakana}ー]+")
ACCENT_OR_INITIAL_DOT = regex.compile(r"(?<=[a-z])\p{M}+|(?<=(?<![\w'])[a-z])\.(?=[a-z]\b)")  # José, U.S.
SUPERSCRIPT_AFTER_DIGIT = regex.compile(r"(?<=\d)[⁻⁰¹²³⁴-⁹]")
FRACTION_AFTER_DIGIT = regex.compile(r"(?<=\d)[¼-¾⅐-⅞]")
NUMBER = re.compile(r"-?(?:(?:\d{1,3}(?:,\d\d\d?)*,\d{3}|\d+)(?:\.\d+)?|\.\d+)(?:e[-+]?\d\d?)?")
TOKEN = regex.compile(
    rf"""ない | ません | [\p{{Han}}\p{{Hiragana}}]  # one token per character, except for Japanese negation
    | \d\d\d\d-\d\d-\d\d  # an ISO date, whose fields keep their order
    | (?:{SIGN_POSITION}-)? (?:\d+|(?<![\w.])\.\d+) (?:[.,:/]\d+)* (?:e[-+]?\d\d?\b|(?:st|nd|rd|th|s)\b|\+(?!\w))?"""
    r"""
    | (?<=\w)'s\b | ==+
    | \b(?:[a-z][a-z]?|[a-z]\w*\d)-(?![\w\-])  # a grade, blood group or ion with a minus sign
    | [\p{L}\p{N}] [[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}]]* (?:(?<=\d)\.\d+)* (?:\+\+|[+\#](?!\w))?  # a word
    | [[\p{Sm}\p{Sc}\p{So}%‰^]--[|~®©\ufffd\p{Emoji_Presentation}]]  # a symbol""",
    regex.V1 | regex.VERBOSE,
)


@lru_cache(2**16)
def normalize_phrases(text: str) -> str:
    """Apply `PHRASE_RULES` to `text`."""
    for pattern, replacement in COMPILED_PHRASE_RULES:
        text = pattern.sub(replacement, text)
    return text


def normalize_phrases_batch(texts: pa.Array) -> pa.Array:
    """Apply `PHRASE_RULES` to an array. Python rewrites only the texts in which Arrow finds a match."""
    matches_any_rule = pc.match_substring_regex(texts, "|".join(PHRASE_RULES))
    selected = texts.filter(matches_any_rule)
    for pattern, replacement in COMPILED_PHRASE_RULES:
        matches_rule = pc.match_substring_regex(selected, pattern.pattern)
        rewritten = [pattern.sub(replacement, text) for text in selected.filter(matches_rule).to_pylist()]
        selected = pc.replace_with_mask(selected, matches_rule, pa.array(rewritten, texts.type))
    return pc.replace_with_mask(texts, matches_any_rule, selected)


def tokenize(chunk: str) -> list[str]:
    """Return the lower-case tokens of `chunk`, a text without whitespace."""
    is_single_token = chunk.isascii() and (chunk.isalpha() or chunk.isdigit()) and chunk.lower() != "cannot"
    if is_single_token:
        return [_normalize_number(chunk.lower())]
    return [_normalize_number(token) for token in TOKEN.findall(_normalize_characters(chunk))]


def _normalize_characters(chunk: str) -> str:
    if not chunk.isascii():
        # These precede NFKD, which turns 10² into 102 and decomposes Thai into forms that ICU's dictionary lacks.
        chunk = SUPERSCRIPT_AFTER_DIGIT.sub(r"^\g<0>", chunk)
        chunk = FRACTION_AFTER_DIGIT.sub(r" \g<0>", chunk)
        chunk = UNSEGMENTED_SCRIPT.sub(_segment_words, chunk)
    chunk = unicodedata.normalize("NFKD", chunk).lower()
    chunk = ACCENT_OR_INITIAL_DOT.sub("", chunk)
    chunk = unicodedata.normalize("NFC", chunk)
    for original, replacement in REPLACEMENTS.items():
        chunk = chunk.replace(original, replacement)
    return DETACHED_SIGN.sub(r"\2\1", chunk)  # -$5 -> $-5, and +5 -> 5


def _segment_words(match: regex.Match[str]) -> str:
    words = WordBreaker(match[0], "und")
    return f" {' '.join(words)} "


def _normalize_number(token: str) -> str:
    """Return a number in its shortest decimal form, and any other token unchanged."""
    if token in WORD_VALUES:
        return convert_number_words(token)
    if not NUMBER.fullmatch(token):
        return token
    digits = f"{Decimal(token.replace(',', '')):zf}"
    if "." in digits:
        return digits.rstrip("0").rstrip(".")
    return digits
