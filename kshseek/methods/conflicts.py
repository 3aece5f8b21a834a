"""The conflict pruner: it removes rows that ask another source's question and contradict its answer.

Rows are grouped by their normalized question, so text that many rows share, such as an instruction, never makes two
questions match. See docs/answers.md.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import pandas as pd

from kshseek.data.conversations import get_conversations, get_metadata_columns
from kshseek.data.layouts import normalize_name
from kshseek.data.sources import get_choices, get_gold_answers
from kshseek.methods.examples import IDENTIFIER_NAMES
from kshseek.methods.mix import Frames
from kshseek.methods.removals import REMOVAL_DTYPES, Removal
from kshseek.text.answers import Comparison, compare_answers
from kshseek.text.lemmatizer import load_lemmatizer
from kshseek.text.markup import extract_bare_answer
from kshseek.text.questions import is_factual_question, is_same_question, normalize_question
from kshseek.text.similarities import compute_jaccard

MAX_VOTED_ANSWERS = 10  # only a question's most frequent answers can win its vote

# Besides `IDENTIFIER_NAMES`, the only columns in which conflicting rows may differ. product_id is not one of them.
IGNORED_COLUMN = re.compile(r"(?:line|record|example|sample|question|qa)_?id|distractors?_?\d*")


@dataclass(frozen=True, eq=False)
class Row:
    """The parts of a training row that decide whether it conflicts with another."""

    source: str
    position: int
    context: str
    question: str
    answers: tuple[str, ...]  # the trained answer, then the other accepted ones
    choices: tuple[str, ...]
    scope: Hashable  # what else two rows must share: context, choices, media, tool results and other user turns
    metadata: dict[str, str]  # the other columns, which must be equal where both rows have them


def prune_conflicts(sources: Frames, protect: str | None, *, lemmatizer: str = "simplemma") -> pd.DataFrame:
    """Select the rows that ask another source's question, with the same choices, and contradict its answer.

    The two rows must have equal contexts, and equal values in the columns that both have, except identifiers and
    distractors. A row whose own passage contains its answer is never selected.

    Parameters
    ----------
    sources : mapping of str to DataFrame
        CQA frames, indexed from 0.
    protect : str or None
        The source whose answers are taken as correct. With None, each question keeps the answer of the most rows.
    lemmatizer : str
        "simplemma" or "wordnet".

    Returns
    -------
    DataFrame
        The fields of `Removal`, `shared_words` and `why`. The partner is a kept row that the removed row contradicts,
        and `score` is the Jaccard similarity of their questions.
    """
    groups = defaultdict(list)
    for name, frame in sources.items():
        for row in _read_rows(name, frame):
            if row.answers[0].strip() and (row.choices or is_factual_question(row.question)):
                groups[normalize_question(row.question.lower(), lemmatizer), row.scope].append(row)

    partners: dict[Row, Row] = {}
    for group in groups.values():
        if len({row.source for row in group}) > 1:
            partners |= _find_conflicts(group, protect, lemmatizer)
    return _build_frame(partners, lemmatizer)


def _read_metadata(frame: pd.DataFrame) -> list[dict[str, str]]:
    """Return each row's metadata by column name. A dated row never matches an undated one, so all have a `date`."""
    records = [{"date": ""} for _ in range(len(frame))]
    for label in get_metadata_columns(frame):
        name = normalize_name(label)
        if name in IDENTIFIER_NAMES or IGNORED_COLUMN.fullmatch(name):
            continue
        for record, value in zip(records, frame[label].astype(object).fillna(""), strict=True):
            record[name.replace("_", "")] = str(value)  # productId is product_id
    return records


def _read_rows(source: str, frame: pd.DataFrame) -> Iterator[Row]:
    metadata = _read_metadata(frame)
    contexts = frame["context"].tolist()
    questions = frame["question"].tolist()
    answers = get_gold_answers(frame)
    choices = get_choices(frame)

    for position, conversation in enumerate(get_conversations(frame)):
        exchanges = conversation.exchanges
        context = " ".join(contexts[position].split())
        scope = (
            context,
            frozenset(choice.casefold() for choice in choices[position]),
            tuple(exchange.media + exchange.tool_results for exchange in exchanges),
            tuple(exchange.question for exchange in exchanges if exchange.question != questions[position]),
        )
        yield Row(
            source=source,
            position=position,
            context=context,
            question=questions[position],
            answers=tuple(answers[position]),
            choices=choices[position],
            scope=scope,
            metadata=metadata[position],
        )


def _find_conflicts(group: list[Row], protect: str | None, lemmatizer: str) -> dict[Row, Row]:
    """Map each row to remove to its partner, among rows with equal normalized questions and scopes."""
    partners: dict[Row, Row] = {}
    retained_partners: set[Row] = set()
    # Comparability is not transitive, so one vote's partner could lose another vote.
    for candidates, comparable_rows in _find_comparable_rows(group):
        new_partners = _find_contradicting_rows(
            [row for row in candidates if row not in retained_partners],
            [row for row in comparable_rows if row not in partners],
            protect,
            lemmatizer,
        )
        partners |= new_partners
        retained_partners.update(new_partners.values())
    return partners


def _find_comparable_rows(group: list[Row]) -> Iterator[tuple[list[Row], list[Row]]]:
    """Yield each set of rows with equal question and metadata, and the rows of `group` that are comparable with it."""
    for columns in dict.fromkeys(tuple(row.metadata) for row in group):
        variants = defaultdict(list)
        index = defaultdict(list)  # by the items that a row has in `columns`
        for row in group:
            items = tuple((name, row.metadata[name]) for name in columns if name in row.metadata)
            index[items].append(row)
            if tuple(row.metadata) == columns:
                variants[row.question, items].append(row)

        shared_columns = dict.fromkeys(tuple(name for name, _ in items) for items in index)
        for (question, _), candidates in variants.items():
            metadata = candidates[0].metadata
            keys = [tuple((name, metadata[name]) for name in names) for names in shared_columns]
            rows = [row for key in keys for row in index.get(key, ())]
            yield candidates, [row for row in rows if is_same_question(question, row.question)]


def _find_contradicting_rows(
    candidates: list[Row], comparable_rows: list[Row], protect: str | None, lemmatizer: str
) -> dict[Row, Row]:
    """Map the `candidates` that contradict the protected rows, or else the majority, to their partners."""
    if not candidates or len({row.source for row in comparable_rows}) == 1:
        return {}
    if protect is None:
        references = _select_majority(comparable_rows, lemmatizer)
    else:
        references = [row for row in comparable_rows if row.source == protect]
    references = _drop_repeated_answers(references)

    partners = {}
    for row in candidates:
        if row.source == protect:
            continue
        partner = _find_partner(row, references, lemmatizer)
        if partner and not _is_supported(row, lemmatizer):
            partners[row] = partner
    return partners


def _select_majority(rows: list[Row], lemmatizer: str) -> list[Row]:
    """Return the rows with the most common answer. A tie goes to a row that its passage supports, then to the first."""
    counts = Counter(row.answers[0] for row in rows)
    examples: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: not _is_supported(row, lemmatizer)):
        examples.setdefault(row.answers[0], row)
    contenders = sorted(examples.values(), key=lambda row: -counts[row.answers[0]])[:MAX_VOTED_ANSWERS]

    best_answers: set[str] = set()
    for contender in contenders:
        answers = {
            answer
            for answer in counts
            if _compare_with_row(answer, contender.answers[0], contender, lemmatizer) is Comparison.EQUIVALENT
        }
        if sum(counts[answer] for answer in answers) > sum(counts[answer] for answer in best_answers):
            best_answers = answers
    return [row for row in rows if row.answers[0] in best_answers]


def _drop_repeated_answers(rows: list[Row]) -> list[Row]:
    first_rows: dict[Hashable, Row] = {}
    for row in rows:
        first_rows.setdefault((row.source, row.answers), row)
    return list(first_rows.values())


def _find_partner(row: Row, references: list[Row], lemmatizer: str) -> Row | None:
    """Return a reference from another source if every answer of `row` contradicts every answer of `references`."""
    for reference in references:
        for reference_answer in reference.answers:
            for answer in row.answers:
                if _compare_with_row(answer, reference_answer, reference, lemmatizer) is not Comparison.CONTRADICTORY:
                    return None
    return next((reference for reference in references if reference.source != row.source), None)


def _compare_with_row(answer: str, other_answer: str, row: Row, lemmatizer: str) -> Comparison:
    return compare_answers(answer, other_answer, question=row.question, choices=row.choices, lemmatizer=lemmatizer)


def _is_supported(row: Row, lemmatizer: str) -> bool:
    """Return whether the row's context contains more than half of the words that its answer adds to its question."""
    if not row.context:
        return False
    text_lemmatizer = load_lemmatizer(lemmatizer)
    answer_lemmas = text_lemmatizer.get_content_lemmas(extract_bare_answer(row.answers[0]))
    new_lemmas = answer_lemmas - set(text_lemmatizer.lemmatize(row.question)) or answer_lemmas
    supported_lemmas = new_lemmas.intersection(text_lemmatizer.lemmatize(row.context))
    return 2 * len(supported_lemmas) > len(new_lemmas)


def _build_frame(partners: dict[Row, Row], lemmatizer: str) -> pd.DataFrame:
    text_lemmatizer = load_lemmatizer(lemmatizer)
    removals = []
    shared_words = []
    for row, partner in partners.items():
        lemmas = text_lemmatizer.get_content_lemmas(row.question)
        partner_lemmas = text_lemmatizer.get_content_lemmas(partner.question)
        score = compute_jaccard(lemmas, partner_lemmas)
        removals.append(
            Removal(row.source, row.position, score, partner.source, partner.position, "conflict", "jaccard")
        )
        shared_words.append(sorted(lemmas & partner_lemmas))
    frame = pd.DataFrame(removals, columns=list(REMOVAL_DTYPES)).astype(REMOVAL_DTYPES)
    return frame.assign(shared_words=pd.Series(shared_words, dtype=object), why="conflict")
