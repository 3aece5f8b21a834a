"""Every setting, typed and validated. Defaults are the paper's wherever it gives one."""

import difflib
import math
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from kshseek.errors import KshseekError


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):  # pydantic would read `true` as 1
        raise ValueError("expected a number")
    return value


Count = Annotated[int, BeforeValidator(_reject_boolean), Field(ge=1)]
Seed = Annotated[int, BeforeValidator(_reject_boolean), Field(ge=0)]
NonNegative = Annotated[float, BeforeValidator(_reject_boolean), Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[NonNegative, Field(le=1)]
LemmatizerName = Literal["simplemma", "wordnet"]
Mode = Literal["finetune", "scratch", "lora"]
Precision = Literal["auto", "bf16", "fp32"]
Schedule = Literal["linear", "constant"]
Control = Literal["random", "conflict", "steps", "distinct", "doses"]

ENCODER = "sentence-transformers/paraphrase-MiniLM-L12-v2"
# A plug-in cannot have the name of another arm, of a built-in detector, or of a column of the pruning record.
RESERVED_NAMES = ["unpruned", "conflict", "random", "steps", "distinct", "confirmed"]
RESERVED_NAMES += ["source", "row", "lists", "best", "trained"]
DEVICE_VARIABLE = "KSHSEEK_DEVICE"  # not a setting: the same experiment may move between machines
LEARNING_RATES = {"finetune": 1e-4, "scratch": 6e-4, "lora": 1e-3}


class Settings(BaseModel):
    """Immutable settings that reject unknown names. A number is accepted as a name, such as the source 2024."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_names(cls, values: Any) -> Any:
        for name in values if isinstance(values, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(format_unknown_name(str(name), list(cls.model_fields)))
        return values


class Prune(Settings):
    """Algorithm 1's hyperparameters, and the greatest fraction of a source that any pruner may remove."""

    k1: Count = 50
    k2_ratio: Fraction = 0.006
    alpha1: Fraction = 0.4
    alpha2: Fraction = 0.1
    budget: Fraction | None = None

    @property
    def quota_fraction(self) -> float:
        """The fraction of a source that one anchor may remove: two groups under each of two metrics, or `budget`."""
        return 2 * (self.alpha1 + self.alpha2) * self.k2_ratio if self.budget is None else self.budget


class Train(Settings):
    """Training hyperparameters. The paper gives none, so the defaults are ours."""

    learning_rate: Annotated[NonNegative, Field(gt=0)] | None = None  # None: by mode, from LEARNING_RATES
    epochs: Count = 1
    max_steps: Count | None = None  # in place of `epochs`, whatever the number of rows
    batch_size: Count = 16
    loss: Literal["answer", "all"] = "answer"
    warmup: Fraction = 0.1
    schedule: Schedule = "linear"
    weight_decay: NonNegative = 0.1
    freeze_embeddings: bool = False
    lora_rank: Count = 16
    max_length: Annotated[Count, Field(ge=16)] = 1024
    template: Literal["paper", "chat", "plain"] = "paper"
    precision: Precision = "auto"

    def count_steps(self, row_count: int) -> int:
        """Return the number of optimizer steps of a run on `row_count` rows."""
        return self.max_steps or self.epochs * math.ceil(row_count / self.batch_size)


class Generate(Settings):
    """Sampling settings. Each question gets one answer and `m` further samples."""

    m: Count = 5
    top_k: Count = 50
    temperature: NonNegative = 0.8
    max_new_tokens: Count = 32


class Detect(Settings):
    """Algorithm 2's hyperparameters."""

    k1: Count | None = None  # None: the model's top-k, as in the paper
    alpha3: Fraction = 0.2
    start: Literal["nearest", "test"] = "nearest"
    group: Literal["lists", "pruned"] = "lists"


class Shape(Settings):
    """A smaller, randomly initialized version of a model's architecture."""

    layers: Count
    width: Count
    heads: Count

    @model_validator(mode="after")
    def _check_heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width must be a multiple of heads, got {self.width} and {self.heads}")
        return self


class ModelSpec(Settings):
    """Which weights training starts from, and which it changes."""

    name: str
    revision: str | None = None  # a commit, tag or branch on the Hub
    mode: Mode = "finetune"
    shape: Shape | None = None
    start_pretrained: bool = False  # for mode "scratch": the paper's "train" may have started so

    @property
    def versioned_name(self) -> str:
        """The name with its revision, as `lm.hub` takes it."""
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @property
    def pretrained(self) -> bool:
        return self.shape is None and (self.mode != "scratch" or self.start_pretrained)


def _accept_string_as(field: str) -> BeforeValidator:
    """Let a plain string stand for a mapping that has only `field`."""
    return BeforeValidator(lambda value: {field: value} if isinstance(value, str) else value)


class Model(ModelSpec):
    """An entry of `models`: a model, and the settings in which its runs differ from the profile's."""

    train: Train = Train()  # only the settings that are written here replace the profile's
    top_k: Count | None = None
    seeds: Annotated[list[Seed], Field(min_length=1)] | None = None
    extra_seeds: list[Seed] = []  # run on the first and the full mix only
    mixes: Literal["all", "ends"] | None = None
    controls: list[Control] | None = None
    wide: bool = True  # whether it answers the held-out questions
    variant: str = ""  # set where the entry repeats another model with other settings


class Source(Settings):
    """Where a data set is, and which of its rows to use."""

    path: str
    split: str | None = None
    config: str | None = None
    revision: str | None = None
    columns: dict[str, str | None] | None = None
    where: dict[str, str | int | float | bool] = {}
    rows: Count | None = None


class ExperimentPrune(Prune):
    """The `prune` section of an experiment."""

    protect: str | None = "first"
    anchor: Literal["train", "test"] = "train"
    doses: list[Fraction] = [0.05, 0.2]

    def to_keywords(self) -> dict[str, Any]:
        """Return the settings that `prune` takes."""
        return self.model_dump(include=set(Prune.model_fields))


class Trial(Settings):
    """One condition of a crossover."""

    source: str
    passage: bool = False
    epochs: Count | None = None  # None: the model's setting
    questions: Count | None = None  # None: the crossover's
    splits: Count = 3
    pruners: list[str] = []  # each is retrained beside the paper's and random removal
    budgets: list[Fraction] = [0.006, 0.05]


class Crossover(Settings):
    """Settings of `kshseek crossover`."""

    questions: Count = 3000
    trials: dict[str, Trial] = {}  # none: each out-of-domain source, with and without passages


class Decimals(Settings):
    """The models and the endpoint that Table 6 queries."""

    models: list[str] | None = None  # None: the pretrained models of the grid
    endpoint: str | None = None
    endpoint_models: list[str] = []
    key_variable: str | None = None  # None: OPENAI_API_KEY for OpenAI's own endpoint, and no key for any other

    @model_validator(mode="after")
    def _check_endpoint_has_models(self) -> Self:
        if bool(self.endpoint) != bool(self.endpoint_models):
            raise ValueError("endpoint and endpoint_models must both be set, or neither")
        return self


class Plugin(Settings):
    """A custom pruner or detector."""

    function: str  # "module:function"
    parameters: dict[str, Any] = {}  # passed as keyword arguments


PluginOrFunction = Annotated[Plugin, _accept_string_as("function")]
SourceOrPath = Annotated[Source, _accept_string_as("path")]


class Config(Settings):
    """One experiment: what a profile resolves to."""

    sources: dict[str, SourceOrPath] = {}
    mix_file: SourceOrPath | None = None  # in place of `sources`: one file with a `source` column
    test: SourceOrPath
    unrelated: SourceOrPath | None = None
    wide_questions: Count | None = None  # held-out rows of the first source, asked as further test questions
    example: Seed | None = None  # the row of `test` that Tables 1 and 9 show
    data_note: str = ""
    needs_gpu: bool = False  # if true, training on a CPU must be requested with --cpu
    needs_baseline: bool = True  # if false, a mix is evaluated without the one-source run, so it can be recorded first
    protected_rows: Count | None = None  # training sample; None trains on every row
    foreign_rows: Count | None = None
    models: Annotated[dict[str, Annotated[Model, _accept_string_as("name")]], Field(min_length=1)]
    seeds: Annotated[list[Seed], Field(min_length=1)] = [0]
    mixes: Literal["all", "ends"] = "all"
    controls: list[Control] = []
    pruners: dict[str, PluginOrFunction] = {}
    detectors: dict[str, PluginOrFunction] = {}
    lemmatizer: LemmatizerName = "simplemma"
    encoder: str = ENCODER
    prune: ExperimentPrune = ExperimentPrune()
    train: Train = Train()
    generate: Generate = Generate()
    detect: Detect = Detect()
    decimals: Decimals = Decimals()
    crossover: Crossover = Crossover()

    @model_validator(mode="after")
    def _check_sources_or_mix_file(self) -> Self:
        if bool(self.sources) == bool(self.mix_file):
            raise ValueError("exactly one of sources and mix_file must be set")
        return self

    @model_validator(mode="after")
    def _check_plugins(self) -> Self:
        for name, plugin in [*self.pruners.items(), *self.detectors.items()]:
            if not re.fullmatch(r"[a-z][a-z0-9_-]*", name) or name in RESERVED_NAMES or name.startswith("random-"):
                raise ValueError(
                    f"a pruner or detector cannot be named {name!r}; use lower-case letters, digits, - and _, "
                    f"and none of {', '.join(RESERVED_NAMES)}"
                )
            if ":" not in plugin.function:
                raise ValueError(f"{name}: expected 'module:function' (got {plugin.function!r})")
        return self

    def to_dict(self) -> dict[str, Any]:
        """Return every value, in a form that loads back to the same config: a model keeps only what it overrides."""
        models = {name: entry.model_dump(mode="json", exclude_unset=True) for name, entry in self.models.items()}
        return self.model_dump(mode="json") | {"models": models}

    def get_train_settings(self, model: str) -> Train:
        entry = self.models[model]
        settings = self.train.model_copy(update=entry.train.model_dump(exclude_unset=True))
        return settings.model_copy(update={"learning_rate": settings.learning_rate or LEARNING_RATES[entry.mode]})

    def get_generate_settings(self, model: str) -> Generate:
        return self.generate.model_copy(update={"top_k": self.models[model].top_k or self.generate.top_k})

    def get_test_sources(self) -> dict[str, Source]:
        sources = {"related": self.test}
        if self.unrelated:
            sources["unrelated"] = self.unrelated
        return sources

    def get_model_spec(self, model: str) -> ModelSpec:
        return ModelSpec(**self.models[model].model_dump(include=set(ModelSpec.model_fields)))

    def get_detection_k1(self, model: str) -> int:
        return self.detect.k1 or self.get_generate_settings(model).top_k


def is_cpu_requested() -> bool:
    device = os.environ.get(DEVICE_VARIABLE, "").lower()
    if device not in ("", "auto", "cpu"):
        raise KshseekError(f"{DEVICE_VARIABLE} must be cpu or auto, got {device!r}")
    return device == "cpu"


def format_unknown_name(name: str, known_names: list[str], kind: str = "parameter") -> str:
    """Return the error message for an unknown name, with the closest known name or else all of them."""
    matches = difflib.get_close_matches(name, known_names, n=1)
    hint = f"did you mean {matches[0]!r}?" if matches else f"choose from {', '.join(known_names)}"
    return f"unknown {kind} {name!r}; {hint}"


def validate_settings[S: Settings](settings_type: type[S], /, **values: Any) -> S:
    """Build `settings_type` from `values`, or raise a `KshseekError` that names each invalid parameter."""
    try:
        return settings_type.model_validate(values)
    except ValidationError as error:
        raise KshseekError("; ".join(map(_format_validation_error, error.errors()))) from None


def _format_validation_error(error: Mapping[str, Any]) -> str:
    message = error["msg"].removeprefix("Value error, ")
    if error["loc"]:
        message = f"{'.'.join(map(str, error['loc']))}: {message}"
    if not isinstance(error["input"], dict):
        message += f" (got {error['input']!r})"
    return message
