"""Parse chat messages into turns, and select the exchange that becomes the chat's CQA row."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pandas as pd

from kshseek.data import cells
from kshseek.data.literals import parse_list, parse_literal

EARLIER_TURNS_WARNING = "earlier assistant turns that are only context, because a chat gives one row"
NON_TEXT_WARNING = "message parts that are not text, such as images, and are omitted"
UNANSWERED_WARNING = "chats whose last user turn has no text reply to train on"

_SPEAKER_BY_ROLE = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "model", "bot", "ai", "bard", "bing"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["function_call", "tool_call"], "tool_call"),
    **dict.fromkeys(["tool", "function", "observation", "ipython", "function_response", "tool_response"], "tool"),
}
_SPEAKERS = set(_SPEAKER_BY_ROLE.values())
_CONTENT_KEYS = ("content", "value", "parts", "text")
_LOSS_MASK_KEYS = ("weight", "train", "loss")


@dataclass(slots=True)
class Turn:
    """One turn of a chat."""

    speaker: str  # a value of _SPEAKER_BY_ROLE, or an unknown role as it is written
    text: str
    is_target: bool = False  # an assistant's text that is trained on
    media: tuple[Any, ...] = ()  # the parts that are not text


def is_chat(value: Any) -> bool:
    """Return whether `value` is a list of messages, or its literal."""
    value = parse_literal(value)
    if not isinstance(value, cells.SEQUENCE_TYPES) or len(value) == 0:
        return False
    return isinstance(value[0], dict) and ("role" in value[0] or "from" in value[0])


def contains_chat(column: pd.Series) -> bool:
    """Return whether any cell of `column` is a list of messages."""
    if column.dtype == "str":
        column = column[column.str.startswith("[")]
    return any(map(is_chat, column.tolist()))


def list_messages(value: Any, text_speaker: str | None) -> list[Any]:
    """Return the messages in a cell. If `text_speaker` is set, a cell that is no chat is one message of theirs."""
    if text_speaker and not is_chat(value):
        return [{"role": text_speaker, "content": value}]
    return parse_list(value)


def read_turns(messages: list[Any], warning_counts: Counter[str]) -> list[Turn]:
    """Return the turns in a list of messages or of (question, answer) pairs."""
    turns = []
    for message in messages:
        if isinstance(message, dict) and (role := message.get("role") or message.get("from")):
            speaker = _get_speaker(str(role))
            turns += _read_message(message, speaker, warning_counts)
        elif isinstance(message, cells.SEQUENCE_TYPES) and len(message) == 2:
            turns.append(Turn("user", cells.read_text(message[0])))
            turns.append(Turn("assistant", cells.read_text(message[1]), is_target=True))
        else:
            raise ValueError(f"expected messages with 'role' and 'content', or 'from' and 'value', got {message!r:.60}")
    return turns


@lru_cache
def _get_speaker(role: str) -> str:
    return _SPEAKER_BY_ROLE.get(role.strip().lower(), role)


def _read_message(message: dict[str, Any], speaker: str, warning_counts: Counter[str]) -> list[Turn]:
    if speaker == "tool_call":
        return [Turn(speaker, "")]
    text = message.get("content", message.get("value"))
    if len(message) == 2 and isinstance(text, str):  # fast path for a role and a string
        return [Turn(speaker, text, speaker == "assistant")]

    content = next((message[key] for key in _CONTENT_KEYS if message.get(key) is not None), "")
    parts = _group_parts(content)
    warning_counts[NON_TEXT_WARNING] += len(parts["media"])
    tool_calls = [*parts["tool_calls"], message.get("tool_calls"), message.get("function_call")]
    if not all(map(cells.is_blank, tool_calls)):
        speaker = "tool_call"  # its text, such as "Let me check", is not an answer
    is_masked = any(message.get(key) in (0, "0", "0.0") for key in _LOSS_MASK_KEYS)
    is_target = speaker == "assistant" and any(parts["texts"]) and not is_masked

    # Anthropic's format puts tool results in a user message, which is a user turn only if it also has text.
    turns = [Turn("tool", result) for result in parts["tool_results"]]
    if parts["texts"] or not turns:
        turns.append(Turn(speaker, "\n".join(parts["texts"]), is_target, tuple(parts["media"])))
    return turns


def _group_parts(content: Any) -> dict[str, list[Any]]:
    """Group the parts of a message's content into texts, tool results, tool calls and media."""
    groups: dict[str, list[Any]] = {"texts": [], "tool_results": [], "tool_calls": [], "media": []}
    for part in content if isinstance(content, cells.SEQUENCE_TYPES) else [content]:
        if not isinstance(part, dict):
            groups["texts"].append(cells.read_text(part))
        elif part.get("type") == "tool_result":
            result_parts = _group_parts(part.get("content"))
            groups["tool_results"] += result_parts["texts"] or [""]
            groups["media"] += result_parts["media"]
        elif part.get("type") == "tool_use":
            groups["tool_calls"].append(part)
        elif part.get("text") is not None:
            groups["texts"].append(cells.read_text(part["text"]))
        elif part is content and "type" not in part:  # a tool's result may be a plain object
            groups["texts"].append(json.dumps(part, ensure_ascii=False, default=str))
        else:
            groups["media"].append(part)
    return groups


def select_last_exchange(
    turns: list[Turn], warning_counts: Counter[str], allow_unanswered: bool
) -> tuple[str, str, str]:
    """Return (context, question, answer) for the last target turn.

    With `allow_unanswered`, the question is the last user turn even if it has no reply.
    """
    if not turns:
        return "", "", ""
    last_user_index = -1
    question_index = -1
    answer_index = -1
    for index, turn in enumerate(turns):
        if turn.speaker == "user":
            last_user_index = index
        elif turn.is_target and last_user_index >= 0:
            question_index = last_user_index
            answer_index = index

    # An unknown speaker in or after the selected exchange could be the assistant.
    has_unknown_speaker = not {turn.speaker for turn in turns[max(question_index, 0) :]} <= _SPEAKERS
    if last_user_index < 0 or has_unknown_speaker:
        raise ValueError(f"expected a 'user' turn and an 'assistant' turn, got {[turn.speaker for turn in turns]}")

    if answer_index < last_user_index:
        if not allow_unanswered and all(turn.speaker != "assistant" for turn in turns[last_user_index:]):
            warning_counts[UNANSWERED_WARNING] += 1
        if allow_unanswered or answer_index < 0:
            question_index = last_user_index
            answer_index = len(turns)

    context_turns = turns[:question_index]
    for turn in turns[question_index + 1 : answer_index]:
        if turn.is_target or turn.speaker != "assistant":
            context_turns.append(turn)
    for turn in context_turns:
        if turn.is_target:
            warning_counts[EARLIER_TURNS_WARNING] += 1
    answer = turns[answer_index].text if answer_index < len(turns) else ""
    return join_turns(context_turns), turns[question_index].text, answer


def join_turns(turns: list[Turn]) -> str:
    """Return the non-empty texts of `turns`, separated by line breaks."""
    return "\n".join([turn.text for turn in turns if turn.text])
