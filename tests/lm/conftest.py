import pytest

from kshseek.lm import hardware
from tests.lm.models import ARCHITECTURES, SUMS, train_briefly, write_model


@pytest.fixture(scope="session", params=ARCHITECTURES)
def model_directory(request, tmp_path_factory):
    """A tiny random model of each architecture."""
    return write_model(tmp_path_factory.mktemp(request.param), request.param)


@pytest.fixture(scope="session")
def gpt2_directory(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("gpt2"), "gpt2")


@pytest.fixture(scope="session")
def llama_directory(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("llama"), "llama")


@pytest.fixture(scope="session")
def trained_model(gpt2_directory):
    """It has learned to end its answers."""
    return train_briefly(gpt2_directory, SUMS, epochs=15, batch_size=8)


@pytest.fixture
def native_bf16(monkeypatch):
    """Take the bf16 code paths on any CPU. Without bf16 instructions torch computes them slowly, but correctly."""
    monkeypatch.setattr(hardware, "has_native_bf16", lambda device: True)
