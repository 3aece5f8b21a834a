"""Selection of the device and the precision."""

import platform
import timeit
from functools import cache
from typing import Literal

import torch

from kshseek.config import Precision, is_cpu_requested

type ResolvedPrecision = Literal["bf16", "fp32"]

DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}


def select_device() -> torch.device:
    """Return a CUDA or Apple GPU if there is one and KSHSEEK_DEVICE allows it, and otherwise the CPU."""
    if not is_cpu_requested():
        if torch.cuda.is_available():
            return torch.device("cuda")
        if torch.backends.mps.is_available():
            return torch.device("mps")
    return torch.device("cpu")


def resolve_precision(precision: Precision) -> ResolvedPrecision:
    """Return the precision that is used on this machine: "auto" and "bf16" are fp32 unless the device has bf16."""
    if precision != "fp32" and has_native_bf16(select_device()):
        return "bf16"
    return "fp32"


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)


@cache
def measure_flops(precision: ResolvedPrecision) -> float:
    """Return this CPU's floating-point operations per second in a large matmul, which bounds the training speed."""
    inputs = torch.ones(2048, 768, dtype=DTYPES[precision])
    weight = torch.ones(3072, 768, dtype=DTYPES[precision])
    output = torch.empty(len(inputs), len(weight), dtype=DTYPES[precision])
    durations = timeit.repeat(lambda: torch.mm(inputs, weight.T, out=output), number=1, repeat=8)
    return 2 * len(inputs) * weight.numel() / min(durations)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "cpu":
        return f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    return device.type
