"""Jinja chat templates that reproduce the training prompt, in kshseek and in plain `transformers`."""

import json
import re
from datetime import datetime
from typing import Any

from kshseek.text.reasoning import REASONING_START

PROMPT_DATE = datetime(2025, 1, 1)  # replaces the current date, so that a prompt is the same on every day
STRFTIME_LETTERS = "aAbBdeFHImMpSTyY"

# As in `Prompter.format_prompt`, everything before the question is its context.
MARKER_TEMPLATE = """\
{%- set answered = messages[-1].role == 'assistant' -%}
{%- set turns = (messages[:-1] if answered else messages) | map(attribute='content') | map('trim') | list -%}
{{- prefix + (turns[:-1] | join('\\n') + ' ' + turns[-1]) | trim + suffix -}}
{%- if answered %} {{ messages[-1].content | trim + eos_token }}{% endif -%}
"""


def build_marker_template(prefix: str, suffix: str) -> str:
    """Return a chat template that puts the context and question between `prefix` and `suffix`."""
    return f"{{%- set prefix, suffix = {_to_literal([prefix, suffix])} -%}}\n{MARKER_TEMPLATE}"


def adapt_chat_template(tokenizer: Any) -> str:
    """Return the tokenizer's chat template, changed so that its prompt is constant and is followed by the answer.

    A template that calls `strftime_now` gets PROMPT_DATE. One that opens a reasoning block also closes it, as the
    model's output would otherwise be reasoning without a start marker, and would be scored as the answer.
    """
    template = tokenizer.get_chat_template()
    if "strftime_now" in template:
        template = _build_date_macro() + template
    messages = [{"role": "user", "content": "Why?"}]
    prompt = tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False, add_generation_prompt=True)
    reasoning_end = _get_reasoning_end(prompt)
    if reasoning_end:
        template = template.removesuffix("\n")  # Jinja drops one newline at the end of a template
        template += "{% if add_generation_prompt %}{{ " + _to_literal(reasoning_end) + " }}{% endif %}"
    return template


def _build_date_macro() -> str:
    """Return a Jinja macro that shadows `strftime_now`, and formats PROMPT_DATE in place of the current date."""
    expression = "format | replace('%-', '%')"
    for letter in STRFTIME_LETTERS:
        expression += f" | replace('%{letter}', '{PROMPT_DATE.strftime(f'%{letter}')}')"
    return "{% macro strftime_now(format) %}{{ " + expression + " }}{% endmacro %}\n"


def _get_reasoning_end(prompt: str) -> str:
    """Return the text that closes the reasoning block at the end of `prompt`, or "" if it opens none."""
    match = re.search(rf"({REASONING_START.pattern})\s*\Z", prompt, REASONING_START.flags)
    if match is None:
        return ""
    start_marker = match[1]
    if "begin" in start_marker:  # <|begin_of_thought|>
        end_marker = start_marker.replace("begin", "end")
    else:  # <think>, [THINK]
        end_marker = f"{start_marker[0]}/{start_marker[1:]}"
    return f"\n{end_marker}\n\n"


def _to_literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
