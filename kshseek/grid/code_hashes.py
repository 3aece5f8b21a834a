"""Hashes of the package's source files, which are part of every cache key."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from kshseek.errors import KshseekError
from kshseek.files import hash_values

PACKAGE_DIRECTORY = Path(__file__).parent.parent

_MODEL_MODULES = ["lm/**", "grid/jobs.py", "text/reasoning.py", "data/schema.py", "files.py"]
_PRUNING_MODULES = ["methods/**", "text/**", "data/**", "grid/inputs.py", "grid/registry.py", "config.py", "files.py"]
_EVALUATION_MODULES = [*_PRUNING_MODULES, "grid/evaluation.py", "grid/recording.py"]

# Glob patterns of the modules behind each stage. Editing one recomputes that stage and the stages that use its result.
STAGE_MODULES = {
    "pruning": _PRUNING_MODULES,
    "training": _MODEL_MODULES,
    "answers": _MODEL_MODULES,
    "similarities": ["text/**"],
    "evaluation": _EVALUATION_MODULES,
    "crossover": [*_EVALUATION_MODULES, "crossover/trials.py"],
    "decimals": [*_MODEL_MODULES, "grid/decimals.py", "grid/endpoint.py"],
}
# Training never calls these, so editing the sampler generates the answers again from the cached weights.
EXCLUDED_MODULES = {
    "training": ["lm/generation.py", "lm/decoding.py", "lm/kernels/prefix_cache.py", "lm/scoring.py"],
    "answers": ["lm/scoring.py"],
}


@cache
def get_code_hash(stage: str) -> str:
    """Return the hash of a stage's modules, as they were when this process first read them."""
    return _hash_stage_modules(stage)


def check_code_unchanged() -> None:
    """Raise an error if a module was edited after import, since its results would be cached under the wrong key."""
    for stage in STAGE_MODULES:
        if get_code_hash(stage) != _hash_stage_modules(stage):
            raise KshseekError("kshseek's code was edited after it was loaded. Restart the kernel to use the new code.")


def hash_files(paths: Iterable[Path]) -> str:
    """Hash the bytes of files, in an order that is the same on every platform."""
    sorted_paths = sorted(paths, key=Path.as_posix)
    return hash_values([hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted_paths])


def _hash_stage_modules(stage: str) -> str:
    return hash_files(_find_modules(STAGE_MODULES[stage]) - _find_modules(EXCLUDED_MODULES.get(stage, [])))


def _find_modules(patterns: list[str]) -> set[Path]:
    modules = set()
    for pattern in patterns:
        for path in PACKAGE_DIRECTORY.glob(pattern):
            # Editors keep copies in hidden directories, such as .ipynb_checkpoints.
            is_hidden = any(part.startswith(".") for part in path.relative_to(PACKAGE_DIRECTORY).parts)
            if path.suffix == ".py" and not is_hidden:
                modules.add(path)
    return modules
