"""Replacements for the operations whose rounding depends on the number of CPU threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm


def clip_gradient_norm(network: nn.Module, max_norm: float) -> Tensor:
    """As `clip_grad_norm_`. On a CPU the norm is taken row by row, and the rows are combined in fp64."""
    parameters = [parameter for parameter in network.parameters() if parameter.grad is not None]
    if not parameters[0].is_cpu:
        return nn.utils.clip_grad_norm_(parameters, max_norm)
    row_norms = torch.cat([parameter.grad.norm(dim=-1).flatten() for parameter in parameters])
    total_norm = row_norms.double().norm().float()
    nn.utils.clip_grads_with_norm_(parameters, max_norm, total_norm)
    return total_norm


@contextmanager
def use_deterministic_layer_norm(network: nn.Module) -> Iterator[None]:
    """Within the block, each trainable `nn.LayerNorm` on the CPU applies its weight and bias in a separate operation.

    The fused kernel sums their gradients thread by thread, so the trained weights would depend on the thread count.
    """
    layers = [module for module in network.modules() if _is_trainable_cpu_layer_norm(module)]
    for layer in layers:
        layer.forward = partial(_apply_layer_norm, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _is_trainable_cpu_layer_norm(module: nn.Module) -> bool:
    return type(module) is nn.LayerNorm and module.bias is not None and module.bias.is_cpu and module.bias.requires_grad


def _apply_layer_norm(layer: nn.LayerNorm, hidden_states: Tensor) -> Tensor:
    normalized = layer_norm(hidden_states, layer.normalized_shape, eps=layer.eps)
    return torch.addcmul(layer.bias, normalized, layer.weight)
