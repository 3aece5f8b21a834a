"""Removal of what surrounds an answer: reasoning, final-answer markers, Markdown, LaTeX and choice labels."""

import re
import unicodedata
from functools import lru_cache

import regex

from kshseek.text.reasoning import extract_final_answer

MAX_SCANNED_LENGTH = 2000  # a final-answer marker is sought in this many final characters
CHOICE_LABELS = "ABCDEFGHIJ"

PLAIN_WORDS = re.compile(r"[a-zA-Z]++(?: [a-zA-Z]++)*+")
BOXED = regex.compile(r"\\(?:boxed|fbox)(\{((?:[^{}]++|(?1))*+)\})")
FINAL_ANSWER_MARKER = re.compile(
    r"(?:####|\b(?:the (?:final |correct )?answer is:?|(?:final answer|^answer):)\**)[ \t]*([^\n]+)\Z",
    re.IGNORECASE | re.MULTILINE,
)
WRAPPER = re.compile(r"\*\*([^*]+)\*\*|`([^`]+)`|\${1,2}([^$]+)\${1,2}|\\[(\[](.+)\\[)\]]|[\"“]([^\"“”]+)[\"”]")
SUPERSCRIPTS = re.compile("[⁻⁰¹²³⁴-⁹]+")
VULGAR_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
NOTATION_RULES = [
    (re.compile(r"(?<!\w)\*\*(\w[^*]*)\*\*(?!\w)"), r"\1"),
    (re.compile(r"\\(?:text|textbf|mathrm|mathbf|mbox)\{([^{}]*)\}"), r" \1"),
    (re.compile(r"\\(?:left|right)\b|\\!"), ""),
    (re.compile(r"\\[,; ]"), " "),
    (re.compile(r"\\([%$])|\{(,)\}"), r"\1\2"),
    (re.compile(r"\^\{?\\circ\}?"), "°"),
    (re.compile(r"\\[dt]frac"), r"\\frac"),
    (re.compile(r"\\frac(\d)(\d)"), r"\\frac{\1}{\2}"),
    (re.compile(r"^(-?)\\frac\{(\d+)\}\{(\d+)\}(?=$| [^\W\d])"), r"\1\2/\3"),
    (re.compile(r"^(-?\d+) ?\\frac\{(\d+)\}\{(\d+)\}(?=$| [^\W\d])"), r"\1 \2/\3"),
    (re.compile(r" ?\\times ?(?=10\^)"), "×"),
    (re.compile(r"(?<=\S)[ \t]+"), " "),
]
SIGNS = str.maketrans("−–⁄", "--/")

LABELLED_ANSWER = re.compile(r"(?i:option |choice )?[(\[]?([A-Ja-j])(?:[)\]]?|[)\]:.] +(.+))")
INLINE_CHOICE = re.compile(r"(?<!\S)\(?([A-J])[).:] ")


@lru_cache(2**16)
def extract_bare_answer(text: str) -> str:
    """Return the final answer in `text`, in plain notation and without a final period."""
    if PLAIN_WORDS.fullmatch(text) and "answer" not in text.lower():
        return text
    text = extract_final_answer(text)
    ending = text[-MAX_SCANNED_LENGTH:]
    boxes = [match[1] for match in BOXED.findall(ending)]
    marker = FINAL_ANSWER_MARKER.search(ending)
    if boxes:
        text = ", ".join(dict.fromkeys(boxes))
    elif marker:
        text = marker[1]
    if len(text) > MAX_SCANNED_LENGTH:
        return text

    text = _remove_final_period(text)
    wrapper = WRAPPER.fullmatch(text)
    if wrapper:
        text = _remove_final_period(wrapper[wrapper.lastindex or 0])
    if not text.isascii():
        # NFKC alone would turn 10² into 102, and 1½ into 11/2.
        text = VULGAR_FRACTION.sub(" ", SUPERSCRIPTS.sub(r"^\g<0>", text))
        text = unicodedata.normalize("NFKC", text).translate(SIGNS)
    for pattern, replacement in NOTATION_RULES:
        text = pattern.sub(replacement, text)
    return text.strip()


def split_choice_label(answer: str, choices: tuple[str, ...]) -> tuple[str, str]:
    """Return the label and the text of a choice such as "B", "(B)" or "B) Paris". Either can be empty.

    With `choices`, a label alone is given its choice's text. An answer that is itself a choice, as the blood group "B"
    can be, has no label.
    """
    match = LABELLED_ANSWER.fullmatch(answer)
    if not match or answer in choices:
        return "", answer
    label = match[1].upper()
    text = match[2] or ""
    index = CHOICE_LABELS.index(label)
    if index < len(choices):
        if text in choices and text != choices[index]:  # the label and the text disagree
            return "", answer
        return label, text or choices[index]
    is_initial = bool(text) and answer[1] == "."  # "E. coli", "A. Lincoln"
    if is_initial or answer.islower():
        return "", answer
    return label, text


@lru_cache(2**12)
def find_inline_choices(question: str) -> tuple[str, ...]:
    """Return the choices of a question that lists them itself: "Which gas? A) argon B) neon"."""
    parts = INLINE_CHOICE.split(question)
    labels = "".join(parts[1::2])
    if len(labels) < 2 or not CHOICE_LABELS.startswith(labels):
        return ()
    return tuple(part.strip().partition("\n")[0].rstrip(",;") for part in parts[2::2])


def _remove_final_period(text: str) -> str:
    text = text.strip()
    return text.removesuffix(".") or text
