"""Top-k sampling of several answers to each prompt."""

import numpy as np
import torch
from torch import Tensor

from kshseek.config import Generate
from kshseek.errors import KshseekError
from kshseek.files import derive_seed
from kshseek.lm.batching import split_into_micro_batches
from kshseek.lm.kernels.prefix_cache import PrefixCacheDecoder
from kshseek.lm.loading import get_end_tokens
from kshseek.lm.model import LanguageModel


@torch.inference_mode()
def sample_answers(
    model: LanguageModel, prompts: list[list[int]], noise_seeds: np.ndarray, settings: Generate
) -> np.ndarray:
    """Return the sampled tokens, padded with end tokens. Like `noise_seeds`, they are [question, answer, step]."""
    question_count, answer_count, step_count = noise_seeds.shape
    decoder: PrefixCacheDecoder | UncachedDecoder
    if model.supports_packing:
        decoder = PrefixCacheDecoder(model, prompts, answer_count, step_count)
    else:
        decoder = UncachedDecoder(model, prompts)
    end_tokens = get_end_tokens(model.network, model.tokenizer)
    prompt_lengths = np.array([[len(prompt)] for prompt in prompts])

    tokens = np.full(noise_seeds.shape, end_tokens[0])
    is_active = np.ones((question_count, answer_count), dtype=bool)
    for step in range(step_count):
        logits = decoder.compute_logits(tokens[:, :, :step], is_active)
        tokens[is_active, step] = sample_top_k(logits, noise_seeds[is_active, step], settings)
        is_active &= ~np.isin(tokens[:, :, step], end_tokens)
        is_active &= prompt_lengths + step < model.prompter.max_positions
        if not is_active.any():
            break
    return tokens


def sample_top_k(logits: Tensor, noise_seeds: np.ndarray, settings: Generate) -> np.ndarray:
    """Sample one token from each row of `logits`.

    This is the Gumbel-max trick: argmax(logits + temperature * noise) is distributed as softmax(logits / temperature).
    """
    top = logits.topk(min(settings.top_k, logits.shape[1]))
    top_logits = top.values.float().cpu().numpy()
    top_tokens = top.indices.cpu().numpy()
    if np.isnan(top_logits).any():
        raise KshseekError("The model's logits are NaN; train it again with a lower learning_rate")
    noise = compute_gumbel_noise(noise_seeds[:, None], top_tokens)
    best_columns = (top_logits + settings.temperature * noise).argmax(axis=1)
    return top_tokens[np.arange(len(top_tokens)), best_columns]


def create_noise_seeds(seed: int, context: str, question: str, answer_count: int, step_count: int) -> np.ndarray:
    """Return one seed for each [answer, step] of a question. They do not depend on any other question."""
    generator = np.random.default_rng(derive_seed(seed, context, question))
    return generator.integers(2**63, size=(answer_count, step_count), dtype=np.uint64)


def compute_gumbel_noise(noise_seeds: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Return standard Gumbel noise that is a function of the seed and the token. The arguments are broadcast.

    As a token's noise does not depend on its rank, two similar models mostly sample the same answers.
    """
    # The generator SplitMix64, with the token as its counter.
    bits = noise_seeds + tokens.astype(np.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    uniform = ((bits >> 12) + 0.5) / 2**52
    return -np.log(-np.log(uniform))


class UncachedDecoder:
    """Runs the whole sequence again for each new token, which works with any causal model."""

    def __init__(self, model: LanguageModel, prompts: list[list[int]]) -> None:
        self.model = model
        self.prompts = prompts

    def compute_logits(self, prefixes: np.ndarray, is_active: np.ndarray) -> Tensor:
        """Return the next-token logits of the active answers, in row-major order.

        `prefixes` has the tokens so far, as [question, answer, step], and `is_active` is [question, answer].
        """
        sequences = []  # answers with the same prefix are computed once
        sequence_indices = []
        for question, answer in np.argwhere(is_active):
            sequence = self.prompts[question] + prefixes[question, answer].tolist()
            if sequence not in sequences:
                sequences.append(sequence)
            sequence_indices.append(sequences.index(sequence))
        lengths = [len(sequence) for sequence in sequences]
        last_positions = [length - 1 for length in lengths]
        logits = []
        # Smaller micro-batches, because without packing the model computes logits at every position.
        for micro_batch in split_into_micro_batches(lengths, self.model.micro_batch_tokens // 4):
            logits.append(self.model.compute_logits(sequences[micro_batch], last_positions[micro_batch]))
        return torch.cat(logits)[sequence_indices]
