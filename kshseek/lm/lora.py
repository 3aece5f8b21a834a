"""LoRA adapters, through `peft`."""

import warnings
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D
lazy from peft import LoraConfig, PeftModel, get_peft_model, load_peft_weights

from kshseek.errors import KshseekError
from kshseek.files import hash_values
from kshseek.lm import hub
from kshseek.lm.loading import wrap_weight_loading_errors

SAMPLES_PER_TENSOR = 256


def add_adapter(base_network: Any, rank: int) -> Any:
    """Return a `peft` model with a new adapter on every linear layer except the output layer."""
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        task_type="CAUSAL_LM",
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in base_network.modules()),  # GPT-2's layers
    )
    return get_peft_model(base_network, config)


def load_adapter(base_network: Any, name: str) -> Any:
    """Return a trainable `peft` model with the saved adapter `name`. This modifies `base_network`."""
    expected_signature = hub.read_metadata(name).get("base_signature")
    if expected_signature not in (None, compute_base_signature(base_network)):
        raise KshseekError(f"The adapter {name!r} was trained on other weights than {base_network.name_or_path!r} has")
    repository, revision = hub.split_revision(name)
    with wrap_weight_loading_errors(name, "adapter_model.safetensors"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*tie_word_embeddings")  # merge_adapter handles tied layers
        _resize_embeddings(base_network, load_peft_weights(repository, device="cpu", revision=revision))
        # peft's strict check would also reject the redundant tensors that peft itself saves with modules_to_save.
        warnings.filterwarnings("ignore", message=".*unexpected adapter keys")
        warnings.filterwarnings("error", message=".*(missing|unexpected) adapter keys.*lora_")
        try:
            return PeftModel.from_pretrained(base_network, repository, revision=revision, is_trainable=True)
        except UserWarning as warning:
            raise KshseekError(f"The adapter {name!r} does not match its base model: {warning}") from None


def _resize_embeddings(base_network: Any, adapter_weights: dict[str, torch.Tensor]) -> None:
    """An adapter that added tokens contains the whole embedding matrix, which must fit the base model."""
    embeddings = base_network.get_input_embeddings()
    module_name = next(name for name, module in base_network.named_modules() if module is embeddings)
    for name, tensor in adapter_weights.items():
        if name.replace(".base_layer", "").endswith(f"{module_name}.weight"):
            base_network.resize_token_embeddings(len(tensor), mean_resizing=False)


def merge_adapter(network: Any) -> Any:
    """Return the base model with the adapter added to its weights, all of which are trainable."""
    base_network = network.get_base_model()
    layers = (base_network.get_input_embeddings(), base_network.get_output_embeddings())
    if any(type(layer).__module__.startswith("peft.") for layer in layers):
        _untie_output_layer(base_network)
    return network.merge_and_unload().requires_grad_()


def _untie_output_layer(base_network: Any) -> None:
    """Give the output layer its own weights. With a shared matrix, merging into one layer would change both."""
    for module in base_network.get_output_embeddings().modules():
        if isinstance(module, torch.nn.Linear):
            module.weight = torch.nn.Parameter(module.weight.detach().clone())
    base_network.config.tie_word_embeddings = False


def is_adapter_parameter(name: str) -> bool:
    return "lora_" in name or "modules_to_save" in name


def compute_base_signature(base_network: Any) -> str:
    """Return a hash of a sample of the weights outside the adapter. It is equal in fp32 and bf16."""
    samples = []
    for name, parameter in base_network.named_parameters():
        if not is_adapter_parameter(name):
            stride = parameter.numel() // SAMPLES_PER_TENSOR + 1
            samples.append(parameter.detach().flatten()[::stride].bfloat16().tolist())
    return hash_values(sorted(samples))
