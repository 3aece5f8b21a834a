"""Comparison of two answers term by term, where a term is a content lemma or a value (a date, time or quantity).

Answers with the same terms in the same order are equivalent. If only one has additional terms, they are equivalent
when those are words of the question. If both have, they contradict each other only when one short phrase or value
replaces another.
"""

from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import combinations_with_replacement

import regex

from kshseek.text.comparison_result import Comparison
from kshseek.text.lemmatizer import FUNCTION_WORDS, NEGATIONS, Lemmatizer
from kshseek.text.values import DIGIT, PLACEHOLDER, Value, compare_values, extract_values

MAX_SHORT_TERMS = 4  # longer answers can share no term and both be correct
MAX_SWAP_TOKENS = 16
MIN_SPELLING_SIMILARITY = 0.75

APPROXIMATIONS = {"about", "approximately", "approx", "roughly", "around", "nearly", "almost", "circa", "≈"}
BOUNDS = {"more", "less", "least", "most", "over", "under", "above", "below", "before", "after", "up", "within"}
BOUNDS |= set("<>≤≥≠")
CONJUNCTIONS = {"and", "or"}
# Function words that change the meaning when one replaces another of its set: "rose to 5" and "rose by 5".
CONTRASTING_WORDS = [CONJUNCTIONS, {"from", "to", "by", "for", "with"}]
OPPOSITE_PREFIXES = ("un", "in", "im", "il", "ir", "dis", "non", "anti")
OPPOSITES = [
    {"increase", "decrease"},
    {"rise", "fall"},
    {"more", "less"},
    {"before", "after"},
    {"north", "south"},
    {"east", "west"},
    {"<", ">"},
]

CLAUSE_BOUNDARY = regex.compile(r"(?i)[,;:.!?](?:\s|$)|[()\n—。，；]|\b(?:and|but|though|although|because|not only)\b")
NEGATED_VERB = regex.compile(r"(?i)\b(?:is|are|was|were|do|does|did|has|have|can|will) ?not\b|n['’]t\b|ない|ません")
# What the tokenizer drops although it changes a formula or a command: operators, brackets, flags and indentation.
OPERATOR = regex.compile(
    rf"""[.:{PLACEHOLDER}]*[*/|\[\]{{}}\\][.:]* | (?<={PLACEHOLDER})[!'"′] | '(?=\()
    | (?<!\S)--?\p{{L}}+ | (?<=\S)[ ]-[ ](?=\S) | \n[ \t]+""",
    regex.VERBOSE,
)
# A term with a digit or a symbol, a single letter or a Roman numeral distinguishes otherwise equal answers.
IDENTIFIER = regex.compile(r".*[\d\p{S}#-].*|[\p{Latin}\p{Greek}]|[ivx]+|dollar|euro|pound")
FILLER = regex.compile(r"\b[Oo]ne of\b|\bNo\.(?= ?\x00)")
SYMBOL = regex.compile(r"\p{L}{1,2}|\w*\p{L}\d\w*|\p{Lu}\p{Ll}\p{Lu}\w*")  # km, Au, H2O, NaCl
ACRONYM = regex.compile(r"(?:\p{Lu}\.?){2,5}")
# A term whose case or trailing zero matters: a symbol (CO, Co) or a named version (Python 3.10, Python 3.1).
LITERAL_TERM = regex.compile(r"\b\p{Lu}\p{L}\b|(?<=\p{Lu}\p{Ll}+ |version )\d+\.\d+$")
UNKNOWN_UNIT = regex.compile(rf"(?<={PLACEHOLDER} ?)\p{{L}}{{2,4}}\b")  # its case matters too: Mbps, MBps
COMPARATIVE = regex.compile(r"\b(?:\p{L}+(?:er|est)|worse|worst)\b")
PASSIVE_VOICE = regex.compile(r"\b(?:is|are|was|were|been) \w+ by\b")
LIST_SEPARATOR = regex.compile(r"[,;]|\b(?:and|or)\b")
ORDER_WORD = regex.compile(r"(?i)\b(?:order|sequence|respectively|sort|rank)")
VALUE_PREFIX = "value"


@dataclass(frozen=True)
class Phrase:
    """An answer in which each value is replaced by a name (value0, value1, ...) that equivalent values share."""

    text: str
    template: str  # the text with PLACEHOLDER for each value
    tokens: list[str]  # all lemmas, in order
    terms: list[str]  # the content lemmas and values, in order
    values: dict[str, Value]
    negated_terms: set[str]


def compare_phrases(first_text: str, second_text: str, question: str, lemmatizer: Lemmatizer) -> Comparison:
    """Compare two non-empty answers to `question` by their terms."""
    known_values: list[Value] = []
    first = _parse_phrase(first_text, known_values, question, lemmatizer)
    second = _parse_phrase(second_text, known_values, question, lemmatizer)
    question_terms = _get_question_terms(question, known_values, lemmatizer)

    shared = set(first.terms) & set(second.terms)
    first_only = set(first.terms) - shared
    second_only = set(second.terms) - shared
    if _is_negation_mismatch(first, second, shared):
        return Comparison.UNDECIDED if first_only and second_only else Comparison.CONTRADICTORY
    if first_only and second_only:
        return _compare_substitution(first, second, question_terms, question)

    result = _compare_order(first, second, shared, question_terms, question)
    if result is not Comparison.EQUIVALENT:
        return Comparison.UNDECIDED if first_only or second_only else result
    if _has_different_notation(first, second) or _has_different_degree(first, second, shared, lemmatizer):
        return Comparison.UNDECIDED
    longer, shorter = (first, second) if first_only else (second, first)
    if not _adds_only_question_terms(longer, shorter, question_terms):
        return Comparison.UNDECIDED
    return Comparison.EQUIVALENT


def _parse_phrase(text: str, known_values: list[Value], question: str, lemmatizer: Lemmatizer) -> Phrase:
    """Parse an answer, and append its new values to `known_values`, whose indexes name them."""
    template, values = extract_values(text)
    named_text = FILLER.sub(" ", template)
    named_values = {}
    for value in values:
        name = _find_value_name(value, known_values, question)
        if name is None:
            name = f"{VALUE_PREFIX}{len(known_values)}"
            known_values.append(value)
        named_values[name] = value
        named_text = named_text.replace(PLACEHOLDER, f" {name} ", 1)

    tokens = lemmatizer.lemmatize(named_text)
    terms = [token for token in tokens if token not in FUNCTION_WORDS and token not in NEGATIONS]
    if values:
        terms = [term for term in terms if term not in APPROXIMATIONS]
    negated_terms = _find_negated_terms(named_text, lemmatizer) if NEGATIONS.intersection(tokens) else set()
    return Phrase(text, template, tokens, terms or tokens, named_values, negated_terms)


def _find_value_name(value: Value, known_values: list[Value], question: str) -> str | None:
    for index, known_value in enumerate(known_values):
        if compare_values(value, known_value, question) is Comparison.EQUIVALENT:
            return f"{VALUE_PREFIX}{index}"
    return None


def _get_question_terms(question: str, known_values: list[Value], lemmatizer: Lemmatizer) -> set[str]:
    terms = set(lemmatizer.lemmatize(question))
    if known_values:
        for value in extract_values(question)[1]:
            terms.add(_find_value_name(value, known_values, question) or "")
    return terms


def _find_negated_terms(text: str, lemmatizer: Lemmatizer) -> set[str]:
    """Return the lemmas after a negation in their clause, and all lemmas of a clause whose verb is negated."""
    negated = set()
    affirmed = set()
    for clause in CLAUSE_BOUNDARY.split(text):
        lemmas = lemmatizer.lemmatize(clause)
        start = next((index for index, lemma in enumerate(lemmas) if lemma in NEGATIONS), len(lemmas))
        if NEGATED_VERB.search(clause):
            start = 0
        affirmed.update(lemmas[:start])
        negated.update(lemmas[start:])
    return negated - affirmed - NEGATIONS


def _is_negation_mismatch(first: Phrase, second: Phrase, shared: set[str]) -> bool:
    first_negated = first.negated_terms & shared
    second_negated = second.negated_terms & shared
    return bool(first_negated or second_negated) and first_negated.isdisjoint(second_negated)


def _compare_order(
    first: Phrase, second: Phrase, shared: set[str], question_terms: set[str], question: str
) -> Comparison:
    """Compare the order of the terms that both answers have."""
    first_order = _list_in_order(first, shared)
    second_order = _list_in_order(second, shared)
    if first_order == second_order:
        return Comparison.EQUIVALENT

    first_items = _split_list(first)
    second_items = _split_list(second)
    if len(first_items) > 1 or len(second_items) > 1:
        asks_for_order = ORDER_WORD.search(question)
        has_conjunction = CONJUNCTIONS.intersection(first.tokens + second.tokens)
        if sorted(first_items) == sorted(second_items) and has_conjunction and not asks_for_order:
            return Comparison.EQUIVALENT
        return Comparison.UNDECIDED
    if _is_swap(first, second):
        return Comparison.CONTRADICTORY

    # Two reorderings keep the meaning: "light speed" for "speed of light", and moving the words of the question.
    if ("of" in first.tokens) != ("of" in second.tokens) and not first.values:
        return Comparison.EQUIVALENT
    has_copula = "be" in first.tokens or "is" in first.tokens
    for group in (shared & question_terms, shared - question_terms):
        if not has_copula or _list_in_order(first, group) != _list_in_order(second, group):
            return Comparison.UNDECIDED
    return Comparison.EQUIVALENT


def _list_in_order(phrase: Phrase, selected: set[str]) -> list[str]:
    """Return the `selected` terms in order. A repeated word counts once, and a repeated value each time."""
    ordered = []
    for term in phrase.terms:
        if term in selected and (term in phrase.values or term not in ordered):
            ordered.append(term)
    return ordered


def _split_list(phrase: Phrase) -> list[list[str]]:
    """Return the words of each item of an enumeration. A tuple in brackets, such as (2, 5), is one item."""
    if phrase.template.startswith(("(", "[")):
        return [phrase.terms]
    items = []
    values = iter(term for term in phrase.terms if term in phrase.values)
    for item in LIST_SEPARATOR.split(phrase.template.lower()):
        words = regex.findall(rf"\w+|{PLACEHOLDER}", item)
        if words:
            items.append([next(values, "") if word == PLACEHOLDER else word for word in words])
    return items


def _is_swap(first: Phrase, second: Phrase) -> bool:
    """Return whether two parts exchange their roles: "Ana beat Bo" and "Bo beat Ana", or 3-1 and 1-3."""
    if first.template.replace(" ", "") == second.template.replace(" ", ""):
        return True  # only the values differ
    left, right = _strip_common_ends(first.tokens, second.tokens)
    if len(left) > MAX_SWAP_TOKENS:
        return False
    for start, end in combinations_with_replacement(range(1, len(left)), 2):
        middle = left[start:end]
        is_relation = bool(set(middle) - {"be", "is", "the", "a", "an"})
        if is_relation and left[end:] + middle + left[:start] == right:
            return True
    return False


def _strip_common_ends(first: list[str], second: list[str]) -> tuple[list[str], list[str]]:
    while first and second and first[0] == second[0]:
        first, second = first[1:], second[1:]
    while first and second and first[-1] == second[-1]:
        first, second = first[:-1], second[:-1]
    return first, second


def _has_different_notation(first: Phrase, second: Phrase) -> bool:
    """Return whether answers with matching terms differ in something that terms do not record."""
    if OPERATOR.findall(first.template) != OPERATOR.findall(second.template):
        return True
    first_words = set(first.tokens) - set(second.tokens)
    second_words = set(second.tokens) - set(first.tokens)
    if any(words & first_words and words & second_words for words in CONTRASTING_WORDS):
        return True
    is_first_passive = PASSIVE_VOICE.search(first.text) is not None
    is_second_passive = PASSIVE_VOICE.search(second.text) is not None
    if is_first_passive != is_second_passive and min(len(first.terms), len(second.terms)) > 2:
        return True
    spellings = set(LITERAL_TERM.findall(first.text)) ^ set(LITERAL_TERM.findall(second.text))
    spellings |= set(UNKNOWN_UNIT.findall(first.template)) ^ set(UNKNOWN_UNIT.findall(second.template))
    return len({spelling.lower().rstrip("0") for spelling in spellings}) < len(spellings)


def _has_different_degree(first: Phrase, second: Phrase, shared: set[str], lemmatizer: Lemmatizer) -> bool:
    """Return whether a shared lemma comes from a comparative or superlative that only one answer has: better, best."""
    words = set(COMPARATIVE.findall(first.text.lower())) ^ set(COMPARATIVE.findall(second.text.lower()))
    return any(lemmatizer.lemmatize_token(word) in shared - {word} for word in words)


def _adds_only_question_terms(longer: Phrase, shorter: Phrase, question_terms: set[str]) -> bool:
    """Return whether the terms that only `longer` has, if any, repeat the question, as a sentence answer does."""
    shared = set(shorter.terms)
    additions = set(longer.terms) - shared
    if not additions:
        return True
    adds_list_item = "or" in longer.tokens or ("and" in longer.tokens and "and" not in shorter.tokens)
    return additions <= question_terms and not shared <= question_terms and not adds_list_item


def _compare_substitution(first: Phrase, second: Phrase, question_terms: set[str], question: str) -> Comparison:
    """Compare two answers of which each has terms that the other lacks."""
    first_terms = [term for term in first.terms if term not in question_terms or term in first.values]
    second_terms = [term for term in second.terms if term not in question_terms or term in second.values]
    if set(first_terms) <= set(second_terms) or set(second_terms) <= set(first_terms):  # options of the question
        first_terms = first.terms
        second_terms = second.terms
    first_only = [term for term in first_terms if term not in second_terms]
    second_only = [term for term in second_terms if term not in first_terms]

    if first.values.keys() != second.values.keys():
        return _compare_replaced_values(first, second, first_only, second_only, question)

    first_part, second_part = _strip_common_ends(first_terms, second_terms)
    if len(first_part) == len(second_part) == 1 and _are_opposites(first_part[0], second_part[0]):
        return Comparison.CONTRADICTORY
    is_one_replacement = set(first_part).isdisjoint(second_part)
    is_short = max(len(first_terms), len(second_terms)) <= MAX_SHORT_TERMS
    is_negated = first.negated_terms or second.negated_terms  # "not red" allows "blue"
    if first.values:  # equal values, whose other words may be synonyms: 5 business days, 5 working days
        return Comparison.UNDECIDED
    if not is_one_replacement or not is_short or is_negated or _may_be_aliases(first, second, first_only, second_only):
        return Comparison.UNDECIDED
    return Comparison.CONTRADICTORY


def _compare_replaced_values(
    first: Phrase, second: Phrase, first_only: list[str], second_only: list[str], question: str
) -> Comparison:
    first_values = [first.values[term] for term in first_only if term in first.values]
    second_values = [second.values[term] for term in second_only if term in second.values]
    first_words = {term for term in first_only if term not in first.values}
    second_words = {term for term in second_only if term not in second.values}

    is_aligned = len(first_values) == len(second_values) and not (first_words and second_words)
    is_inexact = (first_words | second_words) & BOUNDS or APPROXIMATIONS & (set(first.tokens) ^ set(second.tokens))
    is_formula = OPERATOR.findall(first.template) != OPERATOR.findall(second.template)
    if not is_aligned or is_inexact or is_formula or first.negated_terms != second.negated_terms:
        return Comparison.UNDECIDED
    for first_value, second_value in zip(first_values, second_values, strict=True):
        if compare_values(first_value, second_value, question) is Comparison.CONTRADICTORY:
            return Comparison.CONTRADICTORY
    return Comparison.UNDECIDED


def _are_opposites(first: str, second: str) -> bool:
    shorter, longer = sorted((first, second), key=len)
    return {first, second} in OPPOSITES or any(longer == prefix + shorter for prefix in OPPOSITE_PREFIXES)


def _may_be_aliases(first: Phrase, second: Phrase, first_only: list[str], second_only: list[str]) -> bool:
    """Return whether two different phrases may be spellings, abbreviations or translations of one name."""
    if _classify_characters(first_only) != _classify_characters(second_only):  # Oslo, Осло; VIII, 8th
        return True
    if "".join(first.tokens).lower() == "".join(second.tokens).lower():  # e-mail, email
        return True
    if NEGATIONS.issuperset(first_only + second_only):  # none, nothing
        return True
    if _may_abbreviate(first.text, second.text) or _may_abbreviate(second.text, first.text):
        return True
    has_same_surname = first.terms[-1] == second.terms[-1] and not IDENTIFIER.fullmatch(first.terms[-1])
    if has_same_surname and first.text.istitle() and second.text.istitle():  # President Lincoln, Abraham Lincoln
        return True
    return any(_are_similar_words(left, right) for left in first_only for right in second_only)


def _classify_characters(terms: list[str]) -> tuple[bool, bool]:
    """Return whether the terms are ASCII, and whether they contain a digit."""
    text = "".join(terms)
    return text.isascii(), DIGIT.search(text) is not None


def _may_abbreviate(short: str, long: str) -> bool:
    if SYMBOL.fullmatch(long.rstrip("+#-")) or ACRONYM.fullmatch(long):
        return False
    short = short.removeprefix("the ").removeprefix("The ")
    if ACRONYM.fullmatch(short):
        return not long.islower() or long.startswith(short[0].lower())
    initials = "".join(word[0] for word in long.lower().split() if word not in FUNCTION_WORDS)
    return bool(SYMBOL.fullmatch(short)) or (len(initials) > 1 and short.lower() in (initials, initials + "s"))


def _are_similar_words(first: str, second: str) -> bool:
    """Return whether one word is a compound, an abbreviation or another spelling of the other."""
    shorter, longer = sorted((first, second), key=lambda word: (len(word), word))
    if len(shorter) < 2 or not (shorter + longer).isalpha():
        return False
    is_compound = longer.endswith(shorter) and len(longer) - len(shorter) > 3  # but "female" is not "male"
    if is_compound or longer.startswith(shorter):
        return True
    if shorter[0] != longer[0]:
        return False
    if len(shorter) == 2:
        return longer.endswith(shorter[1]) and len(longer) > 3  # Mt, Dr
    return SequenceMatcher(None, shorter, longer).ratio() >= MIN_SPELLING_SIMILARITY
