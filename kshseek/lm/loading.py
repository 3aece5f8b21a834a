"""Loading a model's config, tokenizer and weights, and rejecting those that would give meaningless answers."""

import copy
import errno
import textwrap
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pickle import UnpicklingError
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from kshseek.config import ModelSpec, Shape
from kshseek.errors import KshseekError, wrap_model_loading_errors
from kshseek.lm import hub

PROBE_TEXT = "What is the answer?"
# How much a later token may change earlier logits, relative to its own. It allows for rounding errors.
CAUSALITY_TOLERANCE = 1e-4
MAX_LISTED_TENSORS = 5


def load_model_config(spec: ModelSpec) -> Any:
    """Return the `transformers` config of a model or of an adapter's base model, resized to `spec.shape`."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    name = hub.get_base_name(spec.versioned_name)
    repository, revision = hub.split_revision(name)
    with wrap_model_loading_errors(name):
        config = AutoConfig.from_pretrained(repository, revision=revision)
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or getattr(config, "is_encoder_decoder", False):
        raise KshseekError(f"{name!r} is not a causal language model: its model_type is {config.model_type!r}")
    if getattr(config, "activation_function", None) == "gelu_new":
        config.activation_function = "gelu_pytorch_tanh"  # the same formula in one kernel
    if spec.shape:
        _resize_config(config, spec.shape)
    return config


def load_tokenizer(name: str) -> Any:
    """Return the tokenizer of a model. An adapter without one uses that of its base model."""
    tokenizer_name = name if hub.read_json(name, hub.TOKENIZER_CONFIG_FILE) else hub.get_base_name(name)
    repository, revision = hub.split_revision(tokenizer_name)
    with wrap_model_loading_errors(tokenizer_name):
        tokenizer = AutoTokenizer.from_pretrained(repository, revision=revision)
    # Where the files are missing, transformers builds a tokenizer that has only special tokens.
    if not tokenizer.decode(tokenizer.encode(PROBE_TEXT), skip_special_tokens=True).strip():
        raise KshseekError(
            f"The tokenizer of {tokenizer_name!r} has no vocabulary; "
            "add its files, such as tokenizer.json, with tokenizer.save_pretrained"
        )
    if tokenizer.eos_token_id is None:
        raise KshseekError(f"{name!r} is not a causal language model: its tokenizer has no eos_token")
    tokenizer.chat_template = hub.read_metadata(name).get("own_chat_template", tokenizer.chat_template)
    return tokenizer


def load_base_network(spec: ModelSpec, config: Any, tokenizer: Any) -> Any:
    """Return the `transformers` model in fp32, without any adapter. Random weights come from torch's generator."""
    name = hub.get_base_name(spec.versioned_name)
    if spec.pretrained:
        network = _load_checkpoint(name, config)
    else:
        with wrap_model_loading_errors(name):
            network = AutoModelForCausalLM.from_config(copy.deepcopy(config), dtype=torch.float32)
    network.eval()
    _check_causality(name, network)
    # Other generation settings, such as a repetition penalty, would change a saved model's answers in transformers.
    network.generation_config = GenerationConfig(
        eos_token_id=get_end_tokens(network, tokenizer), pad_token_id=tokenizer.eos_token_id
    )
    return network


def get_end_tokens(network: Any, tokenizer: Any) -> list[int]:
    """Return the tokens that end an answer: the tokenizer's, and those of the generation config."""
    configured_tokens = network.generation_config.eos_token_id
    if isinstance(configured_tokens, int):
        configured_tokens = [configured_tokens]
    return sorted({tokenizer.eos_token_id, *(configured_tokens or [])})


def check_vocabulary_size(name: str, network: Any, tokenizer: Any) -> None:
    """Raise an error if the tokenizer gives ordinary text or the end token an index that has no embedding."""
    embedding_count = len(network.get_input_embeddings().weight)
    if tokenizer.vocab_size > embedding_count or tokenizer.eos_token_id >= embedding_count:
        raise KshseekError(
            f"The tokenizer of {name!r} has {len(tokenizer)} tokens, but the model has only {embedding_count} "
            "embeddings; use the tokenizer that the model was trained with"
        )


@contextmanager
def wrap_weight_loading_errors(name: str, file_name: str) -> Iterator[None]:
    """Raise a `KshseekError` with the cause if the block fails to load the weights, usually from `file_name`."""
    with wrap_model_loading_errors(name):
        try:
            yield
        except (OSError, RuntimeError, EOFError, UnpicklingError, SafetensorError) as error:
            # For some truncated files, torch raises EINVAL.
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                hub.find_file(name, file_name)  # raises the refusal that transformers reports as a missing file
                raise
            details = textwrap.shorten(str(error), 400)
            raise ValueError(f"its weights are truncated, damaged or from another model ({details})") from error


def _load_checkpoint(name: str, config: Any) -> Any:
    """Call `from_pretrained`, which initializes missing tensors randomly, and raise an error if there are any."""
    repository, revision = hub.split_revision(name)
    with wrap_weight_loading_errors(name, "model.safetensors"):
        network, loading_info = AutoModelForCausalLM.from_pretrained(
            repository,
            revision=revision,
            config=config,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,  # they are reported below, by name
            output_loading_info=True,
        )
    missing_names = loading_info["missing_keys"]
    mismatched_names = [tensor_name for tensor_name, *_shapes in loading_info["mismatched_keys"]]
    unused_names = loading_info["unexpected_keys"]

    problems = []
    if missing_names:
        problems.append(f"lacks {_format_tensor_names(missing_names)}")
    if mismatched_names:
        problems.append(f"has {_format_tensor_names(mismatched_names)} with other shapes than config.json gives")
    if unused_names:
        problems.append(f"has {_format_tensor_names(unused_names)} that {type(network).__name__} does not use")
    message = f"The checkpoint {name!r} {', and '.join(problems)}"
    # A classifier with tied embeddings lacks no tensor, but it was trained for the head that is now unused.
    if missing_names or mismatched_names or (unused_names and not _was_saved_for_generation(config)):
        raise KshseekError(f"{message}; expected the complete weights of a causal language model")
    if unused_names:
        warnings.warn(message, stacklevel=2)
    return network


def _was_saved_for_generation(config: Any) -> bool:
    """Return False only if `config.architectures` names a `transformers` class that cannot generate text."""
    for architecture in config.architectures or []:
        if hasattr(transformers, architecture) and not getattr(transformers, architecture).can_generate():
            return False
    return True


def _format_tensor_names(names: Collection[str]) -> str:
    listed_names = sorted(names)[:MAX_LISTED_TENSORS]
    if len(names) > MAX_LISTED_TENSORS:
        listed_names.append("...")
    return f"{len(names)} tensors ({', '.join(listed_names)})"


@torch.no_grad()
def _check_causality(name: str, network: Any) -> None:
    """Reject a model, such as RoBERTa, in which a token changes the logits at an earlier position."""
    token = len(network.get_input_embeddings().weight) // 2  # special tokens are at either end of a vocabulary
    input_ids = torch.tensor([[token, token + 1], [token, token - 1]])
    first_logits, second_logits = network(input_ids=input_ids, use_cache=False).logits
    earlier_change, later_change = (first_logits - second_logits).abs().amax(dim=1)
    if earlier_change > CAUSALITY_TOLERANCE * later_change:
        raise KshseekError(
            f"{name!r} is not a causal language model: its attention is bidirectional "
            f"(model_type {network.config.model_type!r})"
        )


def _resize_config(config: Any, shape: Shape) -> None:
    for field, values in config.to_dict().items():
        has_value_per_layer = isinstance(values, list) and len(values) == config.num_hidden_layers
        if "layer" in field and has_value_per_layer:
            setattr(config, field, (values * shape.layers)[: shape.layers])
    sizes = {
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.width,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.heads,
        "head_dim": shape.width // shape.heads,
        "intermediate_size": 4 * shape.width,
    }
    config.update({field: size for field, size in sizes.items() if hasattr(config, field)})
