import pytest
import torch

from kshseek.config import DEVICE_VARIABLE
from kshseek.lm import hardware
from kshseek.lm.model import load_model


@pytest.mark.parametrize(
    ("has_bf16", "setting", "expected"),
    [
        (True, "auto", "bf16"),
        (True, "bf16", "bf16"),
        (True, "fp32", "fp32"),
        (False, "auto", "fp32"),
        (False, "bf16", "fp32"),
    ],
)
def test_resolve_precision_uses_bf16_only_where_native(gpt2_directory, has_bf16, setting, expected, monkeypatch):
    monkeypatch.setattr(hardware, "has_native_bf16", lambda device: has_bf16)
    model = load_model(gpt2_directory, precision=setting)
    assert model.precision == hardware.resolve_precision(setting) == expected
    assert model.network.dtype == model.dtype == hardware.DTYPES[expected]


@pytest.mark.parametrize(
    ("has_cuda", "has_mps", "variable", "expected"),
    [(True, True, "", "cuda"), (False, True, "auto", "mps"), (False, False, "", "cpu"), (True, True, "cpu", "cpu")],
)
def test_select_device_prefers_gpu_unless_cpu_is_requested(has_cuda, has_mps, variable, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    monkeypatch.setenv(DEVICE_VARIABLE, variable)
    assert hardware.select_device().type == expected
