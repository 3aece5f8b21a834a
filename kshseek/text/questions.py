"""Whether two texts ask the same question, and whether a question can have several correct answers.

One word can change a question ("a spider's legs", "an ant's legs"), so no degree of word overlap proves that two
questions are the same. They are the same only if they are equal once the wording that carries no meaning is removed.
"""

import re
import unicodedata
from functools import lru_cache

import regex

from kshseek.text.lemmatizer import FUNCTION_WORDS, load_lemmatizer

QUESTION_WORDS = frozenset({"what", "which", "who", "whom", "whose", "when", "where", "why", "how"})
IGNORED_WORDS = frozenset(
    {"a", "an", "the", "is", "are", "please", "actually", "really", "usually", "typically", "generally"}
)
SYNONYMS = {"which": "what", "whom": "who", "were": "was", "does": "do", "termed": "called", "named": "called"}
PREAMBLE = re.compile(
    r"""(?:^|(?<=[.:!?\n]))\s*(?:
        (?:please,?\s)?(?:(?:can|could|would)\syou\s)?(?:please\s)?tell\sme
        | do\syou\sknow | i(?:'d\slike|\swould\slike|\swant|\sneed)\sto\sknow | i\swonder
        | (?:please\s)?answer\s(?:this|the)(?:\sfollowing)?(?:\squestion)?(?=[.:])
        | (?:(?:quick\s)?question|q)(?=:)
    )\b[,.:]?""",
    re.IGNORECASE | re.VERBOSE,
)
CONTRACTED_IS = re.compile(r"\b(what|who|where|when|how|why)'s\b", re.IGNORECASE)
KNOWN_AS = re.compile(r"\b(?:known|referred to) as\b")
SUPERSCRIPT_OR_FRACTION = re.compile("[⁰¹²³⁴-⁹⁻¼-¾⅐-⅞]+")
TOKEN = regex.compile(
    r"""(?<!\w)(?:"[^"\n]{1,200}"|'[^'\n]{1,200}'|`[^`\n]{1,200}`)(?!\w)  # quoted text
    | \n[ \t]+(?=\S)  # indentation
    | \.?\d+(?:[.,:]\d+)*!*
    | [\p{L}\p{M}]+
    | (?<!\p{L})-|-(?!\p{L}{2})  # a minus sign, but not a hyphen
    | !=
    | [.,;:!?]++(?=[^\s'"])  # punctuation inside code or a formula: x[1:], ../src
    | (?<=\w)['"]++(?!\p{L})  # a prime: f'(x), 5"
    | [^\s.,;:!?'"。、\-]""",
    regex.VERBOSE,
)
SENTENCE_START = re.compile(r"(?:^|[.:!?]\s|\n)\s*")
QUOTES = str.maketrans("‘’“”", "''\"\"")

SENTENCE_BOUNDARY = re.compile(r"(?<=[.?!:])\s+|\n")
OPEN_ENDED = re.compile(
    r"""\b(?:name|give|list|suggest|recommend|write|tell|pick|choose|generate|create|invent|provide|mention|say)
        \s(?:me\s|us\s)?(?:an?|one|any|some|something|another|two|three|a\sfew|\d+)\b
        (?!(?:[\s-]\w+,?){0,3}\s(?:answer|reply|response)\b)
    | \bwhat(?:'s|\sis|\sare)\s(?:an\sexample|one|some|another|a\sgood|a\ssynonym|your\sfavou?rite)\b
    | ^why\b
    | \b(?:(?:how|who)\sare\syou|do\syou\s(?:think|like|prefer|feel)|a\srandom)\b
    | ^how\s(?:do|can|should)\s(?:i|we)\b""",
    re.IGNORECASE | re.VERBOSE,
)
REQUEST_FOR_FACT = re.compile(
    rf"[?？]|__|\b(?:{'|'.join(sorted(QUESTION_WORDS))}|name the|calculate|compute|solve|simplify|convert)\b",
    re.IGNORECASE,
)


def is_same_question(first: str, second: str) -> bool:
    """Return whether two texts are one question.

    This is stricter than equal `normalize_question` keys: plurals matter, and so does the case of words inside a
    sentence (Polish, polish), unless one text is entirely in lower case.
    """
    if first.islower() or second.islower():
        first, second = first.lower(), second.lower()
    return first == second or _tokenize_question(first) == _tokenize_question(second)


def normalize_question(text: str, lemmatizer: str = "simplemma") -> tuple[str, ...]:
    """Return a key that is equal for light rewordings of one question.

    The key ignores sentence punctuation, most capitalization, plurals and preambles such as "Can you tell me". If the
    text has a question word, it also ignores articles and auxiliary verbs. It keeps every other word, word order,
    tense, numbers, symbols, indentation, quoted text and the case of short symbols (`CO`, `Co`). A capitalized word
    inside a sentence is part of a name, so it is neither lemmatized nor dropped ("Aliens", "The Invisible Man").

    Parameters
    ----------
    text : str
        The question, with any instruction around it.
    lemmatizer : str
        "simplemma" or "wordnet".

    Returns
    -------
    tuple of str
        The normalized tokens.
    """
    return tuple(_normalize_token(token, lemmatizer) for token in _tokenize_question(text))


def is_factual_question(text: str) -> bool:
    """Return whether `text` asks for one fact, unlike "Hello", "Roll a die." or "Name a fruit"."""
    return REQUEST_FOR_FACT.search(text) is not None and not is_open_ended(text)


@lru_cache(2**12)
def is_open_ended(question: str) -> bool:
    """Return whether `question` accepts several different answers, as "Name a fruit" does."""
    sentences = SENTENCE_BOUNDARY.split(question.strip())
    interrogatives = [sentence for sentence in sentences if sentence.endswith("?")]
    # If there is an interrogative sentence, the other sentences are instructions or background.
    return any(OPEN_ENDED.search(sentence) for sentence in interrogatives or sentences)


def _tokenize_question(text: str) -> list[str]:
    """Return the tokens that carry meaning. Only symbols and words inside a sentence keep their case."""
    if not text.isascii():
        text = SUPERSCRIPT_OR_FRACTION.sub(r"^\g<0>", text)  # NFKC alone would turn 10² into 102
        text = unicodedata.normalize("NFKC", text).translate(QUOTES)
    text = PREAMBLE.sub(" ", text.strip())
    text = CONTRACTED_IS.sub(r"\1 is", text)
    text = KNOWN_AS.sub("called", text)

    sentence_starts = {match.end() for match in SENTENCE_START.finditer(text)}
    tokens = []
    for match in TOKEN.finditer(text):
        token = match[0]
        word = token.lower()
        is_capitalized_word = token.isalpha() and token.istitle() and (len(word) > 2 or word in FUNCTION_WORDS)
        if word in QUESTION_WORDS or (is_capitalized_word and match.start() in sentence_starts):
            token = word
        tokens.append(SYNONYMS.get(token, token))
    return tokens if QUESTION_WORDS.isdisjoint(tokens) else _remove_grammatical_words(tokens)


@lru_cache(2**17)
def _normalize_token(token: str, lemmatizer: str) -> str:
    if token[0] in "\"'`" and len(token) > 2:
        return token[1:-1]
    word = token.lower()
    if word in FUNCTION_WORDS:
        return word
    if not token.isalpha() or len(token) <= 2:
        return token  # case distinguishes symbols: CO and Co, mW and MW
    if token == word and word.endswith("s"):  # only plurals and the third person: full lemmas would lose tense
        return load_lemmatizer(lemmatizer).lemmatize_token(word)
    return word


def _remove_grammatical_words(tokens: list[str]) -> list[str]:
    kept = []
    for token, next_token in zip(tokens, [*tokens[1:], ""], strict=True):
        is_letter = token == "a" and (not next_token.isalpha() or next_token in FUNCTION_WORDS)  # vitamin A, a + b
        if is_letter or token not in IGNORED_WORDS:
            kept.append(token)
    if "do" in kept[:-1]:
        kept.remove("do")  # the auxiliary only: "What does a frog do?" is not "What is a frog?"
    if kept[-1] == "what":
        kept.insert(0, kept.pop())  # "Frogs eat what?" is "What do frogs eat?"
    return kept
