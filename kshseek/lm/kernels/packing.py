"""A forward pass over concatenated sequences, with logits only at selected tokens."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from kshseek.lm.kernels.attention import AttentionFunction, use_custom_attention

# Architectures with plain causal attention, whose logits are the output layer applied to the last hidden state.
PACKABLE_MODEL_TYPES = {"gpt2", "llama", "qwen2", "qwen3"}


def supports_packing(config: Any) -> bool:
    return config.model_type in PACKABLE_MODEL_TYPES and not getattr(config, "use_sliding_window", False)


def compute_packed_logits(
    network: Any, tokens: Tensor, positions: Tensor, attention_function: AttentionFunction, output_indices: Tensor
) -> Tensor:
    """Return the next-token logits at `output_indices`. In bf16 each row of logits is offset by a constant.

    `tokens` and `positions` are one-dimensional, and `attention_function` decides which tokens attend to which.
    """
    body = network.base_model
    with use_custom_attention(network.config), restrict_last_mlp(body, output_indices):
        output = body(
            input_ids=tokens.unsqueeze(0),
            position_ids=positions.unsqueeze(0),
            use_cache=False,
            attention_function=attention_function,
        )
    hidden_states = output.last_hidden_state.squeeze(0).index_select(0, output_indices)
    return _apply_output_layer(network.get_output_embeddings(), hidden_states)


def compute_bucketed_logits(
    network: Any, tokens: Tensor, positions: Tensor, attention_function: AttentionFunction, output_indices: Tensor
) -> Tensor:
    """Call `compute_packed_logits` with token counts that are padded to one of a few sizes.

    This is for CPUs. In bf16, oneDNN compiles and caches a kernel for each new matmul shape. In fp32, MKL's result
    for fewer than 8 rows depends on the thread count.
    """
    token_count = len(tokens)
    output_count = len(output_indices)
    token_padding = _round_up_to_bucket(token_count + 1) - token_count
    output_padding = _round_up_to_bucket(output_count) - output_count

    def attend_without_padding(layer_index: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        output = attention_function(layer_index, query[:token_count], key[:token_count], value[:token_count], scale)
        return pad(output, (0, 0, 0, 0, 0, token_padding))

    logits = compute_packed_logits(
        network,
        pad(tokens, (0, token_padding)),
        pad(positions, (0, token_padding)),
        attend_without_padding,
        pad(output_indices, (0, output_padding), value=token_count),  # a padding token, which has no gradient
    )
    return logits[:output_count]


@contextmanager
def restrict_last_mlp(body: Any, output_indices: Tensor) -> Iterator[None]:
    """Within the block, the last MLP computes only `output_indices`. No later layer attends to the other tokens."""
    layers = body.h if hasattr(body, "h") else body.layers
    mlp = layers[-1].mlp
    input_shape = torch.Size()

    def select_tokens(_module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        nonlocal input_shape
        input_shape = inputs[0].shape
        return inputs[0].index_select(1, output_indices)

    def scatter_tokens(_module: nn.Module, _inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output.new_zeros(input_shape).index_copy_(1, output_indices, output)

    with mlp.register_forward_pre_hook(select_tokens), mlp.register_forward_hook(scatter_tokens):
        yield


def _apply_output_layer(layer: Any, hidden_states: Tensor) -> Tensor:
    """GPT-2's logits are near −100, where bf16 has a resolution of 0.5. So they are never rounded to bf16 there."""
    device_type = hidden_states.device.type
    if layer.weight.dtype == torch.float32 and not torch.is_autocast_enabled(device_type):
        return layer(hidden_states)
    if type(layer) is nn.Linear:
        # Softmax ignores an offset, and addmm adds it before it rounds.
        mean_logits = (hidden_states.detach() @ layer.weight.detach()[:256].T).mean(dim=1, keepdim=True)
        return torch.addmm(-mean_logits, hidden_states, layer.weight.T)
    # An adapter wraps the layer.
    fp32_parameters = {name: parameter.float() for name, parameter in layer.named_parameters()}
    with torch.autocast(device_type, enabled=False):
        return torch.func.functional_call(layer, fp32_parameters, hidden_states.float())


def _round_up_to_bucket(count: int) -> int:
    """Round up to a multiple of 8 or more, so that there are at most 16 sizes between two powers of two."""
    multiple = max(8, 2 ** count.bit_length() // 32)
    return count + -count % multiple
