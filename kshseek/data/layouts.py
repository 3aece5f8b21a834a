"""The table of layouts, which assigns roles to columns by their names.

To add a layout, add an entry to `LAYOUTS`. If it has a new kind of column, also add that role to `DEFAULT_ROLES` and
a function for it to `adapters.ADAPTERS`.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kshseek.data.schema import ALSO_ACCEPTED, IS_CHAT
from kshseek.errors import KshseekError

type Columns = Mapping[str, str | None]  # the user's `columns` argument: role -> column name, or None for no column
type Roles = dict[str, list[int]]  # role -> column positions
type NameTiers = list[set[str]]  # column names in descending priority; two matches in one tier are ambiguous

QUESTION_NAMES = {"question", "instruction", "user_input", "query", "prompt", "input"}
COMPLETION_NAMES = {"response", "output", "completion", "target", "expected_output"}
CHAT_NAMES = {"messages", "conversations", "conversation"}
GOLD_NAMES = {
    "ground_truth",
    "ground_truths",
    "gold_answer",
    "gold_answers",
    "golden_answers",
    "reference_answer",
    "expected_answer",
}
ALIAS_NAMES = {"aliases", "answer_aliases", "alternative_answers", "accepted_answers", "validated_answers"}
CHOICE_LIST_NAMES = {"choices", "options"}
SINGLE_CHOICE_NAME = re.compile(r"(?:(?:option|choice|answer)_?)?[a-j]|(?:option|choice)_?\d|op[a-e]")

_ANSWER_NAMES = {"answer", "answers", "correct_answer"} | GOLD_NAMES
_ANSWER_TIERS = [
    _ANSWER_NAMES,
    {"correct_answers", "right_answer", "answers_spans", "answer_text", "answerkey"},
    COMPLETION_NAMES | {"reference"},
]
_TRIVIAQA_PASSAGE_NAMES = {"entity_pages", "search_results"}
_CONTEXT_TIERS = [
    {"context", "support", "passage"},
    {"contexts", "passages", "knowledge", "ctxs", "positive_ctxs", "retrieved_contexts", "retrieval_context"},
    {"reference_contexts"},
    _TRIVIAQA_PASSAGE_NAMES,
    {"system_prompt"},
]

# Every role, with the column names that it has unless a layout overrides them.
DEFAULT_ROLES: dict[str, NameTiers] = {
    "context": _CONTEXT_TIERS,
    "question": [{"question"}],
    "answer": _ANSWER_TIERS,
    "aliases": [ALIAS_NAMES],
    "choices": [CHOICE_LIST_NAMES],
    "generated": [{"generated"}],
    "samples": [{"samples"}],
    "messages": [],
    "system": [],
    "history": [],
    "desirable": [{"kto_tag"}],
    ALSO_ACCEPTED: [{ALSO_ACCEPTED}],
    IS_CHAT: [{IS_CHAT}],
}
_PREFERENCE_ROLES = {"desirable": [{"kto_tag"}, {"label"}]}
_FINE_TUNING_ROLES = {"system": [{"system", "system_prompt"}], "history": [{"history"}], **_PREFERENCE_ROLES}
_RAGAS_ROLES = {
    "answer": [{"ground_truth", "ground_truths", "reference"}],
    "generated": [{"generated"}, {"answer", "response"}],
}


class Layout(NamedTuple):
    """A layout applies if the source has one column from each set in `required`. `roles` overrides DEFAULT_ROLES."""

    required: list[set[str]]
    roles: dict[str, NameTiers]


# The first layout that applies is used.
LAYOUTS = {
    "RAGAS 0.1": Layout(
        required=[{"question"}, {"contexts", "retrieved_contexts"}, {"ground_truth", "ground_truths"}],
        roles=_RAGAS_ROLES,
    ),
    "retrieval": Layout(
        required=[{"question"}, {"contexts", "retrieved_contexts"}],
        roles={"answer": [_ANSWER_NAMES | {"reference"}, *_ANSWER_TIERS]},
    ),
    "multiple choice": Layout(
        required=[{"question"}, CHOICE_LIST_NAMES],
        roles={"answer": [*_ANSWER_TIERS, {"answer_key", "answer_index", "label", "correct"}]},
    ),
    "question and completion": Layout(
        required=[{"question"}, {"completion"}],
        roles=_PREFERENCE_ROLES,
    ),
    "question and answer (SQuAD, SciQ, TriviaQA, DROP, DPR, HotpotQA)": Layout(
        required=[{"question"}],
        roles={},
    ),
    "instruction (Alpaca, Dolly)": Layout(
        required=[{"instruction"}],
        roles={
            **_FINE_TUNING_ROLES,
            "context": [_CONTEXT_TIERS[0] | {"input"}, *_CONTEXT_TIERS],
            "question": [{"instruction"}],
            "answer": [_ANSWER_NAMES | {"output"}, *_ANSWER_TIERS],
        },
    ),
    "chat (OpenAI, Anthropic, ShareGPT)": Layout(
        required=[CHAT_NAMES],
        roles={**_FINE_TUNING_ROLES, "messages": [{"messages"}, CHAT_NAMES], "answer": [_ANSWER_NAMES]},
    ),
    "RAGAS 0.2": Layout(
        required=[{"user_input"}, {"reference", "retrieved_contexts"}],
        roles={**_RAGAS_ROLES, "question": [{"user_input"}]},
    ),
    "unpaired preference (TRL)": Layout(
        required=[{"prompt"}, {"completion"}, {"label"}],
        roles={**_FINE_TUNING_ROLES, "question": [{"prompt"}]},
    ),
    "prompt and completion (TRL, MS MARCO)": Layout(
        required=[{"query", "prompt", "user_input"}],
        roles={**_FINE_TUNING_ROLES, "question": [{"query", "prompt", "user_input"}]},
    ),
    "input and output": Layout(
        required=[{"input"}, _ANSWER_NAMES | COMPLETION_NAMES],
        roles={**_FINE_TUNING_ROLES, "question": [{"input"}]},
    ),
}


def normalize_name(label: Any) -> str:
    """Return a column label in lower case, with underscores in place of spaces and hyphens."""
    return "_".join(str(label).casefold().replace("-", " ").split())


def match_columns(header: Sequence[Any], columns: Columns) -> Roles:
    """Return the candidate columns of each role that has any. `columns` takes priority over the layout."""
    names = [normalize_name(label) for label in header]
    roles = {role: _find_mapped_column(header, names, label) for role, label in columns.items()}
    unassigned = dict(enumerate(names))
    for positions in roles.values():
        for position in positions:
            unassigned.pop(position, None)

    layout_roles = _select_layout_roles(set(names), columns)
    for role in [*layout_roles, *DEFAULT_ROLES]:  # the layout's roles claim their columns first
        if role not in roles:
            roles[role] = _claim_columns(unassigned, layout_roles.get(role, DEFAULT_ROLES[role]))
    if roles["answer"] and not roles["choices"] and "choices" not in columns:
        roles["choices"] = find_single_choice_columns(unassigned)
    return {role: positions for role, positions in roles.items() if positions}


def _find_mapped_column(header: Sequence[Any], names: list[str], mapped_label: str | None) -> list[int]:
    if mapped_label is None:
        return []
    exact_matches = [position for position, label in enumerate(header) if label == mapped_label]
    return exact_matches or [position for position, name in enumerate(names) if name == normalize_name(mapped_label)]


def _select_layout_roles(names: set[str], columns: Columns) -> dict[str, NameTiers]:
    # A column that the user passed over must not select the layout.
    if columns.get("messages"):
        names = (names - QUESTION_NAMES) | {"messages"}
    elif columns.get("question"):
        names = names - (QUESTION_NAMES - {normalize_name(columns["question"])})
    for layout in LAYOUTS.values():
        if all(names & alternatives for alternatives in layout.required):
            return layout.roles
    return {}


def _claim_columns(unassigned: dict[int, str], tiers: NameTiers) -> list[int]:
    """Remove from `unassigned` the columns that match the first tier with any match, and return their positions."""
    for tier in tiers:
        positions = [position for position, name in unassigned.items() if name in tier]
        if positions:
            for position in positions:
                del unassigned[position]
            return positions
    return []


def find_single_choice_columns(names: Mapping[int, str]) -> list[int]:
    """Return the positions of columns such as `A`, `B` and `C` in the order of their names, if there are several."""
    positions = [position for position, name in names.items() if SINGLE_CHOICE_NAME.fullmatch(name)]
    if len(positions) < 2:
        return []
    return sorted(positions, key=names.__getitem__)


def assign_roles(header: list[Any], source_name: str, columns: Columns, require_answer: bool) -> Roles:
    """Return the columns of each role. Raise KshseekError if a required role is missing or a role is ambiguous."""
    roles = match_columns(header, columns)
    if require_answer and "generated" not in roles and "samples" not in columns:
        roles.pop("samples", None)  # in training data it is an extra column

    required_roles = [role for role, label in columns.items() if label is not None]
    if "messages" not in roles:
        required_roles += ["question", "answer"] if require_answer else ["question"]
    for role in required_roles:
        if role not in roles:
            missing = f"column {columns[role]!r} (mapped to {role})" if columns.get(role) else f"{role} column"
            raise KshseekError(
                f"{source_name} has no {missing}; it has {header!r:.500}. Map it with {format_mapping(role, 'NAME')}."
            )

    for role, positions in roles.items():
        labels = [header[position] for position in positions]
        if len(labels) > 1 and not all(_can_share_role(normalize_name(label)) for label in labels):
            raise KshseekError(
                f"{source_name}: columns {' and '.join(map(repr, labels))} could each be the {role}. "
                f"Select one, for example with {format_mapping(role, labels[0])}."
            )
    return roles


def _can_share_role(name: str) -> bool:
    return name in _TRIVIAQA_PASSAGE_NAMES or SINGLE_CHOICE_NAME.fullmatch(name) is not None


def format_mapping(role: str, label: Any) -> str:
    """Return, for an error message, how to map `role` to the column `label` (None for no column) in each interface."""
    option = shlex.quote(f"{role}={'' if label is None else label}")
    yaml_value = "null" if label is None else repr(label)
    return (
        f"read_cqa(columns={{{role!r}: {label!r}}}), `columns: {{{role}: {yaml_value}}}` in YAML, "
        f"or `--column {option}` for `kshseek audit` and `explain`"
    )
