"""Calling a pruner or a detector, built-in or custom: which settings it receives, and what it must return."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kshseek.config import Detect, Generate, Prune, format_unknown_name
from kshseek.errors import KshseekError
from kshseek.methods.mix import Frames, reset_indexes
from kshseek.methods.removals import has_partners

type Pruner = Callable[..., pd.DataFrame]  # f(sources, protect) -> frame of `source` and `row`
type Detector = Callable[..., Any]  # g(answers, sources, protect) -> one boolean for each answer
type Keywords = Mapping[str, Any]

PRUNER_DEFAULTS = Prune().model_dump() | {"lemmatizer": "simplemma"}
DETECTOR_DEFAULTS = Detect(k1=Generate().top_k).model_dump() | {"m": Generate().m, "lemmatizer": "simplemma"}


def bind_pruner(function: Pruner, settings: Keywords, parameters: Keywords | None = None) -> Pruner:
    """Return `function` as f(sources, protect), with the settings that it has parameters for.

    A parameter takes the first value that exists: from `parameters`, from `settings`, the function's default, or the
    paper's value. Names match regardless of case and underscores, and α matches alpha.

    Parameters
    ----------
    function : callable
        The keywords of a `functools.partial` count as `parameters`. A function with `**keywords` receives all of
        `settings`.
    settings : mapping
        Only the settings that the user or the profile has set.
    parameters : mapping, optional
        The plug-in's own keyword arguments.
    """
    return _bind_keywords(function, ("sources", "protect"), parameters or {}, settings, PRUNER_DEFAULTS)


def bind_detector(function: Detector, settings: Keywords, parameters: Keywords | None = None) -> Detector:
    """Return `function` as g(answers, sources, protect), by the rule of `bind_pruner`."""
    return _bind_keywords(function, ("answers", "sources", "protect"), parameters or {}, settings, DETECTOR_DEFAULTS)


def find_unused_settings(function: Callable[..., Any], settings: Keywords) -> list[str]:
    """Return the names in `settings` that `function` has no parameter for."""
    signature = inspect.signature(function)
    return [name for name in settings if _match_keyword(name, signature) is None]


def run_pruner(pruner: Pruner, sources: Frames, protect: str | None) -> pd.DataFrame:
    """Call a bound pruner on copies that are indexed from 0, and validate its result."""
    removals = pruner(reset_indexes(sources), protect)
    if not isinstance(removals, pd.DataFrame):
        raise KshseekError(f"A pruner must return a DataFrame of `source` and `row`, not a {type(removals).__name__}")
    if len(removals) == 0:
        removals = removals.assign(source=None, row=0)
    if not {"source", "row"} <= set(removals.columns) or not removals.columns.is_unique:
        raise KshseekError(f"A pruner must return the columns `source` and `row`, once each; got {list(removals)}")

    for name, row in zip(removals.source, removals.row, strict=True):
        _check_row_exists(name, row, sources)
    if has_partners(removals):
        for name, row in removals[["partner_source", "partner_row"]].dropna().itertuples(index=False):
            _check_row_exists(name, row, sources)
    if (removals.source == protect).any():
        raise KshseekError(f"The pruner selected rows of {protect!r}, which is protected")
    return removals.astype({"source": object, "row": int}).reset_index(drop=True)


def run_detector(detector: Detector, answers: pd.DataFrame, sources: Frames, protect: str | None) -> np.ndarray:
    """Call a bound detector on copies that are indexed from 0, and validate its result."""
    answers = answers.reset_index(drop=True)
    samples = answers.get("samples", [()] * len(answers))
    answers["samples"] = pd.Series(map(list, samples), dtype=object)  # pandas does not copy the lists in cells
    answer_count = len(answers)

    result = detector(answers, reset_indexes(sources), protect)
    if isinstance(result, pd.Series) and set(result.index) == set(range(answer_count)):
        result = result.sort_index()  # the detector may have sorted or grouped the answers
    flags = np.asarray(result, object)
    if flags.shape != (answer_count,):
        actual = f"{len(flags)} values" if flags.ndim == 1 else f"a {type(result).__name__} of shape {flags.shape}"
        raise KshseekError(f"A detector must return one boolean for each of the {answer_count} answers, not {actual}")
    for position, flag in enumerate(flags):
        if not pd.api.types.is_bool(flag):
            raise KshseekError(f"A detector must return True or False; got {flag!r} for answer {position}")
    return flags.astype(bool)


def _bind_keywords(
    function: Callable[..., Any],
    positional_names: tuple[str, ...],
    parameters: Keywords,
    settings: Keywords,
    paper_defaults: Keywords,
) -> Callable[..., Any]:
    signature = inspect.signature(function)
    keywords: dict[str, Any] = {}
    for name, value in paper_defaults.items():
        parameter = signature.parameters.get(_match_keyword(name, signature) or name)
        if parameter is not None and parameter.default is parameter.empty:
            keywords[parameter.name] = value
    for name, value in settings.items():
        keyword = _match_keyword(name, signature)
        if keyword is not None:
            keywords[keyword] = value
    if isinstance(function, partial):
        keywords |= function.keywords
    for name, value in parameters.items():
        keywords[_match_keyword(name, signature) or name] = value

    try:
        signature.bind(*positional_names, **keywords)
    except TypeError as error:
        function_name = getattr(function, "__name__", "The function")
        raise KshseekError(
            f"{function_name}({', '.join(signature.parameters)}) cannot be called with "
            f"({', '.join([*positional_names, *keywords])}): {error}"
        ) from None
    return partial(function, **keywords)


def _match_keyword(name: str, signature: inspect.Signature) -> str | None:
    """Return the keyword under which a function accepts the setting `name`, if it does."""
    if name in signature.parameters:
        return name
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:  # always the last parameter
            return name
        if _normalize_name(parameter.name) == _normalize_name(name):
            return parameter.name
    return None


def _normalize_name(name: str) -> str:
    return name.lower().replace("α", "alpha").replace("_", "")


def _check_row_exists(name: Any, row: Any, sources: Frames) -> None:
    if name not in list(sources):  # a list, because `name` may be unhashable
        unknown_source = format_unknown_name(str(name), list(map(str, sources)), "source")
        raise KshseekError(f"The pruner returned an {unknown_source}")
    row_count = len(sources[name])
    is_number = pd.api.types.is_integer(row) or pd.api.types.is_float(row)
    if not (is_number and row % 1 == 0 and 0 <= row < row_count):
        raise KshseekError(f"The pruner returned row {row!r} of {name!r}, whose rows are numbered 0 to {row_count - 1}")
