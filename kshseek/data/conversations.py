"""A uniform view of the rows of a CQA frame: a system prompt, a passage, and every user turn with its reply."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import pandas as pd

from kshseek.data import cells, chats
from kshseek.data.choices import find_choice_columns
from kshseek.data.layouts import CHAT_NAMES, normalize_name
from kshseek.data.literals import parse_list
from kshseek.data.schema import IS_CHAT, STANDARD_COLUMNS, SYSTEM
from kshseek.files import hash_values

_MEDIA_NAME = re.compile(r"(image|img|picture|photo|audio|video)s?(_?(url|path|file|filename|name|id)s?)?")


class Exchange(NamedTuple):
    """One user turn and the reply to it."""

    question: str
    answer: str  # "" if the turn has no reply that is trained on
    media: tuple[str, ...] = ()  # hashes of the turn's non-text parts and of the row's media columns
    tool_results: tuple[str, ...] = ()


class Conversation(NamedTuple):
    """One row of a CQA frame. A row that is not a chat has one exchange."""

    system: str
    passage: str  # the context without the system prompt and the turns
    exchanges: tuple[Exchange, ...]


def get_conversations(rows: pd.DataFrame) -> list[Conversation]:
    """Return each row as a conversation.

    Parameters
    ----------
    rows : DataFrame
        A result of `read_cqa` or `as_cqa`, in any layout.

    Returns
    -------
    list of Conversation
        One for each row, in order.
    """
    row_parts = zip(
        rows["context"].tolist(),
        rows["question"].tolist(),
        rows["answer"].tolist(),
        _get_system_prompts(rows),
        _read_chat_turns(rows, {"history"}),
        _read_chat_turns(rows, CHAT_NAMES),
        _hash_media_columns(rows),
        strict=True,
    )
    conversations = []
    for context, question, answer, system, history_turns, chat_turns, media in row_parts:
        passage = _remove_first_lines(context, system)
        if not history_turns and not chat_turns:
            conversations.append(Conversation(system, passage, (Exchange(question, answer, media),)))
            continue
        for turn in history_turns + chat_turns:
            passage = _remove_first_lines(passage, turn.text)
        system_turns = [turn for turn in history_turns + chat_turns if turn.speaker == "system"]
        system = chats.join_turns([chats.Turn("system", system), *system_turns])
        chat_exchanges = _group_exchanges(chat_turns, media)
        _merge_row_exchange(chat_exchanges, Exchange(question, answer, media))
        conversations.append(Conversation(system, passage, (*_group_exchanges(history_turns, media), *chat_exchanges)))
    return conversations


def get_metadata_columns(rows: pd.DataFrame) -> list[Any]:
    """Return the labels of the extra columns that neither `get_conversations` nor `get_choices` covers.

    Parameters
    ----------
    rows : DataFrame
        A result of `read_cqa` or `as_cqa`.

    Returns
    -------
    list
        Labels such as "id", "date" or "distractor1", in the order of the frame.
    """
    covered_names = set(STANDARD_COLUMNS)
    if IS_CHAT in rows:
        covered_names |= CHAT_NAMES | {"history"}
    if SYSTEM in rows and _get_system_prompts(rows) == rows[SYSTEM].fillna("").tolist():
        covered_names.add(SYSTEM)
    choice_positions = set().union(*find_choice_columns(rows))
    labels = []
    for position, label in enumerate(rows.columns):
        name = normalize_name(label)
        if position not in choice_positions and name not in covered_names and not _MEDIA_NAME.fullmatch(name):
            labels.append(label)
    return labels


def _get_system_prompts(rows: pd.DataFrame) -> list[str]:
    """A value of the `system` column is a system prompt only if the context starts with it."""
    if SYSTEM not in rows:
        return [""] * len(rows)
    prompts = []
    for value, context in zip(rows[SYSTEM].tolist(), rows["context"].tolist(), strict=True):
        is_prompt = isinstance(value, str) and _remove_first_lines(context, value) != context
        prompts.append(value if is_prompt else "")
    return prompts


def _remove_first_lines(text: str, prefix: str) -> str:
    if not prefix:
        return text
    return "" if text == prefix else text.removeprefix(prefix + "\n")


def _read_chat_turns(rows: pd.DataFrame, column_names: set[str]) -> list[list[chats.Turn]]:
    """Return each row's turns from the columns with these names. A row that is not a chat has none."""
    turns: list[list[chats.Turn]] = [[]] * len(rows)
    labels = [label for label in rows.columns if normalize_name(label) in column_names and IS_CHAT in rows]
    ignored_warnings: Counter[str] = Counter()  # they were issued when the source was read
    for label in sorted(labels, key=lambda label: normalize_name(label) != "messages"):
        for position, (value, is_chat) in enumerate(zip(rows[label].tolist(), rows[IS_CHAT].tolist(), strict=True)):
            if is_chat and not turns[position]:
                with suppress(ValueError):  # an unrelated column with the same name
                    turns[position] = chats.read_turns(parse_list(value), ignored_warnings)
    return turns


def _group_exchanges(turns: list[chats.Turn], row_media: tuple[str, ...]) -> list[Exchange]:
    exchanges: list[Exchange] = []
    for turn in turns:
        if turn.speaker == "user":
            exchanges.append(Exchange(turn.text, "", (*map(_hash_media, turn.media), *row_media)))
        elif exchanges and turn.is_target:
            exchanges[-1] = exchanges[-1]._replace(answer=turn.text)
        elif exchanges and turn.speaker == "tool":
            exchanges[-1] = exchanges[-1]._replace(tool_results=(*exchanges[-1].tool_results, turn.text))
    return exchanges


def _merge_row_exchange(exchanges: list[Exchange], row_exchange: Exchange) -> None:
    """Make `exchanges` agree with the row, whose answer may be rejected or come from an answer column."""
    matches = [index for index, exchange in enumerate(exchanges) if exchange.question == row_exchange.question]
    if not matches:
        exchanges.append(row_exchange)
    elif all(exchanges[index].answer != row_exchange.answer for index in matches):
        exchanges[matches[-1]] = exchanges[matches[-1]]._replace(answer=row_exchange.answer)


def _hash_media_columns(rows: pd.DataFrame) -> list[tuple[str, ...]]:
    hashes: list[tuple[str, ...]] = [()] * len(rows)
    for label in rows.columns:
        if _MEDIA_NAME.fullmatch(normalize_name(label)):
            for position, value in enumerate(rows[label].tolist()):
                if not cells.is_blank(value):
                    hashes[position] += (_hash_media(value),)
    return hashes


def _hash_media(value: Any) -> str:
    if isinstance(value, dict):  # Arrow adds the keys of the other parts in a column, with the value None
        return hash_values({str(key): _hash_media(item) for key, item in value.items() if item is not None})
    if isinstance(value, cells.SEQUENCE_TYPES):
        return hash_values([_hash_media(item) for item in value])
    return hash_values(str(value))
