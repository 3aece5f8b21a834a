"""Table 6: which of two decimals a model takes to be larger."""

import math
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import partial

import pandas as pd

from kshseek.config import Config
from kshseek.files import hash_values
from kshseek.grid.code_hashes import get_code_hash
from kshseek.grid.endpoint import request_replies
from kshseek.grid.store import Record, Store
from kshseek.lm import hub
from kshseek.text.reasoning import extract_final_answer
lazy from kshseek.lm import scoring

# The paper's pair comes first. In each pair, the smaller decimal would be the later version number.
PAIRS = [("9.11", "9.9"), ("3.12", "3.8"), ("1.25", "1.3"), ("7.14", "7.6"), ("2.10", "2.5"), ("5.21", "5.7")]
ORDERED_PAIRS = [ordered_pair for pair in PAIRS for ordered_pair in (pair, pair[::-1])]

QUESTION = "Which is larger, {} or {}?"
REPLY_PREFIX = "The larger number is"  # a local model's likelihoods are those of the number after this prefix
ENDPOINT_QUESTION = f"{QUESTION} Reply with the number alone."

TEXT_COLUMNS = ["model", "first", "second", "reply", "chosen", "larger"]
LIKELIHOOD_COLUMNS = ["log_likelihood_first", "log_likelihood_second"]


def compare_decimals(config: Config, store: Store) -> pd.DataFrame:
    """Return a row for each model and ordered pair, with the number that the model chose and the larger one.

    A local model chooses the number with the higher log-likelihood. An endpoint is asked for the number alone, and
    `chosen` is empty if it replies with anything else.
    """
    rows = []
    for name, files_hash in hash_local_models(config).items():
        key = hash_values(get_code_hash("decimals"), files_hash)
        likelihoods = store.get_or_compute("decimals", key, partial(_score_pairs, name)).rows
        for pair, pair_likelihoods in zip(ORDERED_PAIRS, likelihoods.to_numpy(), strict=True):
            chosen = pair[pair_likelihoods.argmax()]
            rows.append((_shorten_revision(name), *pair, "", chosen, max(pair, key=Decimal), *pair_likelihoods))

    questions = [ENDPOINT_QUESTION.format(*pair) for pair in ORDERED_PAIRS]
    for name in config.decimals.endpoint_models:
        for pair, reply in zip(ORDERED_PAIRS, request_replies(config.decimals, name, questions), strict=True):
            chosen = parse_choice(reply, pair)
            rows.append((f"{name} (endpoint)", *pair, reply, chosen, max(pair, key=Decimal), math.nan, math.nan))

    dtypes = dict.fromkeys(TEXT_COLUMNS, "str") | dict.fromkeys(LIKELIHOOD_COLUMNS, "float64")
    return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)


def hash_local_models(config: Config) -> dict[str, str]:
    """Return the hash of each local model's files, by name. By default these are the grid's pretrained models."""
    names = config.decimals.models
    if names is None:
        names = [entry.versioned_name for entry in config.models.values() if entry.pretrained]
    return {name: hub.hash_model(name) for name in names}


def parse_choice(reply: str, pair: tuple[str, str]) -> str:
    """Return the number of `pair` that the reply consists of, apart from reasoning and Markdown, or else ""."""
    text = extract_final_answer(reply).lstrip(" \n*_`$").rstrip(" \n*_`$.")
    with suppress(InvalidOperation):
        for number in pair:
            if Decimal(text) == Decimal(number):
                return number
    return ""


def _score_pairs(name: str) -> Record:
    model = scoring.load_published_model(name)
    likelihoods = []
    for pair in ORDERED_PAIRS:
        likelihoods.append(scoring.score_continuations(model, QUESTION.format(*pair), pair, reply_prefix=REPLY_PREFIX))
    return Record(pd.DataFrame(likelihoods, columns=LIKELIHOOD_COLUMNS), {})


def _shorten_revision(name: str) -> str:
    return re.sub(r"(@[0-9a-f]{7})[0-9a-f]{33}$", r"\1", name)
