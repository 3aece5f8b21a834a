"""Loading custom pruners and detectors, from a module or from a notebook's pickled function.

A spec names a function. It is "module:function", optionally after the module's directory, or the value that
`register_function` returns.
"""

import base64
import importlib
import importlib.util
import io
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
lazy from datasets.fingerprint import Hasher
lazy from datasets.utils._dill import Pickler  # unlike cloudpickle's, its output is the same in every kernel

from kshseek.errors import KshseekError
from kshseek.files import get_working_directory, hash_values
from kshseek.grid.code_hashes import hash_files

NOTEBOOK_PREFIX = "notebook:"

_pickled_functions: dict[str, str] = {}  # base64, by spec
_project_files: set[str] = set()  # of every plug-in loaded so far, since two projects may have a module of one name


def register_function(function: Callable[..., Any]) -> str:
    """Pickle a notebook's function with the globals that it uses, and return its spec."""
    name = getattr(function, "__name__", "function").strip("<>")
    try:
        spec = f"{NOTEBOOK_PREFIX}{name}-{_hash_function(function)[:8]}"
        _pickled_functions[spec] = base64.b64encode(cloudpickle.dumps(function)).decode()
    except Exception as error:  # an object's own pickling code may raise anything
        raise KshseekError(f"The function {name} cannot be pickled for the other notebooks: {error}") from None
    return spec


def export_functions(specs: Iterable[str]) -> dict[str, str]:
    """Return the base64 pickle of each of `specs` that names a registered function."""
    return {spec: _pickled_functions[spec] for spec in specs if spec in _pickled_functions}


def import_functions(payloads: Mapping[str, str]) -> None:
    """Register the result of `export_functions`. Loading a pickle runs code, so pass only trusted payloads."""
    _pickled_functions.update(payloads)


def load_function(spec: str) -> Callable[..., Any]:
    """Load the function that a spec names. The project's modules are imported again, so that edits take effect."""
    _unload_project_modules(spec)
    try:
        function = _unpickle_function(spec) if _is_notebook_spec(spec) else _import_function(spec)
    except Exception as error:  # importing runs the module's own code
        raise KshseekError(f"Cannot load {spec}: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise KshseekError(f"{spec} is not a function")
    return function


def hash_plugin_code(spec: str) -> str:
    """Hash a plug-in's code, including the modules in its directory, which it may import."""
    return hash_values(spec, hash_files(_find_code_files(spec)))


def _is_notebook_spec(spec: str) -> bool:
    return re.fullmatch(rf"{NOTEBOOK_PREFIX}.*-[0-9a-f]{{8}}", spec) is not None


def _unpickle_function(spec: str) -> Any:
    if spec not in _pickled_functions:
        raise LookupError("this function was defined in a notebook; run the cell that plugs it in")
    return cloudpickle.loads(base64.b64decode(_pickled_functions[spec]))


def _import_function(spec: str) -> Any:
    module = importlib.import_module(_get_module_name(spec))
    return getattr(module, spec.rpartition(":")[2])


def _get_module_name(spec: str) -> str:
    return Path(spec.rpartition(":")[0]).name.removesuffix(".py")


def _add_search_directory(spec: str) -> Path:
    """Put the directory of the spec's module or notebook first on `sys.path`, and return it."""
    module_path = get_working_directory() / spec.rpartition(":")[0]
    directory = Path.cwd() if _is_notebook_spec(spec) else module_path.parent
    sys.path[:] = dict.fromkeys([str(directory), *sys.path])
    importlib.invalidate_caches()
    return directory


def _find_code_files(spec: str) -> set[Path]:
    """Return the files of the spec's top-level package, and of every module and package in its directory."""
    directory = _add_search_directory(spec)
    locations = list(directory.glob("*.py"))
    locations += [init_file.parent for init_file in directory.glob("*/__init__.py")]

    package_name = _get_module_name(spec).partition(".")[0]
    if not _is_notebook_spec(spec) and package_name.isidentifier():
        package = importlib.util.find_spec(package_name)
        if package is not None:
            locations += map(Path, package.submodule_search_locations or [str(package.origin)])

    files: set[Path] = set()
    for location in locations:
        if location.is_file():
            files.add(location)
        elif location.name != "kshseek":  # `code_hashes` covers it
            files.update(location.rglob("*.py"))
    return files


def _unload_project_modules(spec: str) -> None:
    # Installed packages stay loaded: other code in this process uses them, and some cannot be imported twice.
    installed_directories = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    for path in _find_code_files(spec):
        if not any(path.is_relative_to(directory) for directory in installed_directories):
            _project_files.add(str(path))

    for name, module in list(sys.modules.items()):
        module_file = getattr(module, "__dict__", {}).get("__file__")  # attribute access would trigger lazy modules
        if name != "__main__" and module_file in _project_files:
            del sys.modules[name]


def _hash_function(function: Callable[..., Any]) -> str:
    """Hash a function and its globals. This package's modules count by name: their lazy imports cannot be pickled."""

    def get_module_name(value: Any) -> str | None:
        is_package_module = isinstance(value, ModuleType) and value.__name__.partition(".")[0] == "kshseek"
        return value.__name__ if is_package_module else None

    buffer = io.BytesIO()
    pickler = Pickler(buffer, recurse=True)
    pickler.persistent_id = get_module_name
    pickler.dump(function)
    return Hasher.hash_bytes(buffer.getvalue())
