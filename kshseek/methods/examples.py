"""The unit that the leak search and the audit compare: one user turn, with everything that determines its answer."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from kshseek.data import cells
from kshseek.data.conversations import Conversation, Exchange, get_conversations, get_metadata_columns
from kshseek.data.layouts import normalize_name
from kshseek.data.sources import get_choices, get_gold_answers
from kshseek.text.questions import normalize_question

# A row's own identifier or provenance. The last two are what pandas calls an index that was saved without a name.
IDENTIFIER_NAMES = frozenset({"id", "_id", "uuid", "guid", "row_id", "idx", "source", "", "unnamed:_0"})
MIN_SHARED_COUNT = 3  # text that this many different prompts contain is shared text, and no evidence
MIN_TURN_TOKENS = 3  # a shorter turn of a multi-turn chat, such as "Thanks!", has no meaning of its own
MAX_PARTNERS = 3

_SEGMENT_END = re.compile(r"(?<=[.?!:][ \t])|(?<=[\n。？！])")


@dataclass(slots=True, eq=False)
class Example:
    """One user turn of a row. All text is in NFC and has no outer whitespace."""

    index: int  # the position among all examples; a lower index has priority
    source: str | None  # None for a test question
    row: int
    text: str  # the whole user turn
    answers: tuple[str, ...]  # the reply, followed by the other accepted answers; empty if there is none
    system: str
    passage: str  # including tool results and, in a chat, the earlier turns
    choices: tuple[str, ...]
    media: tuple[str, ...]
    metadata: dict[str, str]  # the other non-blank columns, without identifiers
    is_last_turn: bool
    is_multi_turn: bool
    question: str = ""  # `text` without `instruction`
    instruction: str = ""  # the sentences and lines of `text` that many prompts share
    text_key: tuple[str, ...] = ()  # equal for light rewordings of `text`
    is_generic: bool = False  # the turn has no meaning without its passage, as "Classify this review" has none

    def get_prompt_key(self) -> Hashable:
        """Return a key that is equal for examples that ask the same question about the same input."""
        return self.text_key, self.passage, frozenset(self.choices), self.media


def build_examples(
    sources: Mapping[str, pd.DataFrame], questions: pd.DataFrame | None, lemmatizer: str
) -> tuple[list[Example], list[Example]]:
    """Return the examples of the CQA frames `sources`, in order, and those of the test frame `questions`."""
    frames: list[tuple[str | None, pd.DataFrame]] = list(sources.items())
    if questions is not None:
        frames.append((None, questions))
    examples: list[Example] = []
    for name, rows in frames:
        examples += _read_examples(name, rows, len(examples))

    parts_by_text = _split_instructions({example.text for example in examples})
    keys_by_text = {text: normalize_question(text, lemmatizer) for text in parts_by_text}
    passages = defaultdict(set)
    replies: dict[Hashable, set[str]] = defaultdict(set)
    for example in examples:
        example.question, example.instruction = parts_by_text[example.text]
        example.text_key = keys_by_text[example.text]
        passages[example.source, example.text_key].add(example.passage)
        replies[example.source, example.text_key].update(answer.casefold() for answer in example.answers[:1])
    for example in examples:
        is_short_turn = example.is_multi_turn and len(example.text_key) < MIN_TURN_TOKENS
        has_many_passages = len(passages[example.source, example.text_key]) >= MIN_SHARED_COUNT
        # A question that has one answer under every passage does not depend on them, unless it is small talk.
        is_self_contained = len(replies[example.source, example.text_key]) == 1 and not example.is_multi_turn
        example.is_generic = is_short_turn or (has_many_passages and not is_self_contained)

    training = [example for example in examples if example.source is not None]
    return training, examples[len(training) :]


def _read_examples(source: str | None, rows: pd.DataFrame, first_index: int) -> list[Example]:
    examples: list[Example] = []
    row_parts = zip(
        get_conversations(rows), get_gold_answers(rows), get_choices(rows), _read_metadata(rows), strict=True
    )
    for row, (conversation, gold_answers, choices, metadata) in enumerate(row_parts):
        for turn_index, exchange, passage, media in _iterate_turns(conversation):
            answers = gold_answers if exchange.answer == gold_answers[0] else [exchange.answer]
            example = Example(
                index=first_index + len(examples),
                source=source,
                row=row,
                text=normalize_text(exchange.question),
                answers=tuple(filter(None, map(normalize_text, answers))),
                system=normalize_text(conversation.system),
                passage=normalize_text(passage),
                choices=tuple(map(normalize_text, choices)),
                media=media,
                metadata=metadata,
                is_last_turn=turn_index == len(conversation.exchanges) - 1,
                is_multi_turn=len(conversation.exchanges) > 1,
            )
            examples.append(example)
    return examples


def _iterate_turns(conversation: Conversation) -> Iterator[tuple[int, Exchange, str, tuple[str, ...]]]:
    """Yield each user turn's index, its exchange, the text before its reply, and the media so far."""
    history = [conversation.passage]
    media: dict[str, None] = {}
    for turn_index, exchange in enumerate(conversation.exchanges):
        media |= dict.fromkeys(exchange.media)
        yield turn_index, exchange, "\n".join([*history, *exchange.tool_results]), tuple(media)
        history += [exchange.question, *exchange.tool_results, exchange.answer]


def _read_metadata(rows: pd.DataFrame) -> list[dict[str, str]]:
    metadata: list[dict[str, str]] = [{} for _ in range(len(rows))]
    for label in get_metadata_columns(rows):
        name = normalize_name(label)
        if name in IDENTIFIER_NAMES:
            continue
        for fields, value in zip(metadata, rows[label].tolist(), strict=True):
            if not cells.is_blank(value):
                fields[name] = normalize_text(str(value))
    return metadata


def _split_instructions(texts: set[str]) -> dict[str, tuple[str, str]]:
    """Map each text to its question and its instruction: its shared segments, except the rarest of all."""
    segments_by_text = {text: split_segments(text) for text in texts}
    counts: Counter[str] = Counter()
    for segments in segments_by_text.values():
        counts.update({segment.strip() for segment in segments})

    parts_by_text = {}
    for text, segments in segments_by_text.items():
        lowest_count = min((counts[segment.strip()] for segment in segments), default=0)
        threshold = max(MIN_SHARED_COUNT, lowest_count + 1)
        question = "".join(segment for segment in segments if counts[segment.strip()] < threshold)
        instruction = "".join(segment for segment in segments if counts[segment.strip()] >= threshold)
        parts_by_text[text] = (question.strip(), instruction.strip())
    return parts_by_text


def split_segments(text: str) -> list[str]:
    """Split `text` after each sentence, line and colon. The segments keep their whitespace; none is blank."""
    return [segment for segment in _SEGMENT_END.split(text) if segment.strip()]


def normalize_text(text: str) -> str:
    """Return `text` in NFC without outer whitespace, which is all that an exact comparison ignores."""
    return unicodedata.normalize("NFC", text).strip()


def group_examples[K](examples: Iterable[Example], get_key: Callable[[Example], K]) -> dict[K, list[Example]]:
    """Group `examples` by key, keeping their order."""
    groups: dict[K, list[Example]] = {}
    for example in examples:
        groups.setdefault(get_key(example), []).append(example)
    return groups


def pair_groups(first: Sequence[Example], second: Sequence[Example]) -> Iterator[tuple[Example, Example]]:
    """Pair each example with the first MAX_PARTNERS of the other group, so that the count is linear."""
    for position, example in enumerate(first):
        partners = second if position < MAX_PARTNERS else second[:MAX_PARTNERS]
        for partner in partners:
            yield example, partner
