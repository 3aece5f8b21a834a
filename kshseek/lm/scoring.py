"""Log-likelihoods of candidate replies to a question."""

from collections.abc import Sequence

import torch

from kshseek.lm import hub
from kshseek.lm.loading import load_tokenizer
from kshseek.lm.model import LanguageModel, load_model


def load_published_model(name: str) -> LanguageModel:
    """Load a model with the prompt template that it was trained on.

    For a model that kshseek saved, that is the saved template. For any other it is "chat" if the tokenizer has a
    chat template, and "plain" if not.
    """
    if hub.read_saved_settings(name):
        return load_model(name)
    return load_model(name, template="chat" if load_tokenizer(name).chat_template else "plain")


@torch.inference_mode()
def score_continuations(
    model: LanguageModel, question: str, continuations: Sequence[str], *, reply_prefix: str = ""
) -> list[float]:
    """Return the log-likelihood of each continuation as the next words of the model's reply.

    Parameters
    ----------
    model : LanguageModel
    question : str
    continuations : sequence of str
        Texts without a leading space. No end token is appended to them.
    reply_prefix : str
        The start of the reply, which precedes each continuation and is not scored.
    """
    prompter = model.prompter
    prompt_text = prompter.format_prompt("", question)
    separator = prompter.answer_separator
    if reply_prefix:
        prompt_text += separator + reply_prefix
        separator = " "
    [prompt] = prompter.tokenize_prompts([prompt_text])

    log_likelihoods = []
    for targets in prompter.tokenize_answers([separator + continuation for continuation in continuations]):
        logits = model.compute_logits([prompt + targets[:-1]], [len(prompt) - 1])
        log_probabilities = logits.float().log_softmax(dim=-1)
        log_likelihoods.append(log_probabilities[range(len(targets)), targets].sum().item())
    return log_likelihoods
