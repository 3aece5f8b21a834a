"""One adapter for each role. It reads the source's columns with that role and updates the CQA frame `rows`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from kshseek.data import cells, chats
from kshseek.data.choices import find_choice_columns, merge_choice_columns, resolve_choice_references
from kshseek.data.columns import SourceColumns
from kshseek.data.layouts import CHAT_NAMES, format_mapping, normalize_name
from kshseek.data.literals import parse_list, parse_literal
from kshseek.data.schema import ALSO_ACCEPTED, CQA, IS_CHAT, SYSTEM, get_gold_answers
from kshseek.errors import KshseekError

_TRUE_VALUES = ["true", "1", "1.0"]
_FALSE_VALUES = ["false", "0", "0.0"]


def adapt_question(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Read the question, which may be a prompt given as a list of messages."""
    if "messages" in source.roles:
        return
    column = source.get_column("question")
    if source.is_cqa or not chats.contains_chat(column):
        rows["question"] = source.convert_to_text(column)
    else:
        _adapt_chats(rows, source, column, text_speaker="user")


def adapt_messages(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Read a column of chats."""
    _adapt_chats(rows, source, source.get_column("messages"), text_speaker=None)


def _adapt_chats(rows: pd.DataFrame, source: SourceColumns, column: pd.Series, text_speaker: str | None) -> None:
    """Read each chat's last exchange. An answer column that holds messages is the chat's completion."""
    prompts = source.map_cells(column, lambda value: chats.list_messages(value, text_speaker))
    completions: list[Any] = [None] * len(rows)
    if "answer" in source.roles and chats.contains_chat(source.get_column("answer")):
        completions = source.map_cells(
            source.get_column("answer"), lambda value: chats.list_messages(value, "assistant")
        )
        source.roles["completion"] = source.roles.pop("answer")
    allow_unanswered = "answer" in source.roles or not source.require_answer

    def read_exchange(position: int) -> tuple[str, str, str]:
        turns = chats.read_turns(prompts[position], source.warning_counts)
        if completions[position] is not None:  # then only its turns are training targets
            turns = [replace(turn, is_target=False) for turn in turns]
            turns += chats.read_turns(completions[position], source.warning_counts)
        return chats.select_last_exchange(turns, source.warning_counts, allow_unanswered)

    positions = pd.Series(range(len(rows)), name=column.name)
    rows[CQA] = pd.DataFrame(source.map_cells(positions, read_exchange), columns=CQA, dtype="str")
    rows[IS_CHAT] = True
    if normalize_name(column.name) not in CHAT_NAMES:  # `get_conversations` finds the turns by the column's name
        pairs = zip(prompts, completions, strict=True)
        rows["messages"] = pd.Series([prompt + (completion or []) for prompt, completion in pairs], dtype=object)


def adapt_answer(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Read the answer, which may be a list of gold answers or an answer record."""
    column = source.parse_literals(source.get_column("answer"))
    if column.dtype == "str":
        rows["answer"] = column.fillna("")
    else:
        _set_gold_answers(rows, source.map_cells(column, cells.read_answers))


def adapt_aliases(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Append a column of aliases to the gold answers."""
    _append_gold_answers(rows, source, source.get_column("aliases"))


def adapt_also_accepted(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Read our own `also_accepted` column, which stays even if all of its lists are empty."""
    _append_gold_answers(rows, source, source.get_column(ALSO_ACCEPTED))
    if ALSO_ACCEPTED not in rows:
        rows[ALSO_ACCEPTED] = pd.Series([[] for _ in range(len(rows))], dtype=object)


def _append_gold_answers(rows: pd.DataFrame, source: SourceColumns, column: pd.Series) -> None:
    additions = source.map_cells(column, lambda value: cells.read_answers(parse_literal(value)))
    pairs = zip(get_gold_answers(rows), additions, strict=True)
    _set_gold_answers(rows, [answers + added for answers, added in pairs])


def _set_gold_answers(rows: pd.DataFrame, gold_answers: list[list[str]]) -> None:
    first_answers = []
    other_answers = []
    for answers in gold_answers:
        distinct_answers = list(dict.fromkeys(filter(None, answers))) or [""]
        first_answers.append(distinct_answers[0])
        other_answers.append(distinct_answers[1:])
    rows["answer"] = pd.Series(first_answers, dtype="str")
    if ALSO_ACCEPTED in rows or any(other_answers):
        rows[ALSO_ACCEPTED] = pd.Series(other_answers, dtype=object)


def adapt_choices(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Replace an answer that is the letter, label or index of a choice with that choice's text."""
    choice_columns = source.table.frame.iloc[:, source.roles["choices"]]
    choice_cells = merge_choice_columns(choice_columns)
    prefer_text = source.is_cqa and source.get_column("answer").dtype == "str"
    try:
        gold_answers = resolve_choice_references(get_gold_answers(rows), choice_cells, prefer_text=prefer_text)
    except ValueError as error:
        answer_label = source.get_label("answer") if "answer" in source.roles else "answer"
        raise KshseekError(
            f"{source.table.name}, columns {answer_label!r} and {', '.join(map(repr, choice_columns.columns))}: "
            f"{error}. Write the answers as letters or as text, "
            f"or keep them unchanged with {format_mapping('choices', None)}."
        ) from error
    _set_gold_answers(rows, gold_answers)
    if not find_choice_columns(choice_columns):  # `get_choices` finds the choices by the column's name
        rows["choices"] = pd.Series(choice_cells, dtype=object)


def adapt_context(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Append the passages to the context."""
    for column in source.get_columns("context"):
        passages = source.convert_to_text(source.parse_literals(column), cells.read_passage)
        rows["context"] = _join_lines(rows["context"], passages)
        if normalize_name(column.name) == "system_prompt":
            rows[SYSTEM] = passages


def adapt_history(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Prepend Alpaca's earlier turns to the context."""
    column = source.get_column("history")
    texts = []
    for turns in source.map_cells(column, lambda value: chats.read_turns(parse_list(value), source.warning_counts)):
        source.warning_counts[chats.EARLIER_TURNS_WARNING] += sum(turn.is_target for turn in turns)
        texts.append(chats.join_turns(turns))
    history = pd.Series(texts, dtype="str")
    rows["context"] = _join_lines(history, rows["context"])
    rows["history"] = column
    if IS_CHAT not in rows:
        rows[IS_CHAT] = history != ""


def adapt_system(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Prepend the system prompt to the context."""
    rows[SYSTEM] = source.convert_to_text(source.parse_literals(source.get_column("system")), cells.read_passage)
    rows["context"] = _join_lines(rows[SYSTEM], rows["context"])


def _join_lines(first: pd.Series, second: pd.Series) -> pd.Series:
    if (first == "").all():  # the common case needs no copy
        return second
    return first.where((first == "") | (second == ""), first + "\n") + second


def adapt_desirable(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Empty the answers of rejected completions: those whose preference label is false or 0."""
    column = source.get_column("desirable")
    labels = _convert_to_lower_case(column)
    has_generic_name = "desirable" not in source.mapping and normalize_name(column.name) == "label"
    if has_generic_name and _is_class_label(labels, rows, source):
        return
    is_rejected = labels.isin(_FALSE_VALUES)
    warning = (
        f"completions that the column {column.name!r} rejects, whose answers are left empty "
        f"(to ignore that column, use {format_mapping('desirable', None)})"
    )
    source.warning_counts[warning] += (is_rejected & (rows["answer"] != "")).sum()
    pairs = zip(get_gold_answers(rows), is_rejected.tolist(), strict=True)
    _set_gold_answers(rows, [[] if rejected else answers for answers, rejected in pairs])


def _is_class_label(labels: pd.Series, rows: pd.DataFrame, source: SourceColumns) -> bool:
    """Return whether a column named `label` holds classes or choice indexes, not preferences."""
    is_binary = labels.isin(["", *_FALSE_VALUES, *_TRUE_VALUES]).all()
    if not is_binary or "choices" in source.roles:
        return True
    if "completion" in map(normalize_name, source.table.frame.columns):  # TRL's layout
        return False
    # In binary classification, each label stands for one answer, and each prompt has one label.
    return (
        len(rows) > labels.nunique() > 1
        and rows["answer"].groupby(labels).nunique().max() == 1
        and labels.groupby([rows["context"], rows["question"]]).nunique().max() == 1
    )


def adapt_generated(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Read a model's answer."""
    rows["generated"] = source.convert_to_text(source.get_column("generated"))


def adapt_samples(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Read a list of a model's sampled answers."""
    rows["samples"] = pd.Series(source.map_cells(source.get_column("samples"), _read_text_list), dtype=object)


def _read_text_list(value: Any) -> list[str]:
    return [cells.read_text(item) for item in parse_list(value)]


def adapt_is_chat(rows: pd.DataFrame, source: SourceColumns) -> None:
    """Read our own `is_chat` column, which a CSV file or a concatenation turns into text or floats."""
    rows[IS_CHAT] = _convert_to_lower_case(source.get_column(IS_CHAT)).isin(_TRUE_VALUES)


def _convert_to_lower_case(column: pd.Series) -> pd.Series:
    return column.astype("str").fillna("").str.strip().str.lower()


# The adapters of the roles that a source has run in this order.
ADAPTERS: dict[str, Callable[[pd.DataFrame, SourceColumns], None]] = {
    "question": adapt_question,
    "messages": adapt_messages,
    "answer": adapt_answer,
    "aliases": adapt_aliases,
    ALSO_ACCEPTED: adapt_also_accepted,
    "choices": adapt_choices,
    "context": adapt_context,
    "history": adapt_history,
    "system": adapt_system,
    "desirable": adapt_desirable,
    "generated": adapt_generated,
    "samples": adapt_samples,
    IS_CHAT: adapt_is_chat,
}
