"""An experiment's directory: its location, its saved overrides, and its outputs.

Every output in the directory was made under the settings in its config.yaml. A change of settings archives them all.
"""

import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from kshseek.errors import KshseekError
from kshseek.files import get_working_directory, hash_values, write_file
from kshseek.grid import plugin_loading
from kshseek.grid.store import check_format
from kshseek.profiles import DEFAULT_PROFILE, RESOURCE_ROOT, list_profiles, read_profile, resolve_profile_path
from kshseek.trust import SENSITIVE_SETTINGS, is_trusted, trust_file

STUDY_NAME = "study"  # the directory of the committed records, to which no experiment writes
COMMAND_LINE = "the command line"
LOCK_VARIABLE = "KSHSEEK_BATCH"  # the directory whose lock this process, or the one that started it, holds
LOCK_TIMEOUT = 3  # seconds; only `kshseek run` holds the lock for longer than a few writes
SEARCHED_ARCHIVE_COUNT = 5
OUTPUT_PATTERNS = ("table_*", "figure_*", "sweep.*", "judged_answers.csv", "pruned", "notebooks/*.ipynb")

type Index = dict[str, Any]  # the content of records/index.json
type Overrides = dict[str, Any]  # values by dotted name
type OverridesByAuthor = dict[str, Overrides]  # an author is a notebook or the command line; the last one wins


class DirectoryLockedError(KshseekError):
    """Another process holds the directory's lock."""


class ExperimentDirectory:
    """The directory `out`/`experiment`. Creating this object writes nothing.

    Parameters
    ----------
    profile
        A built-in profile or a YAML file. By default the one that `experiment` last used, or else $KSHSEEK_PROFILE.
    experiment
        The directory's name, by default the profile's.
    out
        Its parent, by default $KSHSEEK_OUT or ``figures``.
    """

    def __init__(self, profile: str | None = None, experiment: str | None = None, out: str | None = None) -> None:
        name = get_directory_name(profile or get_default_profile(), experiment)
        self.path = get_output_root(out) / (f"{name}-edited" if name.lower() == STUDY_NAME else name)
        self._is_named = experiment is not None
        if profile:
            self.profile = _normalize_profile(profile)
        elif self._is_named and self._read_profile():
            self.profile = self._read_trusted_profile()
        else:
            self.profile = _normalize_profile(get_default_profile())
        suffixed_path = self.path.with_name(f"{self.path.name}-{hash_values(self.profile)[:6]}")
        if not self._is_named and (self._has_other_profile() or suffixed_path.exists()):
            self.path = suffixed_path  # two profiles have the same file name
        check_writable(self.path, is_ours=bool(self._read_profile()) or "runs" in (self.read_index() or {}))

    @property
    def records_path(self) -> Path:
        return self.path / "records"

    def lock(self) -> AbstractContextManager[None]:
        return lock_directory(self.path)

    def read_index(self) -> Index | None:
        path = self.records_path / "index.json"
        try:
            index = json.loads(path.read_bytes())
            version = index["format"]
        except OSError, ValueError, KeyError, TypeError:
            return None
        check_format(version, path)
        return index

    def has_settings(self, index: Index) -> bool:
        return self.read_index() == index and self._read_profile() == self.profile

    def read_overrides(self) -> OverridesByAuthor:
        """Return this profile's saved overrides, oldest first. Loading them runs no code."""
        if self._read_profile() != self.profile:
            return {}
        files = {path: json.loads(path.read_bytes()) for path in sorted(self.path.glob("edits/[!.]*.json"))}
        paths = sorted(files, key=lambda path: (path.stem != COMMAND_LINE, files[path].get("order", 0)))
        return {path.stem: files[path]["edits"] for path in paths}

    def load_functions(self, overrides_by_author: OverridesByAuthor) -> None:
        """Register the functions that these saved overrides name, or raise if the user did not save them here."""
        for author, overrides in overrides_by_author.items():
            if sensitive_names := _find_sensitive_names(overrides):
                path = self._get_overrides_path(author)
                self._check_trusted(path, f"sets {', '.join(sensitive_names)}")
                plugin_loading.import_functions(json.loads(path.read_bytes())["functions"])

    def save_settings(self, index: Index, overrides_by_author: OverridesByAuthor) -> None:
        """Make these the directory's settings, archiving the outputs of any others. Call with the lock held."""
        if self._has_other_profile() and not self._is_named:
            raise KshseekError(f"Another profile of the same name has just taken {self.path}. Try again.")
        if self.read_index() != index:
            self.archive_outputs(self.records_path.glob("*.parquet"))
            write_file(self.records_path / "index.json", json.dumps(index, indent=1, ensure_ascii=False) + "\n")
            write_file(self.path / "config.yaml", yaml.safe_dump(index["config"], sort_keys=False, allow_unicode=True))

        for path in self.path.glob("edits/[!.]*.json"):
            if path.stem not in overrides_by_author:
                path.unlink()
        for order, (author, overrides) in enumerate(overrides_by_author.items()):
            functions = plugin_loading.export_functions([str(value) for value in overrides.values()])
            path = self._get_overrides_path(author)
            write_file(path, json.dumps({"edits": overrides, "order": order, "functions": functions}))
            if _find_sensitive_names(overrides):
                trust_file(path)
        write_file(self._profile_path, self.profile)
        if _is_sensitive_profile(self.profile):
            trust_file(self._profile_path)

    def archive_outputs(self, record_paths: Iterable[Path]) -> None:
        """Move outputs and `record_paths` to earlier/<time>/, which opens as an experiment. Call with the lock held."""
        paths = [*record_paths, *(path for pattern in OUTPUT_PATTERNS for path in self.path.glob(pattern))]
        paths = [path for path in paths if not path.name.startswith(".")]
        if not paths:
            return
        archive = self.path / "earlier" / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        for pattern in ("records/[!.]*", "edits/[!.]*.json", "config.yaml"):
            for path in self.path.glob(pattern):
                shutil.copyfile(path, _create_parent(archive / path.relative_to(self.path)))
        for path in paths:
            path.replace(_create_parent(archive / path.relative_to(self.path)))

    def list_record_directories(self) -> list[Path]:
        """Return the directories whose records may be reused: the current one, then the latest archives."""
        archives = sorted(self.path.glob("earlier/*/records"), reverse=True)
        return [self.records_path, *archives[:SEARCHED_ARCHIVE_COUNT]]

    def write_files(self, files: Mapping[str, str | bytes]) -> None:
        for name, content in files.items():
            write_file(self.path / name, content)

    def check_not_outputs(self, input_paths: Iterable[Path]) -> None:
        """Raise if the experiment would overwrite or archive one of its own inputs."""
        directory = self.path.resolve()
        patterns = [*OUTPUT_PATTERNS, "config.yaml", "records", "edits"]
        for path in input_paths:
            if not path.resolve().is_relative_to(directory):
                continue
            relative_path = path.resolve().relative_to(directory)
            if any(
                part.full_match(pattern) for part in (relative_path, *relative_path.parents) for pattern in patterns
            ):
                raise KshseekError(
                    f"{path} is an input, but this experiment would overwrite it. Move it, or name another experiment."
                )

    @property
    def _profile_path(self) -> Path:
        return self.path / "edits" / "profile.txt"

    def _get_overrides_path(self, author: str) -> Path:
        return self.path / "edits" / f"{author}.json"

    def _read_profile(self) -> str:
        return self._profile_path.read_text(encoding="utf-8") if self._profile_path.is_file() else ""

    def _read_trusted_profile(self) -> str:
        profile = _normalize_profile(self._read_profile())
        if _is_sensitive_profile(profile):
            self._check_trusted(self._profile_path, f"names the profile {profile}")
        return profile

    def _has_other_profile(self) -> bool:
        profile = self._read_profile()
        return profile not in ("", self.profile) and (profile in list_profiles() or Path(profile).exists())

    def _check_trusted(self, path: Path, description: str) -> None:
        if not is_trusted(path):
            raise KshseekError(
                f"{path} {description}, which can run code or send an API key, and you did not save that file here. "
                f"If you trust its author, run `kshseek trust {self.path}`. Otherwise delete the file. "
                "`kshseek tables` and `Results` read the records without it."
            )


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an experiment's one lock. It is reentrant, also for child processes."""
    if is_lock_held(directory):
        yield
        return
    try:
        file_lock = FileLock(directory / ".lock").acquire(LOCK_TIMEOUT)
    except Timeout:
        message = f"`kshseek run` is working in {directory}. Wait for it, or name another experiment."
        raise DirectoryLockedError(message) from None
    outer_lock = os.environ.get(LOCK_VARIABLE, "")
    os.environ[LOCK_VARIABLE] = str(directory.resolve())
    try:
        with file_lock:
            yield
    finally:
        os.environ[LOCK_VARIABLE] = outer_lock


def is_lock_held(directory: Path) -> bool:
    """Return whether this code runs under the lock, as a notebook that `kshseek run` started does."""
    return os.environ.get(LOCK_VARIABLE) == str(directory.resolve())


def holds_only_reports(directory: Path) -> bool:
    """Return whether every file under `directory` is a table or a figure, so that no records or settings are there."""
    files = [path for path in directory.rglob("[!.]*") if path.is_file()]
    return directory.is_dir() and all(path.name.startswith(("table_", "figure_")) for path in files)


def trust_directory(directory: Path) -> None:
    """Allow the overrides that are now saved in an experiment's `directory` to run code."""
    paths = list(directory.glob("edits/[!.]*"))
    if not paths:
        raise KshseekError(f"{directory} has no edits/ directory, so there is nothing to trust")
    for path in paths:
        trust_file(path)


def get_default_profile() -> str:
    return os.environ.get("KSHSEEK_PROFILE") or DEFAULT_PROFILE


def get_output_root(out: str | None = None) -> Path:
    return get_working_directory() / Path(out or os.environ.get("KSHSEEK_OUT", "figures")).expanduser()


def get_directory_name(profile: str, experiment: str | None) -> str:
    if experiment is not None and not re.fullmatch(r"\w[\w. -]*", experiment):
        raise KshseekError(f"experiment must be a plain directory name, got {experiment!r}")
    return experiment or re.sub(r"^\W|[^\w. -]", "_", Path(profile).stem)


def check_writable(directory: Path, is_ours: bool) -> None:
    """Raise if `directory` is in the recorded study, or holds files and kshseek did not create it."""
    if directory.resolve().is_relative_to(RESOURCE_ROOT.resolve() / "figures" / STUDY_NAME):
        raise KshseekError(f"{directory} is part of the recorded study. Name another `out` or `experiment`.")
    if not is_ours and (directory.is_file() or any(directory.glob("[!.]*"))):
        raise KshseekError(
            f"{directory} holds files that kshseek did not write, so it writes nothing there. "
            "Name another `experiment` or `out`."
        )


def _normalize_profile(profile: str) -> str:
    """Return a built-in profile's name, or a YAML file's absolute path."""
    return profile if profile in list_profiles() else str(resolve_profile_path(profile, get_working_directory()))


def _find_sensitive_names(overrides: Overrides) -> list[str]:
    return [name for name in overrides if name.partition(".")[0] in SENSITIVE_SETTINGS]


def _is_sensitive_profile(profile: str) -> bool:
    return profile not in list_profiles() and any(read_profile(profile).get(name) for name in SENSITIVE_SETTINGS)


def _create_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
