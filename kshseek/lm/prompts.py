"""Converting rows to tokens."""

import sys
import warnings
from collections import Counter
from typing import Any, Literal, NamedTuple

import pandas as pd

from kshseek.data.sources import IS_CHAT
from kshseek.errors import KshseekError
from kshseek.lm.chat_templates import adapt_chat_template, build_marker_template

type Template = Literal["paper", "chat", "plain"]

# The text before and after the context and question. The template "chat" is the tokenizer's.
TEMPLATE_MARKERS = {"paper": ("<|user|>", "<|assistant|>"), "plain": ("Question: ", "\nAnswer:")}


class Example(NamedTuple):
    """One training row: the tokens of its prompt, then those of its answer, then the end token."""

    tokens: list[int]
    prompt_length: int


class Prompter:
    """Applies a prompt template, and truncates contexts so that prompt and answer fit in `max_length` tokens."""

    def __init__(self, tokenizer: Any, config: Any, template: Template, max_length: int) -> None:
        self.tokenizer = tokenizer
        self.template = template
        self.max_positions = getattr(config, "max_position_embeddings", sys.maxsize)
        self.max_length = min(max_length, self.max_positions)
        # After a space an answer has the same tokens as in its context, so the model can learn to copy it.
        self.answer_separator = "" if template == "chat" else " "
        if template == "chat":
            if not tokenizer.chat_template:
                raise KshseekError(f"template: {tokenizer.name_or_path} has no chat template; use 'paper' or 'plain'")
            self.chat_template = adapt_chat_template(tokenizer)

    def format_prompt(self, context: str, question: str) -> str:
        request = f"{context.strip()} {question.strip()}".strip()
        if self.template == "chat":
            messages = [{"role": "user", "content": request}]
            return self.tokenizer.apply_chat_template(
                messages, chat_template=self.chat_template, tokenize=False, add_generation_prompt=True
            )
        prefix, suffix = TEMPLATE_MARKERS[self.template]
        return f"{prefix}{request}{suffix}"

    def export_chat_template(self) -> str:
        """Return a chat template with which plain `transformers` builds the same prompt tokens."""
        if self.template == "chat":
            return self.chat_template
        prefix, suffix = TEMPLATE_MARKERS[self.template]
        return build_marker_template(self._get_start_text() + prefix, suffix)

    def encode_examples(
        self, rows: pd.DataFrame, name: str = "rows", fitting: Counter[str] | None = None
    ) -> list[Example | None]:
        """Return the `Example` of each row, or None where it cannot fit. The arguments are as for `encode_prompts`."""
        answer_texts = (self.answer_separator + rows.answer.str.strip()).tolist()
        answers = [[*tokens, self.tokenizer.eos_token_id] for tokens in self.tokenize_answers(answer_texts)]
        prompts = self.encode_prompts(rows, [len(answer) for answer in answers], name, fitting)
        examples: list[Example | None] = []
        for prompt, answer in zip(prompts, answers, strict=True):
            examples.append(Example(prompt + answer, len(prompt)) if prompt else None)
        return examples

    def encode_prompts(
        self, rows: pd.DataFrame, answer_budgets: list[int], name: str = "rows", fitting: Counter[str] | None = None
    ) -> list[list[int]]:
        """Return the prompt tokens of each row, with its context truncated until its answer budget fits too.

        A row that does not fit even without its context gets an empty list. Skipped and truncated rows are counted
        in warnings, which start with `name`, and in `fitting`.
        """
        contexts = rows.context.tolist()
        questions = rows.question.tolist()
        prompts = self.tokenize_prompts(list(map(self.format_prompt, contexts, questions, strict=True)))
        skipped_labels = []
        truncated_labels = []
        for index, is_chat in enumerate(rows.get(IS_CHAT, [False] * len(rows))):
            max_tokens = self.max_length - answer_budgets[index]
            if len(prompts[index]) <= max_tokens:
                continue
            prompts[index] = self._truncate_context(contexts[index], questions[index], max_tokens, keep_end=is_chat)
            if prompts[index]:
                truncated_labels.append(rows.index[index])
            else:
                skipped_labels.append(rows.index[index])

        self._warn_of_long_rows(name, skipped_labels, "are skipped, as they do not fit even without their context")
        self._warn_of_long_rows(name, truncated_labels, "have their context truncated")
        if fitting is not None:
            fitting.update(left_out=len(skipped_labels), cut=len(truncated_labels))
        return prompts

    def compute_answer_budgets(self, rows: pd.DataFrame, max_new_tokens: int) -> list[int]:
        """Return the number of tokens to reserve for each answer.

        That is `max_new_tokens`, or else half of what the question leaves free, so that the context gets the rest.
        """
        budgets = []
        for prompt in self.tokenize_prompts([self.format_prompt("", question) for question in rows.question]):
            free_token_count = self.max_length - len(prompt)
            if free_token_count >= max_new_tokens:
                budgets.append(max_new_tokens)
            else:
                budgets.append(max(free_token_count // 2, 1))
        return budgets

    def tokenize_prompts(self, texts: list[str]) -> list[list[int]]:
        """Tokenize results of `format_prompt`. Special tokens in the text are parsed only if the template has some."""
        if self.template == "chat":
            return self._tokenize(texts, add_special_tokens=False, parse_special_tokens=True)
        has_marker_tokens = not self.tokenizer.get_added_vocab().keys().isdisjoint(TEMPLATE_MARKERS[self.template])
        return self._tokenize(texts, add_special_tokens=True, parse_special_tokens=has_marker_tokens)

    def tokenize_answers(self, texts: list[str]) -> list[list[int]]:
        """Tokenize as plain text, so that "<|endoftext|>" in an answer does not become the end token."""
        return self._tokenize(texts, add_special_tokens=False, parse_special_tokens=False)

    def _tokenize(self, texts: list[str], *, add_special_tokens: bool, parse_special_tokens: bool) -> list[list[int]]:
        if not texts:
            return []
        encoding = self.tokenizer(
            texts,
            add_special_tokens=add_special_tokens,
            split_special_tokens=not parse_special_tokens,
            return_attention_mask=False,
            verbose=False,
        )
        return encoding.input_ids

    def _truncate_context(self, context: str, question: str, max_tokens: int, *, keep_end: bool) -> list[int]:
        """Return a prompt of at most `max_tokens` tokens, or an empty list if the question alone has more."""
        while True:
            context = context.strip()
            [prompt] = self.tokenize_prompts([self.format_prompt(context, question)])
            excess_count = len(prompt) - max_tokens
            if excess_count <= 0:
                return prompt
            if not context:
                return []
            encoding = self.tokenizer(context, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
            if excess_count >= len(encoding.offset_mapping):
                context = ""
            elif keep_end:
                _, end_offset = encoding.offset_mapping[excess_count - 1]
                context = context[max(end_offset, 1) :]
            else:
                start_offset, _ = encoding.offset_mapping[-excess_count]
                context = context[:start_offset]

    def _get_start_text(self) -> str:
        """Return the text that gives the tokenizer's start token, which `apply_chat_template` does not add."""
        text = self.format_prompt("", "Why?")
        [tokens] = self.tokenize_prompts([text])
        if tokens[0] != self.tokenizer.bos_token_id:
            return ""
        if self.tokenizer.encode(self.tokenizer.bos_token + text, add_special_tokens=False) == tokens:
            return self.tokenizer.bos_token
        return f"{self.tokenizer.bos_token} "  # SentencePiece tokenizers insert a space after it

    def _warn_of_long_rows(self, name: str, labels: list[Any], consequence: str) -> None:
        if labels:
            warnings.warn(
                f"{name}: {len(labels)} rows exceed max_length={self.max_length} tokens and {consequence}; "
                f"the first is row {labels[0]}",
                stacklevel=2,
            )
