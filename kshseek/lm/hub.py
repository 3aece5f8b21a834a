"""Locating and hashing a model's files, without importing torch.

A model name is a local directory, or a Hub id with an optional `@revision`.
"""

import json
import os
import re
from functools import cache
from hashlib import file_digest
from pathlib import Path
from typing import Any

from huggingface_hub import get_cached_repo_tree, hf_hub_download, snapshot_download
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    EntryNotFoundError,
    HfHubHTTPError,
    LocalEntryNotFoundError,
)
from huggingface_hub.utils import disable_progress_bars

from kshseek.errors import KshseekError, wrap_model_loading_errors
from kshseek.files import get_file_signature, hash_values

CONFIG_FILE = "config.json"
ADAPTER_CONFIG_FILE = "adapter_config.json"
TOKENIZER_CONFIG_FILE = "tokenizer_config.json"
METADATA_KEY = "kshseek"  # in the tokenizer's config, which is copied and uploaded with the model
BUNDLED_BASE_DIRECTORY = "base"  # in an adapter's directory, for a base model that exists nowhere else
# Documentation, and exports for other runtimes.
IGNORED_FILES = re.compile(
    r"(\.|LICEN[CS]E|NOTICE|onnx/|openvino/|coreml/).*|.*\.(md|png|jpe?g|pdf|onnx|tflite|h5|msgpack|ot)"
)

_download_file = cache(hf_hub_download)


def expand_name(name: str | Path) -> str:
    """Return a model name as text, with a leading ~ expanded."""
    return os.path.expanduser(name)  # noqa: PTH111 (Path would rewrite the slash of a Hub id on Windows)


def split_revision(name: str) -> tuple[str, str | None]:
    """Return the directory or repository of a model name, and its revision."""
    repository, _, revision = name.rpartition("@")
    if Path(name).is_dir() or not repository:
        return name, None
    if Path(repository).is_dir():
        raise KshseekError(f"The model {repository!r} is a directory, which has no revisions; remove {revision!r}")
    return repository, revision


def is_adapter(name: str) -> bool:
    return get_base_name(name) != name


def get_base_name(name: str) -> str:
    """Return the name of an adapter's base model, or `name` itself for a full model."""
    is_full_model = bool(read_json(name, CONFIG_FILE))
    if is_full_model and not Path(name).is_dir():
        return name
    adapter_config = read_json(name, ADAPTER_CONFIG_FILE)
    if not adapter_config:
        return name
    if is_full_model:
        raise KshseekError(f"{name!r} contains both a full model and an adapter; remove the files of the older one")
    base_name = adapter_config.get("base_model_name_or_path")
    if adapter_config.get("peft_type") != "LORA" or not base_name:
        raise KshseekError(f"The adapter {name!r} must be LoRA, and name its base model in {ADAPTER_CONFIG_FILE}")
    if read_metadata(name).get("own_base"):
        return str(Path(name, BUNDLED_BASE_DIRECTORY))
    revision = adapter_config.get("revision")
    if revision and not Path(base_name).is_dir():
        return f"{base_name}@{revision}"
    return base_name


def get_config_path(name: str) -> Path:
    """Return the local path of the config.json of a model, or of an adapter's base model."""
    base_name = get_base_name(name)
    with wrap_model_loading_errors(base_name):
        return _get_file_path(base_name, CONFIG_FILE)


def read_metadata(name: str) -> dict[str, Any]:
    """Return the metadata that `LanguageModel.save` wrote. It is empty for any other model."""
    return read_json(name, TOKENIZER_CONFIG_FILE).get(METADATA_KEY, {})


def read_saved_settings(name: str) -> dict[str, Any]:
    """Return the template, max_length and precision that `LanguageModel.save` wrote, if it wrote this model."""
    return read_metadata(name).get("settings", {})


def read_json(name: str, file_name: str) -> dict[str, Any]:
    """Return the content of one of a model's JSON files, or an empty dict if it has no such file."""
    with wrap_model_loading_errors(name):
        path = find_file(name, file_name)
        return json.loads(path.read_bytes()) if path else {}


def find_file(name: str, file_name: str) -> Path | None:
    """Return the local path of one of a model's files, or None if it has none. A refused download is an error."""
    try:
        path = _get_file_path(name, file_name)
    except EntryNotFoundError as error:
        if isinstance(error, LocalEntryNotFoundError) and isinstance(error.__cause__, HfHubHTTPError):
            raise
        return None
    return path if path.exists() else None


def hash_model(name: str) -> str:
    """Return a hash of the files of a model, and of its base model. Documentation files are ignored."""
    if is_adapter(name):
        return hash_values(_hash_files(name, ADAPTER_CONFIG_FILE), hash_model(get_base_name(name)))
    return _hash_files(name, CONFIG_FILE)


def _hash_files(name: str, config_file: str) -> str:
    if Path(name).is_dir():
        paths = [path for path in Path(name).iterdir() if path.is_file() and not IGNORED_FILES.fullmatch(path.name)]
        return hash_values([_hash_local_file(path.resolve(), get_file_signature(path)) for path in sorted(paths)])
    repository, _ = split_revision(name)
    with wrap_model_loading_errors(name):
        commit = _get_file_path(name, config_file).parent.name  # the cache has a directory for each commit
        return _hash_commit(repository, commit)


def _get_file_path(name: str, file_name: str) -> Path:
    if Path(name).is_dir():
        return Path(name, file_name)
    repository, revision = split_revision(name)
    return Path(_download_file(repository, file_name, revision=revision))


@cache
def _hash_commit(repository: str, commit: str) -> str:
    with disable_progress_bars():
        snapshot_download(repository, revision=commit, allow_patterns=[])  # caches the file listing only
    try:
        files = get_cached_repo_tree(repository, revision=commit)
    except CachedRepoTreeNotFoundError:  # offline, with a model that another program downloaded
        return commit
    return hash_values(sorted((file.path, file.blob_id) for file in files if not IGNORED_FILES.fullmatch(file.path)))


@cache
def _hash_local_file(path: Path, _signature: tuple[int, ...]) -> str:
    """`_signature` is only part of the cache key, so that a modified file is read again."""
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
