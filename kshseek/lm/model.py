"""A causal language model with its tokenizer, and the forward pass that training and generation share."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from kshseek.config import ModelSpec, Precision, Train, validate_settings
from kshseek.errors import KshseekError
from kshseek.lm import hardware, hub, loading, lora
from kshseek.lm.kernels import packing
from kshseek.lm.kernels.attention import AttentionFunction, PackedAttention
from kshseek.lm.prompts import Prompter, Template
from kshseek.lm.saving import BaseReference, locate_base, save_model

MAX_MICRO_BATCH_TOKENS = 4096
MICRO_BATCH_HIDDEN_STATE_BYTES = 2**27  # all activations of such a micro-batch take about 3 GB
# A GPU runs up to four such micro-batches as one. Each needs this much memory beside the weights, with its logits.
CUDA_BYTES_PER_MICRO_BATCH = 12e9
MAX_CUDA_MICRO_BATCH_FACTOR = 4
TRAINING_BYTES_PER_WEIGHT = 18  # the weight, its gradient, two Adam moments and a bf16 copy


class LanguageModel:
    """The model that `train` returns and `generate` takes.

    Attributes
    ----------
    network : transformers.PreTrainedModel or peft.PeftModel
        The PyTorch module.
    tokenizer : transformers.PreTrainedTokenizerBase
    prompter : Prompter
        Converts rows to tokens.
    precision : {"bf16", "fp32"}
        The precision that is used on this machine.
    losses : list of float
        The loss at each training step. It is NaN for a batch of which every row was skipped.
    fitting : dict
        The number of training rows that exceeded max_length and were skipped ("left_out") or truncated ("cut").
    """

    def __init__(self, spec: ModelSpec, settings: Train, seed: int = 0) -> None:
        """Load the weights on the CPU in fp32. `seed` determines those that are random."""
        self.name = spec.name
        self.device = hardware.select_device()
        self.precision = hardware.resolve_precision(settings.precision)
        self.dtype = hardware.DTYPES[self.precision]
        self.losses: list[float] = []
        self.fitting = {"left_out": 0, "cut": 0}

        self.config = loading.load_model_config(spec)
        self.tokenizer = loading.load_tokenizer(spec.versioned_name)
        self.prompter = Prompter(self.tokenizer, self.config, settings.template, settings.max_length)
        self.supports_packing = packing.supports_packing(self.config)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            # Under an adapter, this is the `transformers` model inside `network`. Otherwise it is `network`.
            self.base_network = loading.load_base_network(spec, self.config, self.tokenizer)
            self.base_reference: BaseReference | None = None
            if spec.mode == "lora":
                self.base_reference = locate_base(spec, self.base_network)
            self.network = self._apply_adapter(spec, settings)
        loading.check_vocabulary_size(self.name, self.network, self.tokenizer)
        self.network.eval()  # also for training: nanoGPT has no dropout, and paired runs must not differ by it
        if settings.freeze_embeddings:
            for module in self.network.modules():
                if isinstance(module, torch.nn.Embedding):
                    module.requires_grad_(False)

    def __repr__(self) -> str:
        return f"<{self.name}, {self.parameter_count / 1e6:.0f}M parameters, on {self.device}>"

    @property
    def parameter_count(self) -> int:
        """The number of parameters outside the adapter."""
        named_parameters = self.network.named_parameters()
        return sum(parameter.numel() for name, parameter in named_parameters if not lora.is_adapter_parameter(name))

    @property
    def hidden_state_bytes(self) -> int:
        """The size of one token's hidden states, summed over the layers."""
        config = self.config.get_text_config()
        return config.num_hidden_layers * config.hidden_size * self.dtype.itemsize

    @property
    def micro_batch_tokens(self) -> int:
        """The number of tokens in one forward pass."""
        token_count = min(MAX_MICRO_BATCH_TOKENS, MICRO_BATCH_HIDDEN_STATE_BYTES // self.hidden_state_bytes)
        if self.device.type != "cuda":
            return token_count
        # The total memory, since the free memory varies and the micro-batches determine the rounding.
        available_bytes = torch.cuda.get_device_properties(self.device).total_memory
        for parameter in self.network.parameters():
            bytes_per_weight = TRAINING_BYTES_PER_WEIGHT if parameter.requires_grad else self.dtype.itemsize
            available_bytes -= bytes_per_weight * parameter.numel()
        factor = int(available_bytes // CUDA_BYTES_PER_MICRO_BATCH)
        return token_count * max(1, min(factor, MAX_CUDA_MICRO_BATCH_FACTOR))

    def get_trainable_parameters(self) -> dict[str, Tensor]:
        return {name: parameter for name, parameter in self.network.named_parameters() if parameter.requires_grad}

    def to_device(self, *, training: bool = False) -> LanguageModel:
        """Move the network to `device`, and cast its parameters to `dtype`. Buffers keep their dtype.

        With `training`, only frozen matrices are cast: the optimizer needs fp32, and autocast does the rest.
        """
        for parameter in self.network.parameters():
            if training and (parameter.requires_grad or parameter.ndim == 1):
                # The copy detaches the parameter from the memory-mapped checkpoint, which `save` may replace.
                parameter.data = parameter.data.to(self.device, torch.float32, copy=True)
            else:
                parameter.data = parameter.data.to(self.device, self.dtype)
        self.network.to(self.device)
        return self

    def save(self, folder: str | Path) -> None:
        """Write the model, or its LoRA adapter, in the Hugging Face format.

        Parameters
        ----------
        folder : str or Path
            A directory that is new, is empty, or has a model that kshseek saved, which this one replaces.
        """
        save_model(self, Path(folder).expanduser().resolve())

    def compute_logits(self, sequences: list[list[int]], start_positions: list[int]) -> Tensor:
        """Return the next-token logits of each sequence from its start position on, concatenated."""
        attention = PackedAttention([len(sequence) for sequence in sequences], self.device)
        token_start_positions = torch.tensor(start_positions, device=self.device)[attention.sequence_indices]
        [output_indices] = (attention.positions >= token_start_positions).nonzero(as_tuple=True)
        token_tensors = [torch.tensor(sequence) for sequence in sequences]
        if self.supports_packing:
            return self.compute_packed_logits(
                tokens=torch.cat(token_tensors).to(self.device),
                positions=attention.positions,
                attention_function=attention,
                output_indices=output_indices,
            )

        # Padding on the right needs no attention mask, because the model is causal.
        input_ids = pad_sequence(token_tensors, batch_first=True).to(self.device)
        logits = self.network(input_ids=input_ids, use_cache=False).logits
        return logits[attention.sequence_indices[output_indices], attention.positions[output_indices]]

    def compute_packed_logits(
        self, tokens: Tensor, positions: Tensor, attention_function: AttentionFunction, output_indices: Tensor
    ) -> Tensor:
        """Call `kernels.packing.compute_packed_logits`, or its padded variant on a CPU."""
        inputs = (tokens, positions, attention_function, output_indices)
        if self.device.type == "cpu":
            return packing.compute_bucketed_logits(self.base_network, *inputs)
        return packing.compute_packed_logits(self.base_network, *inputs)

    def _apply_adapter(self, spec: ModelSpec, settings: Train) -> Any:
        """Return `base_network` with a new, a saved or a merged adapter, or with none, as `spec` requires."""
        name = spec.versioned_name
        if not (spec.pretrained and hub.is_adapter(name)):
            if spec.mode == "lora":
                return lora.add_adapter(self.base_network, settings.lora_rank)
            return self.base_network

        network = lora.load_adapter(self.base_network, name)
        if spec.mode != "lora":
            return lora.merge_adapter(network)
        saved_rank = network.active_peft_config.r
        if "lora_rank" in settings.model_fields_set and settings.lora_rank != saved_rank:
            raise KshseekError(f"lora_rank is {settings.lora_rank}, but the adapter {name!r} has rank {saved_rank}")
        return network


def load_model(
    name: str | Path,
    *,
    template: Template | None = None,
    max_length: int | None = None,
    precision: Precision | None = None,
) -> LanguageModel:
    """Load a model or a LoRA adapter for inference.

    Parameters
    ----------
    name : str or Path
        A Hub id, optionally with `@revision`, or a directory.
    template, max_length, precision : optional
        As for `train`. Each defaults to the value that the model was saved with, if kshseek saved it.
    """
    name = hub.expand_name(name)
    spec = ModelSpec(name=name, mode="lora" if hub.is_adapter(name) else "finetune")
    settings = resolve_settings(spec, {"template": template, "max_length": max_length, "precision": precision})
    return LanguageModel(spec, settings).to_device()


def resolve_settings(spec: ModelSpec, arguments: dict[str, Any]) -> Train:
    """Validate `arguments`. One that is None takes the value that the model was saved with, or else the default."""
    overrides = {name: value for name, value in arguments.items() if value is not None}
    return validate_settings(Train, **hub.read_saved_settings(spec.versioned_name) | overrides)


def check_model(spec: ModelSpec, settings: Train) -> None:
    """Download and open every file of a model, and raise `KshseekError` if it cannot be used with `settings`."""
    if spec.pretrained:
        LanguageModel(spec, settings)
    else:  # initializing random weights is slow, and reads no file
        tokenizer = loading.load_tokenizer(spec.versioned_name)
        Prompter(tokenizer, loading.load_model_config(spec), settings.template, settings.max_length)
