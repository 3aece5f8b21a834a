"""What each `kshseek` command does with its parsed options. Imports are lazy, so a command loads only what it uses."""

import os
import re
import shutil
import sys
import textwrap
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import Any

lazy import pandas as pd

from kshseek.config import ENCODER, Config, format_unknown_name
from kshseek.errors import KshseekError
from kshseek.profiles import RESOURCE_ROOT, load_config
from kshseek.yaml_loader import parse_yaml
lazy from kshseek.audit.command import run_audit
lazy from kshseek.audit.inputs import read_named_files
lazy from kshseek.batch import run_notebooks
lazy from kshseek.crossover.command import is_crossover, run_crossover
lazy from kshseek.crossover.results import CrossoverResults, load_recorded_crossover
lazy from kshseek.crossover.summary_figure import draw_findings
lazy from kshseek.data import read_cqa
lazy from kshseek.directory import (
    COMMAND_LINE,
    STUDY_NAME,
    ExperimentDirectory,
    check_writable,
    get_default_profile,
    get_directory_name,
    get_output_root,
    holds_only_reports,
    lock_directory,
    trust_directory,
)
lazy from kshseek.experiment import Experiment
lazy from kshseek.files import format_spreadsheet_csv, write_file
lazy from kshseek.grid.executor import SCHEDULER_VARIABLE, check_device, format_duration, get_machine
lazy from kshseek.grid.inputs import Inputs
lazy from kshseek.grid.plan import plan_runs, sum_minutes, summarize_plan
lazy from kshseek.grid.runs import list_runs
lazy from kshseek.methods.explanation import explain_answers
lazy from kshseek.parameters import NOTEBOOKS
lazy from kshseek.report.catalog import Report
lazy from kshseek.report.comparison import compare_experiments
lazy from kshseek.report.repeat_table import repeat_and_compare
lazy from kshseek.report.results import Results
lazy from kshseek.report.study import CLAIMS_SUBDIRECTORY, NANOGPT_SUBDIRECTORY, STUDY_DIRECTORY, Study
lazy from kshseek.report.writing import write_outputs
lazy from kshseek.sweep import list_points

NOTEBOOKS_WITHOUT_TRAINING = {"01_data", "03_prune"}


def run_experiment(options: Namespace) -> None:
    """`kshseek run`: execute the notebooks, or else print the plan or run a sweep."""
    directory, overrides, config = _load_experiment_settings(options)
    if options.plan:
        plan = plan_runs(config)
        print(plan.round(1).to_string(index=False), summarize_plan(plan), sep="\n\n")
        return
    if options.sweep and options.only:
        raise KshseekError("--sweep runs no notebook, so leave out --only")
    notebooks = _select_notebooks(options.only)
    swept_settings = {
        name: parse_yaml(f"[{values}]", f"--sweep {name}")
        for name, values in _split_assignments(options.sweep or [], "--sweep").items()
    }
    for point in list_points(swept_settings) if swept_settings else []:
        load_config(directory.profile, overrides | point)  # fail before any setting is saved
    if not set(notebooks) <= NOTEBOOKS_WITHOUT_TRAINING:
        _print_training_estimate(config)

    with directory.lock():
        experiment = _open_from_profile(directory, overrides)
        if swept_settings:
            experiment.sweep(swept_settings)
            print(f"sweep.csv and sweep.png are in {directory.path}")
        else:
            run_notebooks(experiment, notebooks)
            print(f"Tables, figures and executed notebooks are in {directory.path}")


def record_runs(options: Namespace) -> None:
    """`kshseek record`: train and score runs with no notebook."""
    directory, overrides, config = _load_experiment_settings(options)
    runs = list_runs(config, len(config.sources or Inputs(config).sources))
    selected_runs = [run for run in runs if options.match.search(run.name)]
    if not selected_runs:
        raise KshseekError(f"--match: no run has such a name; the first is {runs[0].name}")
    _print_training_estimate(config, options.match)
    experiment = _open_from_profile(directory, overrides)
    experiment.check(lambda run: run in selected_runs)
    print(experiment.run(lambda run: run in selected_runs))
    if not experiment.is_current():
        raise KshseekError(f"{directory.path} now has other settings. The runs are stored; name another --experiment.")


def run_crossover_trials(options: Namespace) -> None:
    """`kshseek crossover`."""
    _set_scheduler(options)
    profile = options.profile or get_default_profile()
    config = load_config(profile, _parse_overrides(options.set))
    name = get_directory_name(profile, options.experiment)
    if not options.experiment and name != "crossover":
        name += "-crossover"
    output_directory = get_output_root(options.out) / name
    check_writable(output_directory, is_ours=is_crossover(output_directory))
    print(run_crossover(config, profile, output_directory, options.match))
    print(f"Its tables, figure and records are in {output_directory}")


def rebuild_tables(options: Namespace) -> None:
    """`kshseek tables`: rebuild the outputs of the recorded study or of an experiment, from its records."""
    overrides = _parse_overrides(options.set)
    source = options.directory.expanduser() if options.directory else get_output_root() / STUDY_NAME
    is_study = options.directory is None
    if source.resolve() in [
        STUDY_DIRECTORY.resolve() / name for name in ("", CLAIMS_SUBDIRECTORY, NANOGPT_SUBDIRECTORY)
    ]:
        source = STUDY_DIRECTORY  # the studies are always written together, under their own names
        is_study = True
    target = options.out.expanduser() if options.out else source
    if overrides and not options.out:
        suffix = "_".join(f"{name}={value}" for name, value in overrides.items())
        target = source.resolve().with_name(f"{source.resolve().name}_{re.sub(r'[^\w.=-]', '_', suffix)}")
    is_beside_records = target.resolve() == source.resolve() and (source / "records").is_dir()
    if overrides or not is_beside_records:
        check_writable(target, is_ours=holds_only_reports(target))

    if is_study:
        _write_recorded_results(target, overrides)
    elif is_crossover(source):
        if overrides:
            raise KshseekError("--set: a crossover's records hold final predictions, so they cannot follow a setting")
        CrossoverResults(source).write_all(target)
    else:
        with lock_directory(source) if (source / "edits").is_dir() else nullcontext():  # its settings must not change
            Report(Results(source, overrides)).write_all(target)
    print(f"Every table and figure is in {target}")


def compare_directories(options: Namespace) -> None:
    """`kshseek compare`."""
    first, second = (directory.expanduser().resolve() for directory in options.directories)
    print(compare_experiments(Results(first), Results(second), names=(first.name, second.name)))


def repeat_recorded_run(options: Namespace) -> None:
    """`kshseek repeat`."""
    print(repeat_and_compare(options.run, options.directory).to_text())


def trust_experiment(options: Namespace) -> None:
    """`kshseek trust`."""
    trust_directory(options.directory.expanduser())
    print(f"The plug-ins and endpoints that are now saved in {options.directory} may run.")


def audit_files(options: Namespace) -> None:
    """`kshseek audit`."""
    summary = run_audit(
        options.files,
        options.out,
        test=options.test,
        keep=options.keep,
        remove=options.remove,
        columns=_parse_columns(options.column),
        sheet=options.sheet,
        words_only=options.words_only,
        encoder=options.encoder,
    )
    print(summary)
    print(f"See {options.out / 'report.html'}")


def explain_files(options: Namespace) -> None:
    """`kshseek explain`."""
    if (options.answer is None) != (options.question is None):
        raise KshseekError("--answer needs --question, and --answers takes its questions from the file")
    if options.answers and options.context:
        raise KshseekError("--context goes with --question; with --answers, give the file a context column")
    input_paths = [Path(path).expanduser().resolve() for path in filter(None, [*options.files, options.answers])]
    if options.out and options.out.expanduser().resolve() in input_paths:
        raise KshseekError(f"--out {options.out} is an input, which is never overwritten")
    sources = read_named_files(options.files, columns=_parse_columns(options.column), sheet=options.sheet)
    if options.answers:
        answers = read_cqa(options.answers, require_answer=False)
        if answers.empty:
            raise KshseekError(f"{options.answers} has no rows")
        if "generated" not in answers:
            print(f"{options.answers} has no `generated` column, so `answer` is explained.", file=sys.stderr)
    else:
        answers = pd.DataFrame(
            [{"context": options.context, "question": options.question, "generated": options.answer}]
        )
    encoder = None if options.words_only else options.encoder or ENCODER
    explanations = explain_answers(answers, sources, limit=options.limit, encoder=encoder)
    print(_format_explanations(explanations))
    if options.out:
        write_file(options.out.expanduser(), format_spreadsheet_csv(explanations))


def copy_notebooks(_: Namespace) -> None:
    """`kshseek notebooks`: copy the notebooks, and the docs that they link to."""
    target = Path("notebooks")
    if target.exists():
        raise KshseekError("./notebooks exists already; move it away first, so that no edit is lost")
    shutil.copytree(RESOURCE_ROOT / "notebooks", target)
    shutil.copytree(RESOURCE_ROOT / "docs", target / "docs")
    for path in target.glob("*.ipynb"):
        path.write_bytes(path.read_bytes().replace(b"](../docs/", b"](docs/"))
    print("Copied. Open them with: jupyter lab notebooks")


def _write_recorded_results(directory: Path, overrides: dict[str, Any]) -> None:
    """Print both versions of Table 4, and write all outputs. The crossover's records follow no override."""
    study = Study(overrides)
    if study.ignored_overrides:
        raise KshseekError(
            f"--set: the records cannot follow {', '.join(study.ignored_overrides)}: that needs new runs"
        )
    for name in ("nanogpt", 4):
        print(study.table(name).to_text(), end="\n\n", flush=True)
    study.write_all(directory)
    if not overrides:
        crossover = load_recorded_crossover()
        crossover.write_all(directory / "crossover")
        write_outputs(directory, [draw_findings(study.claims.results, crossover)])


def _load_experiment_settings(options: Namespace) -> tuple[ExperimentDirectory, dict[str, Any], Config]:
    _set_scheduler(options)
    directory = ExperimentDirectory(options.profile, options.experiment, options.out)
    overrides = _parse_overrides(options.set)
    return directory, overrides, load_config(directory.profile, overrides)


def _set_scheduler(options: Namespace) -> None:
    if options.scheduler:
        os.environ[SCHEDULER_VARIABLE] = options.scheduler  # the notebooks' kernels inherit it


def _open_from_profile(directory: ExperimentDirectory, overrides: dict[str, Any]) -> Experiment:
    """Open the experiment with `overrides` alone, and say which of the notebooks' saved overrides that drops."""
    saved = directory.read_overrides()
    dropped = [f"{name} (set in {author})" for author in saved if author != COMMAND_LINE for name in saved[author]]
    experiment = Experiment(directory, COMMAND_LINE, overrides)
    if dropped:
        print(f"Starting from the profile, without {', '.join(dropped)}.", file=sys.stderr)
    return experiment


def _print_training_estimate(config: Config, pattern: re.Pattern[str] | None = None) -> None:
    """For a long grid, print its device and duration before anything is downloaded."""
    if config.needs_gpu or SCHEDULER_VARIABLE in os.environ:
        machine = get_machine()
        minutes = sum_minutes(machine.device, plan_runs(config, pattern))
        check_device(config, minutes)
        print(f"Training on {machine.description}: {format_duration(minutes)}, if no run is stored.", flush=True)


def _select_notebooks(names: list[str] | None) -> list[str]:
    aliases = {alias: notebook for notebook in NOTEBOOKS for alias in (notebook, notebook[:2], notebook[1])}
    for name in names or []:
        if name not in aliases:
            raise KshseekError(f"--only: {format_unknown_name(name, list(NOTEBOOKS), 'notebook')}")
    return sorted({aliases[name] for name in names or NOTEBOOKS})


def _split_assignments(assignments: list[str], option: str, allow_empty: bool = False) -> dict[str, str]:
    values = {}
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator or not (value.strip() or allow_empty):
            raise KshseekError(f"{option} {assignment}: expected NAME=VALUE")
        values[name.strip()] = value
    return values


def _parse_overrides(assignments: list[str]) -> dict[str, Any]:
    return {name: parse_yaml(text, f"--set {name}") for name, text in _split_assignments(assignments, "--set").items()}


def _parse_columns(assignments: list[str]) -> dict[str, str | None]:
    columns = _split_assignments(assignments, "--column", allow_empty=True)
    return {role: column or None for role, column in columns.items()}


def _format_explanations(explanations: pd.DataFrame) -> str:
    paragraphs = []
    for _, matches in explanations.groupby("answer_row", sort=False):
        lines = [f"Question: {matches.answer_question.iloc[0]}", f"Answer:   {matches.generated.iloc[0]}"]
        for match in matches.itertuples():
            details = match.evidence
            if pd.notna(match.source):
                lines.append(f"  {match.rank}. {match.source}, row {match.row} (score {match.score:.2f} of 1)")
                details = f"Q: {match.question}\nA: {match.answer}\n{match.evidence}"
            lines.append(textwrap.indent(details, " " * 5))
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)
