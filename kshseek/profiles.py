"""Loading a profile: from a name or a YAML file, plus overrides, to one validated `Config`."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from platformdirs import user_cache_path

from kshseek.config import Config, Settings, format_unknown_name, validate_settings
from kshseek.errors import KshseekError
from kshseek.yaml_loader import parse_yaml

_PACKAGE = Path(__file__).parent
# A wheel has notebooks/, params/ and the study's records inside the package; a checkout has them beside it.
RESOURCE_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
PROFILE_DIRECTORY = RESOURCE_ROOT / "params"
DEFAULT_PROFILE = "demo"
DATA_VARIABLE = "KSHSEEK_DATA"
HUB_ID = re.compile(r"(?!.*\.(csv|tsv|jsonl?|ndjson|gz|parquet|xlsx)$)\w[\w.-]*(/[\w.-]+)?(@[\w./-]+)?", re.IGNORECASE)

# A profile that names its own sources inherits none of these.
DATA_SETTINGS = ("sources", "mix_file", "test", "unrelated", "data_note", "example", "wide_questions")
# A mapping given for one of these changes only the settings that it names.
SECTIONS = ("prune", "train", "generate", "detect", "decimals", "crossover", "pruners", "detectors")
# For a profile-wide setting, the fields of a model's entry that would take precedence over it.
MODEL_FIELDS = {
    "seeds": ["seeds", "extra_seeds"],
    "mixes": ["mixes"],
    "controls": ["controls"],
    "generate.top_k": ["top_k"],
}


def load_config(profile: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """Load a profile and apply overrides to it.

    Parameters
    ----------
    profile
        The name of a built-in profile, or the path of a YAML file.
    overrides
        Values by dotted name, such as ``{"prune.k1": 20}``. The name ``model`` replaces all models by one.
    """
    values = read_profile(profile)
    overrides = _reset_max_steps(flatten_overrides(overrides or {}))
    if "model" in overrides:
        model_name = str(overrides.pop("model"))
        values["models"] = {_derive_model_key(model_name): {"name": model_name}}
    if isinstance(values.get("models"), dict):
        _drop_model_values(values["models"], overrides)
    if any(name.partition(".")[0] == "test" and name != "test.rows" for name in overrides):
        values.pop("example", None)  # it indexes the profile's test set
    for name in sorted(overrides, key=lambda name: name.count(".")):  # a whole entry first, then its fields
        _apply_override(values, name, overrides)
    return validate_settings(Config, **values)


def read_profile(profile: str) -> dict[str, Any]:
    """Return a profile's values, with those that it inherits, before validation."""
    return _copy_mappings(_read_profile_file(resolve_profile_path(profile), ()))


def flatten_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return JSON values by dotted name: ``{"prune": {"k1": 5}}`` becomes ``{"prune.k1": 5}``."""
    flat_overrides: dict[str, Any] = {}
    for name, value in json.loads(json.dumps(overrides, default=_convert_to_json)).items():
        if name in SECTIONS and isinstance(value, dict):
            flat_overrides |= {f"{name}.{field}": field_value for field, field_value in value.items()}
        else:
            flat_overrides[name] = value
    return flat_overrides


def list_profiles() -> list[str]:
    return sorted(path.stem for path in PROFILE_DIRECTORY.glob("*.yaml"))


def resolve_profile_path(profile: str, base_directory: Path | None = None) -> Path:
    if profile in list_profiles():
        return PROFILE_DIRECTORY / f"{profile}.yaml"
    path = (base_directory or Path.cwd()) / Path(profile).expanduser()
    if path.suffix not in (".yaml", ".yml"):
        raise KshseekError(f"{format_unknown_name(profile, list_profiles(), 'profile')} (or give a .yaml file)")
    return path.resolve()


@cache
def load_reported_values() -> dict[str, Any]:
    """Return the paper's numbers. They are shown beside ours, and never enter a computation of ours."""
    return yaml.safe_load((PROFILE_DIRECTORY / "reported" / "paper.yaml").read_text(encoding="utf-8"))


def get_data_directory() -> Path:
    """Return the directory of the study's data: the user's, or else the download cache."""
    return Path(os.environ.get(DATA_VARIABLE) or user_cache_path("kshseek") / "data")


def expand_path(path: str) -> str:
    """Expand `~` and environment variables. A config keeps them unexpanded, so that outputs hold no local path."""
    expanded = re.sub(rf"^\${DATA_VARIABLE}(?=/)", lambda _: str(get_data_directory()), path)
    expanded = os.path.expandvars(expanded)
    if unset_variable := re.match(r"\$\{?(\w+)", expanded):
        raise KshseekError(f"{path} needs the environment variable {unset_variable[1]}")
    return os.path.expanduser(expanded)  # noqa: PTH111


def _read_profile_file(path: Path, descendants: tuple[Path, ...]) -> dict[str, Any]:
    """Return a YAML file's values, merged over those of the profile that it `extends`."""
    if path in descendants:
        raise KshseekError(f"{path.name} extends itself")
    try:
        values = parse_yaml(path.read_text(encoding="utf-8-sig"), path.name)
    except (OSError, UnicodeDecodeError) as error:
        raise KshseekError(f"Cannot read the profile: {error}") from None
    if not isinstance(values, dict):
        raise KshseekError(f"{path.name} must hold `name: value` lines")
    if path.parent != PROFILE_DIRECTORY:
        _resolve_paths(values, path.parent)
    values = _reset_max_steps(values)
    parent = values.pop("extends", None)
    if not parent:
        return values

    inherited = _read_profile_file(resolve_profile_path(str(parent), path.parent), (*descendants, path))
    has_sources = "sources" in values or "mix_file" in values
    for name in (*DATA_SETTINGS, "models"):
        if name in values or (has_sources and name in DATA_SETTINGS):
            inherited.pop(name, None)
    if "test" in values:
        inherited.pop("example", None)
    if has_sources or "trials" in (values.get("crossover") or {}):
        inherited.get("crossover", {}).pop("trials", None)  # trials name sources
    return _merge_mappings(inherited, values)


def _reset_max_steps(values: Any, prefix: str = "") -> Any:
    """Where `values` sets `epochs` alone, add `max_steps: None`, since an inherited `max_steps` would replace it."""
    if not isinstance(values, dict):
        return values
    defaults: dict[str, None] = {}
    for name in values:
        if re.fullmatch(r"(models\..+\.)?train\.epochs", f"{prefix}{name}"):
            defaults[name.removesuffix("epochs") + "max_steps"] = None
    return defaults | {name: _reset_max_steps(value, f"{prefix}{name}.") for name, value in values.items()}


def _merge_mappings(base: Any, changes: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    return base | {name: _merge_mappings(base.get(name), value) for name, value in changes.items()}


def _copy_mappings(value: Any) -> Any:
    """Copy nested mappings. Unlike `deepcopy`, this separates entries that share a YAML anchor."""
    if isinstance(value, dict):
        return {name: _copy_mappings(item) for name, item in value.items()}
    return value


def _convert_to_json(value: Any) -> Any:
    """Convert a NumPy value, a range or a path."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, Iterable) else str(value)


def _derive_model_key(model_name: str) -> str:
    """Return "gpt2-medium" for "openai-community/gpt2-medium"."""
    return re.sub(r"[^a-z0-9]+", "-", Path(model_name.partition("@")[0]).name.lower()).strip("-") or "model"


def _apply_override(values: dict[str, Any], dotted_name: str, overrides: Mapping[str, Any]) -> None:
    _check_section_is_named(dotted_name)
    *parents, name = dotted_name.split(".")
    section = values
    for parent in parents:
        if isinstance(section.get(parent), str):  # a string stands for a mapping with one field
            field = {"models": "name", "pruners": "function", "detectors": "function"}.get(parents[0], "path")
            section[parent] = {field: section[parent]}
        section = section.setdefault(parent, {})
        if not isinstance(section, dict):
            raise KshseekError(f"{dotted_name}: {parent} has no parameters of its own")
    if name in ("name", "path") and ".".join([*parents, "revision"]) not in overrides:
        section.pop("revision", None)  # it belongs to the replaced repository
    section[name] = _copy_mappings(overrides[dotted_name])


def _check_section_is_named(name: str) -> None:
    """Reject a name such as "k1", and suggest "prune.k1" and "detect.k1"."""
    if name in Config.model_fields:
        return
    matches = [
        repr(f"{section}.{name.lower()}")
        for section, field in Config.model_fields.items()
        if isinstance(field.default, Settings) and name.lower() in type(field.default).model_fields
    ]
    if matches:
        raise KshseekError(f"unknown parameter {name!r}; did you mean {' or '.join(matches)}?")


def _drop_model_values(models: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """Make an override hold for every model. A variant keeps the training settings that only variants have."""
    entries = [entry for entry in models.values() if isinstance(entry, dict)]
    for entry in entries:
        for name in overrides:
            for field in MODEL_FIELDS.get(name, []):
                entry.pop(field, None)

    entries = [entry for entry in entries if isinstance(entry.get("train"), dict)]
    overridden = []
    for entry in entries:
        if not entry.get("variant"):
            overridden += [(name, value) for name, value in entry["train"].items() if f"train.{name}" in overrides]
    for entry in entries:
        entry["train"] = {name: value for name, value in entry["train"].items() if (name, value) not in overridden}


def _resolve_paths(values: dict[str, Any], directory: Path) -> None:
    """Make the paths in a YAML file relative to that file's `directory`, wherever the notebooks run."""
    for name in ("mix_file", "test", "unrelated", "encoder", "decimals"):
        if name in values:
            values[name] = _resolve_location(values[name], directory)
    for name in ("sources", "models", "pruners", "detectors"):
        resolve = _resolve_location if name in ("sources", "models") else _resolve_plugin
        if isinstance(values.get(name), dict):
            values[name] = {key: resolve(entry, directory) for key, entry in values[name].items()}


def _resolve_location(entry: Any, directory: Path) -> Any:
    if isinstance(entry, dict):
        fields = {"path", "name", "models"} & set(entry)
        return entry | {field: _resolve_location(entry[field], directory) for field in fields}
    if isinstance(entry, list):
        return [_resolve_location(item, directory) for item in entry]
    if not isinstance(entry, str) or entry.startswith(("builtin:", "$", "~")):
        return entry
    # A Hub id stays one, unless a loader would find a directory of that name first.
    exists = (directory / entry).exists() or Path(entry).exists()
    return entry if HUB_ID.fullmatch(entry) and not exists else str(directory / entry)


def _resolve_plugin(entry: Any, directory: Path) -> Any:
    if isinstance(entry, dict) and "function" in entry:
        return entry | {"function": _resolve_plugin(entry["function"], directory)}
    if not isinstance(entry, str):
        return entry
    module = entry.rpartition(":")[0]
    is_file = module.endswith(".py") or (directory / f"{module}.py").exists()
    is_package = (directory / module.partition(".")[0]).is_dir()
    return str(directory / entry) if module and (is_file or is_package) else entry
