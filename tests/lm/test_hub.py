"""Revisions, hashes and refusals, against a stand-in for the Hub on loopback."""

import shutil

import pytest
from huggingface_hub import constants

from kshseek.errors import KshseekError
from kshseek.lm import hub
from kshseek.lm.model import load_model
from tests.lm.models import generate_greedily, train_briefly
from tests.servers import Hub, serve_http


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def forbidden_suffixes():
    """The server answers 403, with no reason, to a request whose path ends in one of these."""
    return []


@pytest.fixture
def server(forbidden_suffixes, tmp_path, monkeypatch):
    server = Hub()

    def respond(request):
        if request.path.endswith(tuple(forbidden_suffixes)):
            return 403, {}, {}
        return server(request)

    with serve_http(respond) as address:
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield server
    hub._download_file.cache_clear()


def test_hash_model_follows_weights_but_not_readme(server, llama_directory, gpt2_directory):
    changes = [read_files(llama_directory), {"README.md": b"A model card."}, read_files(gpt2_directory)]
    revisions = [server.commit("boats/model", files) for files in changes]
    first, with_readme, retrained, latest = (hub.hash_model(f"boats/model@{name}") for name in [*revisions, "main"])
    assert first == with_readme
    assert retrained == latest
    assert first != retrained


def test_hash_model_of_directory_follows_content(llama_directory, tmp_path):
    directory = shutil.copytree(llama_directory, tmp_path / "copy")
    (directory / "README.md").write_text("A model card.")
    assert hub.hash_model(str(directory)) == hub.hash_model(str(llama_directory))
    with (directory / "config.json").open("a") as file:
        file.write("\n")
    assert hub.hash_model(str(directory)) != hub.hash_model(str(llama_directory))


def test_saved_adapter_keeps_revision_of_its_base(server, llama_directory, gpt2_directory, tmp_path):
    revision = server.commit("boats/model", read_files(llama_directory))
    server.commit("boats/model", read_files(gpt2_directory))
    model = train_briefly("boats/model", revision=revision, mode="lora")
    model.save(tmp_path / "adapter")
    assert hub.get_base_name(str(tmp_path / "adapter")) == f"boats/model@{revision}"
    server.commit("boats/adapter", read_files(tmp_path / "adapter"))
    assert generate_greedily("boats/adapter") == generate_greedily(model)


def test_load_model_quotes_advice_for_gated_model(server, llama_directory):
    server.commit("boats/gated", read_files(llama_directory))
    server.gated.add("boats/gated")
    with pytest.raises(KshseekError, match=Hub.ADVICE):
        load_model("boats/gated")


@pytest.mark.parametrize("suffix", ["", "/tokenizer_config.json", "/model.safetensors"])
def test_load_model_reports_status_403(server, forbidden_suffixes, llama_directory, suffix):
    server.commit("boats/model", read_files(llama_directory))
    forbidden_suffixes.append(suffix)
    with pytest.raises(KshseekError, match=r"(?s)Cannot load the model 'boats/model'.*403 Forbidden"):
        load_model("boats/model")


def test_split_revision_rejects_revision_of_directory(llama_directory):
    with pytest.raises(KshseekError, match="is a directory, which has no revisions"):
        hub.split_revision(f"{llama_directory}@main")
