"""An experiment's pruners and detectors by name, each with the settings that it has parameters for."""

import functools
import traceback
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from kshseek.config import Config, Plugin, Settings
from kshseek.errors import KshseekError
from kshseek.files import hash_values
from kshseek.grid.plugin_loading import hash_plugin_code, load_function
from kshseek.grid.runs import PAPER
from kshseek.methods.detection import DETECTORS
from kshseek.methods.plugins import Detector, bind_detector, bind_pruner, find_unused_settings
from kshseek.methods.pruning import PRUNERS, prune


class Method(NamedTuple):
    """A pruner or a detector. A built-in one has no parameters and no `plugin_hash`."""

    function: Callable[..., Any]
    parameters: Mapping[str, Any] = {}
    plugin_hash: str | None = None  # of the plug-in's code and parameters


class Registry:
    """The built-in methods and a config's plug-ins. A plug-in with a built-in's name, such as "paper", replaces it.

    Creating a registry imports the plug-ins, which runs their code.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.pruners = _load_methods(PRUNERS, config.pruners)
        self.detectors = _load_methods(DETECTORS, config.detectors)
        _warn_of_unused_settings(self.pruners[PAPER], "pruner", self._get_pruner_settings(budget=None))
        _warn_of_unused_settings(self.detectors[PAPER], "detector", _get_explicit_values(config, config.detect))

    def run_pruner(
        self, name: str, sources: dict[str, pd.DataFrame], protect: str | None, budget: float | None
    ) -> pd.DataFrame:
        """Return the rows that a pruner removes, as `prune(...).removed`."""
        method = self.pruners[name]
        pruner = bind_pruner(method.function, self._get_pruner_settings(budget), method.parameters)
        return prune(sources, protect, method=pruner, budget=budget).removed

    def is_built_in_pruner(self, name: str) -> bool:
        return self.pruners[name].plugin_hash is None

    def hash_pruner(self, name: str, budget: float | None) -> str:
        """Hash all that determines a pruner's result, apart from the rows and kshseek's code."""
        return hash_values(_hash_method(name, self.pruners[name], self._get_pruner_settings(budget)), budget)

    def get_detector(self, name: str, model: str | None = None) -> Detector:
        """Return a detector as `g(answers, sources, protect)`. K1 defaults to the top-k of `model`."""
        method = self.detectors[name]
        return bind_detector(method.function, self._get_detector_settings(model), method.parameters)

    def hash_detector_plugins(self, model: str) -> dict[str, str]:
        """Hash each custom detector with the settings that it receives."""
        settings = self._get_detector_settings(model)
        return {name: _hash_method(name, self.detectors[name], settings) for name in self.config.detectors}

    def _get_pruner_settings(self, budget: float | None) -> dict[str, Any]:
        settings = _get_explicit_values(self.config, self.config.prune)
        for name in ("protect", "anchor", "doses", "budget"):
            settings.pop(name, None)
        if budget is not None:
            settings["budget"] = budget
        return settings

    def _get_detector_settings(self, model: str | None) -> dict[str, Any]:
        config = self.config
        settings = _get_explicit_values(config, config.detect)
        if "m" in config.generate.model_fields_set:
            settings["m"] = config.generate.m
        if model is not None and (config.models[model].top_k or "top_k" in config.generate.model_fields_set):
            settings["k1"] = config.get_detection_k1(model)
        return settings


def _get_explicit_values(config: Config, section: Settings) -> dict[str, Any]:
    """Return the values that the profile or the user set. For the others, a plug-in's own defaults apply."""
    values = section.model_dump(exclude_unset=True, exclude_none=True)
    return values | config.model_dump(include={"lemmatizer"}, exclude_unset=True)


def _load_methods(built_ins: Mapping[str, Callable[..., Any]], plugins: Mapping[str, Plugin]) -> dict[str, Method]:
    methods = {name: Method(function) for name, function in built_ins.items()}
    for name, plugin in plugins.items():
        function = _wrap_errors(load_function(plugin.function), plugin.function)
        plugin_hash = hash_values(hash_plugin_code(plugin.function), plugin.model_dump(mode="json"))
        methods[name] = Method(function, plugin.parameters, plugin_hash)
    return methods


def _wrap_errors(function: Callable[..., Any], spec: str) -> Callable[..., Any]:
    """Return the function with its exceptions converted to errors that name the plug-in and the line."""
    if isinstance(function, functools.partial):  # it must stay a partial, or the settings would replace its keywords
        return functools.partial(_wrap_errors(function.func, spec), *function.args, **function.keywords)

    @functools.wraps(function)
    def call_plugin(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except Exception as error:  # the user's code may raise anything
            plugin_frames = traceback.extract_tb(error.__traceback__)[1:]
            location = f" in line {plugin_frames[0].lineno} of its cell or file" if plugin_frames else ""
            raise KshseekError(f"{spec} failed{location}: {type(error).__name__}: {error}") from error

    return call_plugin


def _hash_method(name: str, method: Method, settings: dict[str, Any]) -> str:
    unused_names = find_unused_settings(method.function, settings)
    used_settings = {key: value for key, value in settings.items() if key not in unused_names}
    return hash_values(name, method.plugin_hash, used_settings)


def _warn_of_unused_settings(method: Method, kind: str, settings: dict[str, Any]) -> None:
    """The settings are meant for the paper's method, so a replacement must not ignore them silently."""
    unused_names = find_unused_settings(method.function, settings)
    if method.plugin_hash and unused_names:
        message = f"The {kind} plugged in as {PAPER!r} has no parameter for {', '.join(unused_names)}, and ignores that"
        warnings.warn(message, stacklevel=1)
