"""Generating an answer, and m further samples, for each question."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from kshseek.config import Generate, Precision, validate_settings
from kshseek.data import as_cqa
from kshseek.errors import KshseekError
from kshseek.lm.decoding import create_noise_seeds, sample_answers
from kshseek.lm.loading import get_end_tokens
from kshseek.lm.model import LanguageModel, load_model
from kshseek.lm.prompts import Template
from kshseek.progress import create_progress_bar

MIN_CACHE_BYTES = 2**30  # for the keys and values of one batch
MAX_CACHE_BYTES = 2**32
MAX_BATCH_SIZE = 256  # bounds the memory of the logits
REASONING_TOKEN = re.compile("think|thought|reason", re.IGNORECASE)
DEFAULTS = Generate()


def generate(
    model: LanguageModel | str | Path,
    questions: pd.DataFrame,
    *,
    seed: int = 0,
    m: int = DEFAULTS.m,
    top_k: int = DEFAULTS.top_k,
    temperature: float = DEFAULTS.temperature,
    max_new_tokens: int = DEFAULTS.max_new_tokens,
    template: Template | None = None,
    max_length: int | None = None,
    precision: Precision | None = None,
) -> pd.DataFrame:
    """Sample an answer to each question, and `m` more for the detector.

    Parameters
    ----------
    model : LanguageModel, str or Path
        The result of `train`, or the Hub id (optionally with `@revision`) or directory of a model or LoRA adapter.
    questions : DataFrame or datasets.Dataset
        Rows with `question` and optionally `context`.
    seed : int
        A question's random numbers depend on `seed` and on its text, never on the other questions.
    m : int
        The number of samples besides the first answer.
    top_k : int
        Each token is sampled from the `top_k` most probable ones.
    temperature : float
        The softmax temperature. 0 is greedy decoding.
    max_new_tokens : int
        The maximum number of tokens in an answer.
    template, max_length, precision : optional
        As for `train`, and only if `model` is a name or directory. They default to the values it was saved with.

    Returns
    -------
    DataFrame
        The questions with `generated` (the paper's A0) and `samples` (a list of `m` answers). A question that exceeds
        `max_length` even without its context gets "" and no samples. `.attrs["fitting"]` counts those ("left_out"),
        and the questions whose context was truncated ("cut").
    """
    settings = validate_settings(Generate, m=m, top_k=top_k, temperature=temperature, max_new_tokens=max_new_tokens)
    questions = as_cqa(questions, "questions", require_answer=False)
    if not isinstance(model, LanguageModel):
        model = load_model(model, template=template, max_length=max_length, precision=precision)
    elif (template, max_length, precision) != (None, None, None):
        raise KshseekError(
            "A trained model keeps its template, max_length and precision; to change them, pass its name or directory"
        )

    prompter = model.prompter
    answer_count = settings.m + 1
    step_count = min(settings.max_new_tokens, prompter.max_positions)
    fitting = Counter[str]()
    answer_budgets = prompter.compute_answer_budgets(questions, step_count)
    prompts = prompter.encode_prompts(questions, answer_budgets, "questions", fitting)
    texts = list(zip(questions.context, questions.question, strict=True))

    answers = [[""] for _ in prompts]
    question_count = len(prompts) - fitting["left_out"]
    with create_progress_bar(None, "answering", total=question_count, unit="question") as progress_bar:
        for batch in _batch_by_length(model, prompts, answer_count * step_count):
            noise_seeds = [create_noise_seeds(seed, *texts[index], answer_count, step_count) for index in batch]
            tokens = sample_answers(model, [prompts[index] for index in batch], np.stack(noise_seeds), settings)
            for index, question_answers in zip(batch, _decode_answers(model, tokens), strict=True):
                answers[index] = question_answers
            progress_bar.update(len(batch))

    result = questions.assign(
        generated=pd.array([question_answers[0] for question_answers in answers], dtype="str"),
        samples=[question_answers[1:] for question_answers in answers],
    )
    result.attrs["fitting"] = dict(fitting)
    return result


def _batch_by_length(model: LanguageModel, prompts: list[list[int]], new_token_count: int) -> Iterator[list[int]]:
    """Yield the indices of non-empty prompts of similar length, as many at a time as fit in the key-value cache."""
    # Each decoding step reads all weights, however few answers remain, so a larger model needs larger batches.
    cache_bytes = min(max(model.parameter_count * model.dtype.itemsize, MIN_CACHE_BYTES), MAX_CACHE_BYTES)
    if model.device.type == "cuda":
        cache_bytes = MAX_CACHE_BYTES
    max_cached_tokens = cache_bytes // (2 * model.hidden_state_bytes)
    indices = [index for index, prompt in enumerate(prompts) if prompt]
    batch: list[int] = []
    for index in sorted(indices, key=lambda index: len(prompts[index])):
        cached_token_count = (len(batch) + 1) * (len(prompts[index]) + new_token_count)
        if batch and (cached_token_count > max_cached_tokens or len(batch) == MAX_BATCH_SIZE):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def _decode_answers(model: LanguageModel, tokens: np.ndarray) -> list[list[str]]:
    """Decode without end tokens and special tokens. Reasoning markers stay, so that scoring can skip the reasoning."""
    tokenizer = model.tokenizer
    omitted_tokens = get_end_tokens(model.network, tokenizer)
    for token_id, added_token in tokenizer.added_tokens_decoder.items():
        if added_token.special and not REASONING_TOKEN.search(added_token.content):
            omitted_tokens.append(token_id)
    is_text = ~np.isin(tokens, omitted_tokens)

    answers = []
    for question_tokens, question_mask in zip(tokens, is_text, strict=True):
        sequences = [sequence[mask].tolist() for sequence, mask in zip(question_tokens, question_mask, strict=True)]
        answers.append([tokenizer.decode(sequence).strip() for sequence in sequences])
    return answers
