import shutil

import pytest

from kshseek.errors import KshseekError
from kshseek.grid import code_hashes
from kshseek.grid.code_hashes import EXCLUDED_MODULES, STAGE_MODULES, check_code_unchanged, get_code_hash


@pytest.fixture
def package_copy(tmp_path, monkeypatch):
    ignore = shutil.ignore_patterns("__pycache__")
    directory = shutil.copytree(code_hashes.PACKAGE_DIRECTORY, tmp_path / "kshseek", ignore=ignore)
    monkeypatch.setattr(code_hashes, "PACKAGE_DIRECTORY", directory)
    yield directory
    get_code_hash.cache_clear()


@pytest.mark.parametrize(
    ("file", "expected_stages"),
    [
        ("lm/training.py", {"training", "answers", "decimals"}),
        ("lm/kernels/attention.py", {"training", "answers", "decimals"}),
        ("grid/jobs.py", {"training", "answers", "decimals"}),
        ("lm/decoding.py", {"answers", "decimals"}),
        ("methods/algorithm_1.py", {"pruning", "evaluation", "crossover"}),
        ("crossover/trials.py", {"crossover"}),
        ("report/results.py", set()),
        ("lm/.ipynb_checkpoints/training-checkpoint.py", set()),
    ],
)
def test_get_code_hash_changes_for_the_stages_behind_an_edited_file(package_copy, file, expected_stages):
    original_hashes = {stage: get_code_hash(stage) for stage in STAGE_MODULES}
    (package_copy / file).parent.mkdir(exist_ok=True)
    (package_copy / file).write_text("EDITED = True\n")
    get_code_hash.cache_clear()
    assert {stage for stage in STAGE_MODULES if get_code_hash(stage) != original_hashes[stage]} == expected_stages


def test_check_code_unchanged_rejects_an_edit_after_loading(package_copy):
    check_code_unchanged()
    (package_copy / "lm/training.py").write_text("EDITED = True\n")
    with pytest.raises(KshseekError, match="Restart the kernel"):
        check_code_unchanged()


def test_every_module_pattern_matches_a_file():
    for patterns in [*STAGE_MODULES.values(), *EXCLUDED_MODULES.values()]:
        assert [pattern for pattern in patterns if not any(code_hashes.PACKAGE_DIRECTORY.glob(pattern))] == []
