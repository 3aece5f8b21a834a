"""Writing a model or an adapter so that kshseek and plain `transformers` both load it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from safetensors import SafetensorError

from kshseek.config import ModelSpec
from kshseek.errors import KshseekError
from kshseek.files import replace_directory_files
from kshseek.lm import hub, lora

if TYPE_CHECKING:
    from kshseek.lm.model import LanguageModel

MANIFEST_FILE = "kshseek_files.json"


class BaseReference(NamedTuple):
    """How a saved adapter identifies its base model."""

    name: str | None  # a Hub id or an absolute path; None if the base model must be saved with the adapter
    signature: str


def locate_base(spec: ModelSpec, base_network: Any) -> BaseReference:
    """Return the reference to `base_network`. Call this before an adapter modifies it."""
    signature = lora.compute_base_signature(base_network)
    if not spec.pretrained or hub.read_metadata(spec.versioned_name).get("own_base"):
        return BaseReference(None, signature)
    name = hub.get_base_name(spec.versioned_name)
    if Path(name).is_dir():
        name = str(Path(name).resolve())
    return BaseReference(name, signature)


def save_model(model: LanguageModel, directory: Path) -> None:
    """Replace the model in `directory`. If any step fails, the directory keeps its previous content."""
    prompter = model.prompter
    settings = {"template": prompter.template, "max_length": prompter.max_length, "precision": model.precision}
    metadata: dict[str, Any] = {"settings": settings}
    with replace_directory_files(directory, MANIFEST_FILE, [hub.CONFIG_FILE, hub.ADAPTER_CONFIG_FILE]) as staging:
        try:
            if model.base_reference is None:
                _write_base_network(model, staging)
            else:
                _write_adapter(model, model.base_reference, staging, directory)
                metadata["own_base"] = model.base_reference.name is None
                metadata["base_signature"] = model.base_reference.signature
        except SafetensorError as error:  # such as a full disk
            raise OSError(error) from error
        chat_template = prompter.export_chat_template()
        if chat_template != model.tokenizer.chat_template:
            metadata["own_chat_template"] = model.tokenizer.chat_template
            (staging / "chat_template.jinja").write_text(chat_template, encoding="utf-8")
        _update_json(staging / hub.TOKENIZER_CONFIG_FILE, {hub.METADATA_KEY: metadata})


def _write_base_network(model: LanguageModel, directory: Path) -> None:
    state_dict = {}
    for name, tensor in model.base_network.state_dict().items():
        if not lora.is_adapter_parameter(name):
            state_dict[name.replace(".base_layer", "")] = tensor
    model.base_network.save_pretrained(directory, state_dict=state_dict)
    model.tokenizer.save_pretrained(directory)
    # Plain transformers computes in this dtype, and in bf16 it would round GPT-2's logits to multiples of 0.5.
    _update_json(directory / hub.CONFIG_FILE, {"dtype": "float32"})


def _write_adapter(model: LanguageModel, base: BaseReference, staging: Path, directory: Path) -> None:
    """Write to `staging` the files of an adapter that will be moved to `directory`."""
    bundled_base_name = str(directory / hub.BUNDLED_BASE_DIRECTORY)
    if base.name in (str(directory), bundled_base_name):
        raise KshseekError(f"Cannot save to {directory}: it contains the base model of this adapter")
    # An adapter from another program may have resized or overwritten the embeddings of its base model.
    has_modified_base = lora.compute_base_signature(model.base_network) != base.signature
    model.network.save_pretrained(staging, save_embedding_layers=has_modified_base)
    model.tokenizer.save_pretrained(staging)
    (staging / "README.md").unlink()  # peft's empty model card would conflict with the user's README
    if base.name is None:
        _write_base_network(model, staging / hub.BUNDLED_BASE_DIRECTORY)
    repository, revision = hub.split_revision(base.name) if base.name else (bundled_base_name, None)
    _update_json(staging / hub.ADAPTER_CONFIG_FILE, {"base_model_name_or_path": repository, "revision": revision})


def _update_json(path: Path, values: dict[str, Any]) -> None:
    content = json.loads(path.read_bytes()) | values
    path.write_text(json.dumps(content, indent=2), encoding="utf-8")
