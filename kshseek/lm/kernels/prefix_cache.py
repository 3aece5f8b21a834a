"""A key-value cache in which all answers to a question share the entries of its prompt."""

from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from kshseek.lm.batching import split_into_micro_batches
from kshseek.lm.kernels.attention import PackedAttention
from kshseek.lm.model import LanguageModel


class PrefixCacheDecoder:
    """A faster `decoding.UncachedDecoder`, for models that support packing.

    Each question has one row of cache slots. Its prompt comes first, padded to the longest prompt. Each step then
    appends one slot for each answer, and `attention_mask` selects the prompt and an answer's own slots.
    """

    def __init__(self, model: LanguageModel, prompts: list[list[int]], answer_count: int, step_count: int) -> None:
        self.model = model
        self.prompts = prompts
        self.answer_count = answer_count
        self.cached_questions = np.arange(len(prompts))  # the question of each cache row
        self.prompt_lengths = self._to_tensor([len(prompt) for prompt in prompts])
        self.used_slot_count = max(map(len, prompts))
        slots = torch.arange(self.used_slot_count + answer_count * step_count, device=model.device)
        is_prompt_slot = slots < self.prompt_lengths[:, None, None]
        answers = torch.arange(answer_count, device=model.device).unsqueeze(1)
        offsets = slots - self.used_slot_count
        is_answer_slot = (offsets >= 0) & (offsets % answer_count == answers)
        self.attention_mask = is_prompt_slot | is_answer_slot  # [row, answer, slot]
        self.layer_caches: dict[int, Tensor] = {}  # each is [key or value, row, head, slot, head_size]

    def compute_logits(self, prefixes: np.ndarray, is_active: np.ndarray) -> Tensor:
        """As `UncachedDecoder.compute_logits`. It must be called once for each step, in order."""
        step = prefixes.shape[2]
        if step == 0:
            micro_batches = split_into_micro_batches(self.prompt_lengths.tolist(), self.model.micro_batch_tokens)
            logits = torch.cat([self._prefill(micro_batch) for micro_batch in micro_batches])
            return logits.repeat_interleave(self.answer_count, dim=0)

        questions, answers = is_active.nonzero()
        self.evict_finished_questions(np.unique(questions))
        self.used_slot_count += self.answer_count

        rows = self._to_tensor(np.searchsorted(self.cached_questions, questions))
        return self.model.compute_packed_logits(
            tokens=self._to_tensor(prefixes[questions, answers, -1]),
            positions=self.prompt_lengths[rows] + step - 1,
            attention_function=partial(self._attend_to_cache, rows, self._to_tensor(answers)),
            output_indices=torch.arange(len(rows), device=self.model.device),
        )

    def evict_finished_questions(self, active_questions: np.ndarray) -> None:
        """Copy the cache without the finished questions, once they are at least half of its rows."""
        if 2 * len(active_questions) > len(self.cached_questions):
            return
        rows = self._to_tensor(np.searchsorted(self.cached_questions, active_questions))
        self.cached_questions = active_questions
        self.attention_mask = self.attention_mask[rows]
        self.prompt_lengths = self.prompt_lengths[rows]
        for layer_index, cache in self.layer_caches.items():
            self.layer_caches[layer_index] = cache.index_select(1, rows)

    def _prefill(self, micro_batch: slice) -> Tensor:
        """Cache the keys and values of some prompts, and return the logits at their last tokens."""
        prompts = self.prompts[micro_batch]
        attention = PackedAttention([len(prompt) for prompt in prompts], self.model.device)
        rows = attention.sequence_indices + micro_batch.start

        def cache_and_attend(layer_index: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            if layer_index not in self.layer_caches:
                self.layer_caches[layer_index] = self._allocate_cache(key)
            keys, values = self.layer_caches[layer_index]
            keys[rows, :, attention.positions] = key
            values[rows, :, attention.positions] = value
            return attention(layer_index, query, key, value, scale)

        return self.model.compute_packed_logits(
            tokens=self._to_tensor(np.concatenate(prompts)),
            positions=attention.positions,
            attention_function=cache_and_attend,
            output_indices=self.prompt_lengths[micro_batch].cumsum(0) - 1,
        )

    def _allocate_cache(self, key: Tensor) -> Tensor:
        _, head_count, head_size = key.shape
        row_count, _, slot_count = self.attention_mask.shape
        cache = key.new_empty(2, row_count, head_count, slot_count, head_size)
        # Unused slots are zeroed before they are read, as an uninitialized NaN would propagate through the mask.
        shortest_prompt_length = min(map(len, self.prompts))
        cache[:, :, :, shortest_prompt_length : self.used_slot_count] = 0
        return cache

    def _attend_to_cache(
        self, rows: Tensor, answers: Tensor, layer_index: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        """Write one new token for each (row, answer) to the cache, and attend to that answer's prefix."""
        cache = self.layer_caches[layer_index][:, :, :, : self.used_slot_count]
        first_new_slot = self.used_slot_count - self.answer_count
        cache[:, :, :, first_new_slot:] = 0
        keys, values = cache
        keys[rows, :, first_new_slot + answers] = key
        values[rows, :, first_new_slot + answers] = value

        _, head_count, head_size = query.shape
        queries = query.new_zeros(len(keys), head_count, self.answer_count, head_size)
        queries[rows, :, answers] = query
        mask = self.attention_mask[:, None, :, : self.used_slot_count]
        output = scaled_dot_product_attention(queries, keys, values, mask, scale=scale, enable_gqa=True)
        return output[rows, :, answers]

    def _to_tensor(self, values: ArrayLike) -> Tensor:
        return torch.as_tensor(values, device=self.model.device)
