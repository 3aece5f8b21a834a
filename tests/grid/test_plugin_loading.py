import json
import sys
from types import ModuleType

import pytest

from kshseek.errors import KshseekError
from kshseek.grid import plugin_loading


def test_load_function_follows_edits_of_neighboring_modules(working_directory):
    (working_directory / "project").mkdir()
    (working_directory / "project/my_methods.py").write_text("from my_numbers import COUNT\nget_count = lambda: COUNT")
    hashes = set()
    for count in (2, 300):
        (working_directory / "project/my_numbers.py").write_text(f"COUNT = {count}")
        assert plugin_loading.load_function("project/my_methods:get_count")() == count
        hashes.add(plugin_loading.hash_plugin_code("project/my_methods:get_count"))
    assert len(hashes) == 2


def test_load_function_leaves_an_installed_module_loaded(working_directory):
    assert plugin_loading.load_function("json:loads") is json.loads
    assert "json.decoder" in sys.modules


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("no_such_module:f", "Cannot load no_such_module:f"),
        ("json:nothing", "has no attribute 'nothing'"),
        ("json:__name__", "is not a function"),
        ("failing:f", "ZeroDivisionError"),
    ],
)
def test_load_function_names_the_cause(working_directory, spec, message):
    (working_directory / "failing.py").write_text("1 / 0")
    with pytest.raises(KshseekError, match=message):
        plugin_loading.load_function(spec)


def test_notebook_function_loads_only_after_its_payload_is_imported(working_directory, monkeypatch):
    factor = 3
    spec = plugin_loading.register_function(lambda value: value * factor)
    payloads = json.loads(json.dumps(plugin_loading.export_functions([spec, "json:loads"])))
    assert list(payloads) == [spec]

    monkeypatch.setattr(plugin_loading, "_pickled_functions", {})  # as in a new kernel
    with pytest.raises(KshseekError, match="defined in a notebook"):
        plugin_loading.load_function(spec)
    plugin_loading.import_functions(payloads)
    assert plugin_loading.load_function(spec)(2) == 6


def test_register_function_does_not_pickle_the_state_of_package_modules(working_directory, monkeypatch):
    module = ModuleType("kshseek.example")
    module.__file__ = str(working_directory / "example.py")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    specs = set()
    for source in ("lazy import no_such_module", "count = 1"):  # an unresolved lazy import cannot be pickled
        exec(source, vars(module))
        specs.add(plugin_loading.register_function(lambda: module.__name__))
    assert len(specs) == 1
    assert plugin_loading.load_function(specs.pop())() == "kshseek.example"


def test_register_function_rejects_what_cannot_be_pickled():
    generator = (value for value in range(3))
    with pytest.raises(KshseekError, match="cannot be pickled"):
        plugin_loading.register_function(lambda: generator)
