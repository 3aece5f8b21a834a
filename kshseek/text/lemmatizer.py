"""Lemmatization and the list of function words (Appendix B.1)."""

from collections.abc import Callable
from functools import cache

from kshseek.config import format_unknown_name
from kshseek.errors import KshseekError
from kshseek.text.tokenizer import LETTER_A, normalize_phrases, tokenize

# Deliberately short: the common stop word lists contain real answers, such as "four", "fire" and "no".
FUNCTION_WORDS = frozenset(
    """a an the of in on at to for from by with as into and or but if than that this these those it its they them
    their he him his she her we our you your be is are was were been being do does did have has had what which who
    whom whose when where why how there 's""".split()  # noqa: SIM905
)
NEGATIONS = {"not", "no", "never", "without", "non", "none", "neither", "nor", "nothing", "nobody", "nowhere"}
NEGATIONS |= {"不", "没", "沒", "无", "無", "非", "ない", "ません", "ไม่", "ไม่มี", "ไม่ใช่", "ບໍ່", "មិន"}

FIXED_LEMMAS = {
    "$": "dollar",
    "€": "euro",
    "£": "pound",
    "%": "percent",
    "°": "degree",
    LETTER_A: "A",
    "seconds": "2nd",  # the token of "second", in which the unit of time cannot be distinguished from the ordinal
}

# Plurals that simplemma or WordNet misses, or reads as verbs: whole words, then suffixes.
IRREGULAR_PLURALS = {
    "leaves": "leaf",
    "lives": "life",
    "men": "man",
    "people": "person",
    "data": "datum",
    "axes": "axis",
    "testes": "testis",
    "lenses": "lens",
    "masses": "mass",
}
IRREGULAR_PLURAL_SUFFIXES = {
    "loaves": "loaf",
    "sheaves": "sheaf",
    "thieves": "thief",
    "wives": "wife",
    "knives": "knife",
    "calves": "calf",
    "halves": "half",
    "elves": "elf",
    "teeth": "tooth",
    "fungi": "fungus",
    "bacteria": "bacterium",
    "phyla": "phylum",
    "angia": "angium",
    "togonia": "togonium",
    "mecia": "mecium",
    "ae": "a",
    "gnoses": "gnosis",
    "phoses": "phosis",
    "throses": "throsis",
}
PLURAL_SUFFIXES = tuple(IRREGULAR_PLURAL_SUFFIXES)


class Lemmatizer(dict[str, list[str]]):
    """Converts text to lemmas.

    It is also its own cache: `lemmatizer[chunk]` returns the lemmas of one whitespace-free chunk of text that has been
    through `normalize_phrases`, and computes them on first use.

    Parameters
    ----------
    backend : callable
        Returns the lemma of one lower-case word.
    """

    def __init__(self, backend: Callable[[str], str]) -> None:
        self._backend = cache(backend)

    def __missing__(self, chunk: str) -> list[str]:
        lemmas = [self.lemmatize_token(token) for token in tokenize(chunk)]
        self[chunk] = lemmas
        return lemmas

    def lemmatize_token(self, token: str) -> str:
        """Return the lemma of one token. The backend only receives words of three or more letters."""
        if token in FIXED_LEMMAS:
            return FIXED_LEMMAS[token]
        if len(token) < 3 or not token.isalpha():
            return token
        lemma = self._backend(_singularize_irregular(token))
        return _singularize_irregular(lemma.lower())

    def lemmatize(self, text: str) -> list[str]:
        """Return the lemmas of `text` in order. A text of punctuation alone, such as "*", is its own lemma."""
        lemmas = [lemma for chunk in normalize_phrases(text).split() for lemma in self[chunk]]
        return lemmas or text.split()

    def get_content_lemmas(self, text: str) -> set[str]:
        """Return the set of lemmas without `FUNCTION_WORDS`, unless `text` has no other words."""
        lemmas = set(self.lemmatize(text))
        return lemmas - FUNCTION_WORDS or lemmas


@cache
def load_lemmatizer(lemmatizer: str = "simplemma") -> Lemmatizer:
    """Return the shared `Lemmatizer` of a backend.

    Parameters
    ----------
    lemmatizer : str
        "simplemma", which needs no download, or "wordnet", the paper's, which needs NLTK's WordNet data.
    """
    if lemmatizer == "simplemma":
        return Lemmatizer(_load_simplemma_backend())
    if lemmatizer == "wordnet":
        return Lemmatizer(_load_wordnet_backend())
    raise KshseekError(format_unknown_name(str(lemmatizer), ["simplemma", "wordnet"], "lemmatizer"))


def _load_simplemma_backend() -> Callable[[str], str]:
    import simplemma

    return lambda word: simplemma.lemmatize(word, lang="en")


def _load_wordnet_backend() -> Callable[[str], str]:
    from nltk.stem import WordNetLemmatizer

    wordnet = WordNetLemmatizer()
    try:
        wordnet.lemmatize("tests")
    except LookupError:
        raise KshseekError(
            "NLTK's WordNet is missing. Run `python -m nltk.downloader wordnet`, set NLTK_DATA to a directory "
            "that contains it, or set lemmatizer to simplemma."
        ) from None

    def lemmatize_word(word: str) -> str:
        if word in FUNCTION_WORDS:  # NLTK reads "was" and "does" as plural nouns
            return word
        for part_of_speech in ("n", "v", "a"):
            lemma = wordnet.lemmatize(word, part_of_speech)
            if lemma != word:
                return lemma
        return word

    return lemmatize_word


def _singularize_irregular(word: str) -> str:
    if word.endswith(PLURAL_SUFFIXES):
        suffix = next(suffix for suffix in PLURAL_SUFFIXES if word.endswith(suffix))
        return word.removesuffix(suffix) + IRREGULAR_PLURAL_SUFFIXES[suffix]
    return IRREGULAR_PLURALS.get(word, word)
