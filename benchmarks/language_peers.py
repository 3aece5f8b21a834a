"""Training and generation with `transformers` and CTranslate2, configured for speed."""

import tempfile
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import ctranslate2
import real_data
import torch
import transformers
from datasets import Dataset
from transformers import AutoModelForCausalLM

from kshseek import generate, train
from kshseek.config import Generate, Mode, Train
from kshseek.lm.hardware import DTYPES, resolve_precision, select_device
from kshseek.lm.lora import add_adapter
from kshseek.lm.model import LanguageModel
from kshseek.lm.prompts import Example
from kshseek.lm.training import Loss

if TYPE_CHECKING:
    from speed import Benchmark

GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROW_COUNT = 48
QUESTION_COUNT = 48
BATCH_SIZE = 16
ROWS_PER_PACK = 4  # in a longer pack, the Trainer computes more attention scores that the mask discards
IGNORED_LABEL = -100
# What kshseek also uses: no dropout, and the fused GELU.
GPT2_CONFIG = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0, "activation_function": "gelu_pytorch_tanh"}


def build_training_benchmarks(mode: Mode, loss: Loss) -> Iterator[Benchmark]:
    """One epoch, including the loading of the weights. The Trainer gets its rows already tokenized."""
    rows = real_data.read_sources()["sciq"].sample(ROW_COUNT, random_state=1)
    name = SMOLLM2 if mode == "lora" else GPT2
    train_with_kshseek = partial(train, model=name, mode=mode, loss=loss, batch_size=BATCH_SIZE)
    model = train_with_kshseek(rows[:ROWS_PER_PACK])  # also warms up the imports and the file cache
    examples = [example for example in model.prompter.encode_examples(rows) if example]
    train_with_trainer(examples[:ROWS_PER_PACK], name, mode, loss)
    implementations = {
        "kshseek": partial(train_with_kshseek, rows),
        "Trainer, packed": partial(train_with_trainer, examples, name, mode, loss),
        "matmul limit": partial(run_large_matmuls, count_matmul_operations(model, examples, loss), model.dtype),
    }
    token_count = sum(len(example.tokens) for example in examples)
    yield f"train {name}, {mode}, loss={loss}, {resolve_precision('auto')}", token_count, "Tokens", implementations


def count_matmul_operations(model: LanguageModel, examples: list[Example], loss: Loss) -> int:
    """Count the operations of the linear layers that training needs. Attention and padding are not counted."""
    token_count = sum(len(tokens) - 1 for tokens, _ in examples)
    target_count = token_count if loss == "all" else sum(len(tokens) - length for tokens, length in examples)
    output_weight = model.network.get_output_embeddings().weight
    last_mlp_name = f".{model.config.num_hidden_layers - 1}.mlp."
    operation_count = 0
    for name, module in model.network.named_modules():
        if isinstance(module, torch.nn.Linear | transformers.Conv1D):
            runs_on_targets_only = module.weight is output_weight or last_mlp_name in name
            operations_per_weight = 6 if module.weight.requires_grad else 4
            row_count = target_count if runs_on_targets_only else token_count
            operation_count += operations_per_weight * module.weight.numel() * row_count
    return operation_count


def run_large_matmuls(operation_count: int, dtype: torch.dtype) -> None:
    """Execute `operation_count` operations as matmuls of one efficient shape, with no allocation."""
    inputs = torch.ones(2048, 768, dtype=dtype, device=select_device())
    weight = inputs.new_ones(3072, 768)
    output = inputs.new_empty(len(inputs), len(weight))
    for _ in range(round(operation_count / (2 * len(inputs) * weight.numel()))):
        torch.mm(inputs, weight.T, out=output)
    output[0, 0].item()  # waits for a GPU


def train_with_trainer(examples: list[Example], name: str, mode: Mode, loss: Loss) -> None:
    precision = resolve_precision("auto")
    # With use_cache, packed rows would attend to each other.
    if mode == "lora":
        network = AutoModelForCausalLM.from_pretrained(name, dtype=DTYPES[precision], use_cache=False)
        network = add_adapter(network, Train().lora_rank)
    else:
        network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, use_cache=False, **GPT2_CONFIG)
    records = []
    for tokens, prompt_length in examples:
        labels = tokens if loss == "all" else [IGNORED_LABEL] * prompt_length + tokens[prompt_length:]
        records.append({"input_ids": tokens, "labels": labels})

    with tempfile.TemporaryDirectory() as output_directory:
        arguments = transformers.TrainingArguments(
            output_directory,
            per_device_train_batch_size=ROWS_PER_PACK,
            gradient_accumulation_steps=BATCH_SIZE // ROWS_PER_PACK,
            num_train_epochs=1,
            bf16=precision == "bf16",
            use_cpu=select_device().type == "cpu",
            optim="adamw_torch_fused",
            activation_checkpointing=False,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        collator = transformers.DataCollatorWithFlattening()
        trainer = transformers.Trainer(network, arguments, collator, Dataset.from_list(records))
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()


def train_for_generation() -> LanguageModel:
    """Return GPT-2 after 16 steps on short rows, so that it ends its answers as a fully trained model does."""
    rows = real_data.read_sources()["sciq"]
    return train(rows[rows.context.str.len() < 150][:64], GPT2, learning_rate=2e-4, batch_size=4)


def build_generation_benchmarks() -> Iterator[Benchmark]:
    """Six sampled answers to each question, with the default settings."""
    model = train_for_generation()
    questions = real_data.read_held_out_questions(QUESTION_COUNT)
    settings = Generate()
    prompts = sorted(model.prompter.encode_prompts(questions, [settings.max_new_tokens] * len(questions)), key=len)
    with tempfile.TemporaryDirectory() as directory:
        model.save(directory)
        ctranslate2.converters.TransformersConverter(directory).convert(f"{directory}/ct2")
        generator = ctranslate2.Generator(
            f"{directory}/ct2", compute_type="int8", intra_threads=torch.get_num_threads()
        )
    implementations = {
        "kshseek": partial(generate, model, questions),
        "CTranslate2, int8": partial(generate_with_ctranslate2, generator, model.tokenizer, prompts, settings),
        "transformers generate": partial(generate_with_transformers, model, prompts, settings),
    }
    yield f"generate, {model.precision}", len(questions), "Questions", implementations


def generate_with_ctranslate2(generator: Any, tokenizer: Any, prompts: list[list[int]], settings: Generate) -> None:
    generator.generate_batch(
        [tokenizer.convert_ids_to_tokens(prompt) for prompt in prompts],
        include_prompt_in_result=False,
        sampling_topk=settings.top_k,
        sampling_temperature=settings.temperature,
        max_length=settings.max_new_tokens,
        num_hypotheses=settings.m + 1,
        max_batch_size=8,
    )


def generate_with_transformers(
    model: LanguageModel, prompts: list[list[int]], settings: Generate, batch_size: int = 4
) -> None:
    model.tokenizer.pad_token = model.tokenizer.eos_token
    for start in range(0, len(prompts), batch_size):
        batch = {"input_ids": prompts[start : start + batch_size]}
        inputs = model.tokenizer.pad(batch, padding_side="left", return_tensors="pt").to(model.device)
        model.network.generate(
            **inputs,
            do_sample=True,
            top_k=settings.top_k,
            temperature=settings.temperature,
            max_new_tokens=settings.max_new_tokens,
            num_return_sequences=settings.m + 1,
        )
