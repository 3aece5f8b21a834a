"""Loading and validating profiles and overrides."""

import re

import pytest

from kshseek.config import Config, Train
from kshseek.errors import KshseekError
from kshseek.grid.runs import list_runs
from kshseek.profiles import list_profiles, load_config
from tests.conftest import ROOT


@pytest.mark.parametrize("profile", list_profiles())
def test_load_config_survives_saving(profile):
    config = load_config(profile)
    saved = Config(**config.to_dict())
    assert saved == config
    for model in config.models:
        assert saved.get_train_settings(model) == config.get_train_settings(model)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: demo\nprune: {alpah1: 1}", "did you mean 'alpha1'"),
        ("extends: demo\nseeds: [1]\nseeds: [2]", "'seeds' is given twice"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: lapotp", "did you mean 'laptop'"),
        ("extends: laptop\nsources: {a: a.csv, b: b.csv}", "test: Field required"),
    ],
)
def test_load_config_names_the_error_in_a_file(text, message, working_directory):
    (working_directory / "mine.yaml").write_text(text)
    with pytest.raises(KshseekError, match=message):
        load_config("mine.yaml")


def test_load_config_converts_text_and_merges_sections(working_directory):
    text = "extends: demo\ntrain: {learning_rate: 1e-4}\npruners: {mine: {function: 'm:f', parameters: {cut: 1e-3}}}"
    (working_directory / "mine.yaml").write_text(text)
    config = load_config("mine.yaml", {"train.freeze_embeddings": "false"})
    assert config.train.learning_rate == 1e-4
    assert config.train.freeze_embeddings is False
    assert config.train.epochs == load_config("demo").train.epochs
    assert config.pruners["mine"].parameters == {"cut": 0.001}


def test_load_config_keeps_numeric_names_as_written(working_directory):
    text = "extends: test\nsources: {2024: a.csv, 007: b.csv, 1.10: c.csv}\ntest: q.csv\nprune: {protect: 007}"
    (working_directory / "mine.yaml").write_text(text)
    config = load_config("mine.yaml")
    assert list(config.sources) == ["2024", "007", "1.10"]
    assert config.prune.protect == "007"
    assert load_config("mine.yaml", {"prune.protect": 2024}).prune.protect == "2024"


def test_load_config_suggests_the_sections_of_a_bare_name():
    with pytest.raises(KshseekError, match=r"did you mean 'prune\.k1' or 'detect\.k1'"):
        load_config("test", {"k1": 5})


def test_load_config_model_replaces_all_models():
    config = load_config("paper", {"model": "someone/Tiny_LM", "models.tiny-lm.mode": "lora"})
    assert list(config.models) == ["tiny-lm"]
    assert config.get_model_spec("tiny-lm").versioned_name == "someone/Tiny_LM"
    assert config.models["tiny-lm"].mode == "lora"


def test_load_config_sets_a_parameter_of_a_plugin_given_as_text():
    config = load_config("test", {"pruners.mine.parameters.limit": 3, "pruners": {"mine": "module:function"}})
    assert config.pruners["mine"].model_dump() == {"function": "module:function", "parameters": {"limit": 3}}


def test_load_config_override_reaches_models_with_their_own_value():
    overrides = {"train.learning_rate": 0.5, "seeds": [7], "controls": ["random"], "generate.top_k": 3}
    config = load_config("demo", {"models.scratch.train.learning_rate": 0.25} | overrides)
    assert [config.get_train_settings(model).learning_rate for model in config.models] == [0.5, 0.25, 0.5]
    assert config.get_train_settings("scratch").epochs == load_config("demo").get_train_settings("scratch").epochs
    assert {config.get_generate_settings(model).top_k for model in config.models} == {3}
    arms = {(run.model, run.seed, run.arm) for run in list_runs(config, 4)}
    assert arms == {(model, 7, arm) for model in config.models for arm in ("unpruned", "paper", "random")}


@pytest.mark.parametrize(
    ("text", "overrides", "model", "expected_steps"),
    [
        ("extends: demo", {"train.epochs": 3, "train.batch_size": 10}, "smollm2", 30),
        ("extends: demo", {"train.max_steps": 7}, "scratch", 7),
        ("extends: nanogpt", {"models.gpt2.train.epochs": 3}, "gpt2", 3),
        ("extends: nanogpt", {"models.gpt2.train.epochs": 3}, "gpt2-large", 20),
        ("extends: nanogpt\ntrain: {epochs: 3}", {}, "gpt2", 3),
        ("extends: nanogpt\ntrain: {epochs: 3, max_steps: 7}", {}, "gpt2", 7),
        ("extends: nanogpt\nmodels: {mine: {name: a/b, train: {epochs: 3}}}", {}, "mine", 3),
    ],
)
def test_load_config_later_training_length_wins(text, overrides, model, expected_steps, working_directory):
    (working_directory / "mine.yaml").write_text(text)
    assert load_config("mine.yaml", overrides).get_train_settings(model).count_steps(100) == expected_steps


@pytest.mark.parametrize("profile", ["gpu", "paper"])
def test_load_config_applies_nanogpt_recipe_to_fine_tuned_models_only(profile):
    config = load_config(profile)
    recipe = load_config("nanogpt").get_train_settings("gpt2").model_copy(update={"precision": "auto"})
    for model, entry in config.models.items():
        settings = config.get_train_settings(model)
        if entry.mode == "finetune":
            assert settings == recipe
        else:
            assert (settings.max_steps, settings.batch_size, settings.schedule) == (None, 16, "linear")
            assert settings.learning_rate > recipe.learning_rate


def test_load_config_laptop_inherits_no_setting_of_nanogpt_recipe():
    assert load_config("laptop").train == Train(batch_size=8)


def test_load_config_changelog_step_restores_whole_epochs(working_directory):
    [line] = re.findall(r"`(train: \{epochs.*?)`", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"))
    (working_directory / "mine.yaml").write_text(f"extends: paper\n{line}")
    config = load_config("mine.yaml")
    assert config.get_train_settings("gpt2-large") == Train(loss="all", learning_rate=1e-4)
    assert config.get_train_settings("scratch") == load_config("paper").get_train_settings("scratch")


def test_load_config_variant_keeps_what_makes_it_a_variant():
    config = load_config("study", {"train": {"loss": "answer", "learning_rate": 0.5}})
    variant = config.get_train_settings("gpt2-every-token")
    assert (variant.loss, variant.learning_rate, variant.precision) == ("all", 0.5, "bf16")
    assert config.get_train_settings("gpt2") == variant.model_copy(update={"loss": "answer"})


def test_load_config_separates_models_that_share_a_yaml_anchor():
    config = load_config("study", {"models.scratch-7m.train.epochs": 9})
    assert config.get_train_settings("scratch-7m").epochs == 9
    assert config.get_train_settings("scratch-16m").epochs == 3


def test_load_config_drops_the_revision_and_example_of_a_replaced_repository():
    overrides = {"models.gpt2.name": "a/model", "sources.sciq.path": "a.csv", "test.path": "a/b", "test.revision": "v2"}
    config = load_config("paper", overrides)
    sampled = load_config("paper", {"test.rows": 9})
    assert (config.models["gpt2"].revision, config.sources["sciq"].revision, config.example) == (None, None, None)
    assert (config.test.revision, sampled.example) == ("v2", 174)
    assert config.models["scratch"].revision == sampled.models["gpt2"].revision is not None


def test_load_config_custom_sources_inherit_no_data_settings(custom_profile):
    config = load_config(custom_profile)
    assert (len(config.sources), list(config.models), config.unrelated) == (2, ["mine"], None)


@pytest.mark.parametrize("name", ["bills.jsonl", "./bills", "data/bills"])
def test_load_config_resolves_paths_against_the_yaml_file(working_directory, name):
    for directory in ("project", name):
        (working_directory / directory).mkdir(parents=True)
    text = f"sources: {{a: {name}, b: someone/set}}\ntest: {name}\nmodels: {{m: {name}}}\nencoder: {name}"
    (working_directory / "project/mine.yaml").write_text(text)
    config = load_config("project/mine.yaml")
    paths = {config.sources["a"].path, config.test.path, config.models["m"].name, config.encoder}
    assert paths == {str(working_directory / "project" / name)}
    assert config.sources["b"].path == "someone/set"


@pytest.mark.parametrize("name", ["random", "random-mine", "conflict", "My Pruner", "a/b", "row"])
def test_load_config_rejects_a_reserved_plugin_name(name):
    with pytest.raises(KshseekError, match="cannot be named"):
        load_config("test", {"pruners": {name: "module:function"}})
