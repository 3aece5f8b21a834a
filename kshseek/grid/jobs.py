"""One run as a self-contained job: train a model, then answer the test sets."""

import hashlib
import os
import time
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
lazy import safetensors.torch

from kshseek.config import Generate, ModelSpec, Train
from kshseek.errors import KshseekError
from kshseek.files import hash_values, write_atomically
from kshseek.grid.code_hashes import get_code_hash
from kshseek.grid.store import Record, Store
from kshseek.lm import hub
lazy from kshseek.lm import generation, training
lazy from kshseek.lm.hardware import describe_device
lazy from kshseek.lm.model import LanguageModel


class ResolvedModel(NamedTuple):
    """A model of the config, with the hash of its files and the precision that training will use."""

    spec: ModelSpec
    files_hash: str
    train_settings: Train
    generate_settings: Generate


class JobResult(NamedTuple):
    training: Record  # the loss of each step
    answers: dict[str, Record]  # by test set


@dataclass(frozen=True, eq=False)
class Job:
    """All that a run needs, so that it can be sent to another process or machine.

    Attributes
    ----------
    name : str
        For progress messages.
    model : ResolvedModel
    seed : int
    sources : dict of DataFrame
        The training rows before pruning.
    skipped_rows : list of (source, position)
        The pruned rows. They are dropped from the unpruned run's batches, so that the two runs stay paired.
    test_sets : dict of DataFrame
    source_hashes, test_set_hashes : dict of str
        `hash_rows` of each frame. They are passed in because many jobs share the same frames.
    step_count : int, optional
        The number of optimizer steps, in place of the number of epochs.
    """

    name: str
    model: ResolvedModel
    seed: int
    sources: dict[str, pd.DataFrame]
    skipped_rows: list[tuple[str, int]]
    test_sets: dict[str, pd.DataFrame]
    source_hashes: dict[str, str]
    test_set_hashes: dict[str, str]
    step_count: int | None = None

    @cached_property
    def training_key(self) -> str:
        """The cache key of the losses and weights. It depends on the content of the model and rows, not their names."""
        skipped_positions = defaultdict(list)
        for name, position in self.skipped_rows:
            skipped_positions[name].append(position)
        return hash_values(
            get_code_hash("training"),
            self.model.spec.model_dump(exclude={"name", "revision"}),
            self.model.files_hash,
            self.model.train_settings.model_dump(),
            self.seed,
            self.step_count,
            [(self.source_hashes[name], skipped_positions[name]) for name in self.sources],
        )

    @cached_property
    def answer_keys(self) -> dict[str, str]:
        """The cache key of the answers to each test set."""
        shared_key = hash_values(get_code_hash("answers"), self.training_key, self.model.generate_settings.model_dump())
        return {name: hash_values(shared_key, self.test_set_hashes[name]) for name in self.test_sets}

    def load_result(self, store: Store) -> JobResult | None:
        """Return the cached result, or None if any part of it is missing."""
        training_record = store.get("training", self.training_key)
        if training_record is None:
            return None
        answers = {}
        for name, key in self.answer_keys.items():
            record = store.get("answers", key)
            if record is None:
                return None
            answers[name] = record
        return JobResult(training_record, answers)

    def save_result(self, store: Store, result: JobResult) -> None:
        """Cache a result that was computed with another store."""
        store.put("training", self.training_key, result.training)
        for name, key in self.answer_keys.items():
            store.put("answers", key, result.answers[name])

    def execute(self, store: Store) -> JobResult:
        """Compute what the store lacks. A second process with the same job waits, and then reads the result."""
        with store.lock(self.training_key):
            result = self.load_result(store)
            if result is None:
                self._check_model_files()
                model = self._load_trained_model(store) or self._train_model(store)
                for name, key in self.answer_keys.items():
                    if store.get("answers", key) is None:
                        store.put("answers", key, self._generate_answers(model, name))
                result = self.load_result(store)
        assert result is not None
        return result

    def _check_model_files(self) -> None:
        spec = self.model.spec
        if hub.hash_model(spec.versioned_name) != self.model.files_hash:
            raise KshseekError(
                f"The files of {spec.name} on this machine differ from those that the run was set up with"
            )

    def _load_trained_model(self, store: Store) -> LanguageModel | None:
        path = store.get_weights_path(self.training_key)
        training_record = store.get("training", self.training_key)
        if training_record is None or not path.exists():
            return None
        if _hash_file(path) != training_record.metadata["weights"]:
            warnings.warn(f"The weights {path.name} are damaged and will be trained again", stacklevel=2)
            return None
        os.utime(path)  # eviction is by least recent use
        model = LanguageModel(self.model.spec, self.model.train_settings, self.seed).to_device()
        model.network.load_state_dict(safetensors.torch.load_file(path), strict=False)  # frozen weights are not saved
        return model

    def _train_model(self, store: Store) -> LanguageModel:
        start_time = time.monotonic()
        checkpoint_path = store.get_checkpoint_path(self.training_key)
        model = training.fit_model(
            self.sources,
            self.model.spec,
            self.model.train_settings,
            self.seed,
            set(self.skipped_rows),
            self.step_count,
            checkpoint_path,
        )
        weights_hash = _save_weights(model, store.get_weights_path(self.training_key))

        metadata = _describe_execution(model, start_time)
        metadata["weights"] = weights_hash
        metadata["fitting"] = model.fitting
        store.put("training", self.training_key, Record(pd.DataFrame({"loss": model.losses}), metadata))
        checkpoint_path.unlink(missing_ok=True)
        store.evict_files()
        return model

    def _generate_answers(self, model: LanguageModel, test_set: str) -> Record:
        start_time = time.monotonic()
        settings = self.model.generate_settings.model_dump()
        answers = generation.generate(model, self.test_sets[test_set], seed=self.seed, **settings)
        metadata = _describe_execution(model, start_time)
        metadata["fitting"] = answers.attrs["fitting"]
        return Record(answers[["generated", "samples"]], metadata)


def _save_weights(model: LanguageModel, path: Path) -> str:
    """Stream the trainable weights to `path` and return its hash. Serializing in memory would copy them twice."""
    weights = {name: weight.detach().cpu() for name, weight in model.get_trainable_parameters().items()}
    with write_atomically(path) as temporary_path:
        temporary_path.touch()
        default_mode = temporary_path.stat().st_mode
        try:
            safetensors.torch.save_file(weights, temporary_path)
        except safetensors.SafetensorError as error:  # such as a full disk
            raise OSError(error) from error
        temporary_path.chmod(default_mode)  # save_file sets mode 0600, which other users of the store cannot read
        return _hash_file(temporary_path)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _describe_execution(model: LanguageModel, start_time: float) -> dict[str, Any]:
    return {
        "parameters": model.parameter_count,
        "device": describe_device(model.device),
        "precision": str(model.dtype).removeprefix("torch."),
        "seconds": round(time.monotonic() - start_time, 1),
        "versions": {name: version(name) for name in ("torch", "transformers")},
    }
