"""Causal attention over packed sequences, and its connection to `transformers` models."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

IMPLEMENTATION_NAME = "kshseek"
# Without cuDNN's, which compiles a kernel for each new shape and made training on a GPU five times slower.
SDPA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

# (layer_index, query, key, value, scale) -> output. Each tensor has the shape [token, head, head_size].
type AttentionFunction = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]


@contextmanager
def use_custom_attention(config: Any) -> Iterator[None]:
    """Within the block, a model with `config` calls the `attention_function` that is passed to its `forward`."""
    default_implementation = config._attn_implementation
    config._attn_implementation = IMPLEMENTATION_NAME
    try:
        with sdpa_kernel(SDPA_BACKENDS):
            yield
    finally:
        config._attn_implementation = default_implementation


def _call_attention_function(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _attention_mask: None,
    *,
    attention_function: AttentionFunction,
    scaling: float,
    **_unused: object,
) -> tuple[Tensor, None]:
    """Adapt the layout of `transformers`, [1, head, token, head_size], to an `AttentionFunction`."""
    query, key, value = (tensor.transpose(1, 2).squeeze(0) for tensor in (query, key, value))
    output = attention_function(module.layer_idx, query, key, value, scaling)
    return output.unsqueeze(0), None


AttentionInterface.register(IMPLEMENTATION_NAME, _call_attention_function)


class PackedAttention:
    """An `AttentionFunction` for concatenated sequences: a token attends to the earlier tokens of its sequence."""

    def __init__(self, lengths: list[int], device: torch.device) -> None:
        self.lengths = lengths
        self.sequence_indices = torch.repeat_interleave(torch.tensor(lengths)).to(device)
        self.positions = torch.cat([torch.arange(length) for length in lengths]).to(device)

    def __call__(self, layer_index: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        group_size = query.shape[1] // key.shape[1]
        if group_size > 1:
            key = key.repeat_interleave(group_size, dim=1)
            value = value.repeat_interleave(group_size, dim=1)
        if query.is_cpu:
            return self.attend_by_sequence(query, key, value, scale)
        return self.attend_with_padding(query, key, value, scale)

    def attend_by_sequence(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Make one call for each sequence, in fp32: in bf16 a CPU compiles kernels for each new length."""
        queries, keys, values = (tensor.float().unsqueeze(0).split(self.lengths, 1) for tensor in (query, key, value))
        with torch.autocast("cpu", enabled=False):
            outputs = [_attend_causally(*inputs, scale) for inputs in zip(queries, keys, values, strict=True)]
        return torch.cat(outputs, dim=1).squeeze(0).to(value.dtype)

    def attend_with_padding(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Make one call on a right-padded batch: on an accelerator that is faster than many small calls."""
        sequence_count = len(self.lengths)
        max_length = max(self.lengths)
        padded_indices = self.sequence_indices * max_length + self.positions

        def pad_sequences(packed: Tensor) -> Tensor:
            zeros = packed.new_zeros(sequence_count * max_length, *packed.shape[1:])
            return zeros.index_copy_(0, padded_indices, packed).unflatten(0, (sequence_count, max_length))

        output = _attend_causally(pad_sequences(query), pad_sequences(key), pad_sequences(value), scale)
        return output.flatten(0, 1).index_select(0, padded_indices)


def _attend_causally(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """Each tensor has the shape [sequence, token, head, head_size]."""
    query, key, value = (tensor.transpose(1, 2) for tensor in (query, key, value))
    return scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale).transpose(1, 2)
