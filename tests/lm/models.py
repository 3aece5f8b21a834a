"""Tiny random models with a character-level tokenizer, and invented rows to train them on."""

import pandas as pd
import tokenizers
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

from kshseek import generate, train

TINY_SHAPE = {"layers": 2, "width": 16, "heads": 2}
CHAT_TEMPLATE = "{{ bos_token }}[{{ messages[0].content }}]"
GROUPED_ATTENTION = {"num_key_value_heads": 2, "intermediate_size": 32, "head_dim": 8}
ARCHITECTURES = {
    "gpt2": {},
    "llama": GROUPED_ATTENTION,
    "qwen2": GROUPED_ATTENTION,
    "qwen3": GROUPED_ATTENTION,
    # These two do not support packing.
    "bloom": {},
    "mistral": GROUPED_ATTENTION | {"sliding_window": 8},
}


def make_rows(*rows):
    return pd.DataFrame(rows, columns=["context", "question", "answer"], dtype="str")


BOATS = make_rows(
    ("The Wren is green.", "What colour is the Wren?", "green"),
    ("", "Who rows the Teal?", "old Maud"),
    ("The Coot leaks.", "Which boat leaks?", "the Coot"),
)
SUMS = make_rows(*[("Add. " * (index % 4), f"{index} + {index**2}?", str(index + index**2)) for index in range(24)])


def create_tokenizer(special_tokens=(), chat_template=CHAT_TEMPLATE):
    """Like Llama's, it adds a start token and a space before the text."""
    characters = ["<s>", "</s>", "▁", "\n", *map(chr, range(33, 127))]
    vocabulary = {character: index for index, character in enumerate(characters)}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    backend.decoder = tokenizers.decoders.Metaspace(prepend_scheme="first")
    backend.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=chat_template
    )
    tokenizer.add_tokens(list(special_tokens), special_tokens=True)
    return tokenizer


def write_model(directory, model_type="llama", tokenizer=None, model_class=AutoModelForCausalLM, **config_values):
    """Save a random model whose weights are large enough for its context to matter. Returns `directory`."""
    tokenizer = tokenizer or create_tokenizer()
    defaults = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "initializer_range": 0.3,
        "bos_token_id": 0,
        "eos_token_id": 1,
    }
    config = transformers.AutoConfig.for_model(
        model_type, **defaults | ARCHITECTURES.get(model_type, {}) | config_values
    )
    torch.manual_seed(0)
    model_class.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def train_briefly(model, rows=BOATS, **arguments):
    return train(rows, model, **{"epochs": 3, "learning_rate": 0.01, "precision": "fp32"} | arguments)


def generate_greedily(model, **arguments):
    return generate(model, BOATS, m=1, temperature=0, max_new_tokens=10, **arguments).generated.tolist()


def generate_with_transformers(directory):
    """The greedy answers to BOATS, from the saved model and its chat template alone."""
    network = AutoModelForCausalLM.from_pretrained(directory)
    tokenizer = AutoTokenizer.from_pretrained(directory)
    answers = []
    for row in BOATS.itertuples():
        messages = [{"role": "user", "content": f"{row.context} {row.question}".strip()}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt").input_ids
        tokens = network.generate(prompt, max_new_tokens=10)[0, prompt.shape[1] :]
        answers.append(tokenizer.decode(tokens, skip_special_tokens=True).strip())
    return answers


def flatten_weights(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.get_trainable_parameters().values()])
