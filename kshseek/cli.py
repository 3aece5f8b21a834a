"""The `kshseek` command: argument parsing and dispatch."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from kshseek import commands
from kshseek.config import DEVICE_VARIABLE
from kshseek.errors import KshseekError, configure_warnings
from kshseek.lm.kernels.allocator import retain_freed_memory
from kshseek.profiles import list_profiles

EXAMPLES = """\
examples:
  kshseek tables                        the recorded study on real data: every table and figure, with no training
  kshseek run                           the demo: trains small models, writes every table and figure to figures/demo/
  kshseek run paper --plan              what the paper's whole grid would cost
  kshseek run --set prune.k1=20         change a setting; only runs whose rows change are trained again
  kshseek run --sweep prune.k1=5,20,50  compare values, in sweep.csv and sweep.png
  kshseek audit a.csv b.jsonl --out x   report a mix's duplicates, conflicts and leaks
  kshseek explain a.csv --question "Which ore gives iron?" --answer bauxite
                                        find the training rows behind a wrong answer
  kshseek run my.yaml                   your own data, where my.yaml is:

      extends: laptop
      sources: {support: support.csv, billing: billing.jsonl}   # context, question, answer; the first is protected
      test: questions.csv
      models: {mine: openai-community/gpt2}
"""

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = build_parser().parse_args(arguments)
    configure_warnings()
    retain_freed_memory()
    if getattr(options, "cpu", False):
        os.environ[DEVICE_VARIABLE] = "cpu"  # the notebooks' kernels inherit it
    try:
        options.command(options)
    except (KshseekError, OSError) as error:
        print(f"kshseek: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("kshseek: interrupted. Finished runs are kept, so the same command resumes.", file=sys.stderr)
        return 130
    return 0


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kshseek",
        description="A companion to the paper KSHSeek: find, prune and test knowledge shortcuts.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_training_commands(subparsers)
    _add_record_commands(subparsers)
    _add_data_commands(subparsers)
    notebooks = subparsers.add_parser("notebooks", help="copy the notebooks to ./notebooks, to read and edit")
    notebooks.set_defaults(command=commands.copy_notebooks)
    return parser


def _add_training_commands(subparsers: Subparsers) -> None:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("profile", nargs="?", help=f"{', '.join(list_profiles())} or a YAML file (default: demo)")
    common.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="such as prune.k1=20")
    common.add_argument("--experiment", metavar="NAME", help="the output directory's name (default: the profile's)")
    common.add_argument("--out", metavar="DIR", help="the parent of experiments' directories (default: figures)")
    common.add_argument("--scheduler", metavar="ADDRESS", help="send the runs to this Dask scheduler")
    common.add_argument("--cpu", action="store_true", help="use the CPU, even for a profile that is meant for a GPU")

    run = subparsers.add_parser("run", parents=[common], help="run the six notebooks")
    run.add_argument("--only", action="append", metavar="NN", help="only this notebook, such as 05; may be repeated")
    mode = run.add_mutually_exclusive_group()
    mode.add_argument("--sweep", action="append", metavar="NAME=A,B,C", help="compare values; may be repeated")
    mode.add_argument("--plan", action="store_true", help="list the runs with their time and memory, and stop")
    run.set_defaults(command=commands.run_experiment)

    for name, description, example, command in (
        ("record", "train and score runs with no notebook", "gpt2_seed0_mix4", commands.record_runs),
        ("crossover", "test which answers other sources have caused", "trivia_split0", commands.run_crossover_trials),
    ):
        parser = subparsers.add_parser(name, parents=[common], help=description)
        match_help = f"only runs whose names match, such as {example}"
        parser.add_argument("--match", default="", type=_compile_pattern, metavar="REGEX", help=match_help)
        parser.set_defaults(command=command)


def _add_record_commands(subparsers: Subparsers) -> None:
    directory_help = "an experiment's directory (default: the recorded study)"
    tables = subparsers.add_parser("tables", help="rebuild tables and figures from records, with no data or model")
    tables.add_argument("directory", nargs="?", type=Path, help=directory_help)
    tables.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="such as detect.alpha3=0.9")
    tables.add_argument("--out", type=Path, metavar="DIR", help="where to write (default with --set: a new directory)")
    tables.set_defaults(command=commands.rebuild_tables)

    compare = subparsers.add_parser("compare", help="show two experiments' settings and results side by side")
    compare.add_argument("directories", nargs=2, type=Path, metavar="DIRECTORY", help="an experiment's directory")
    compare.set_defaults(command=commands.compare_directories)

    repeat = subparsers.add_parser("repeat", help="train a recorded run again, and compare it with its record")
    repeat.add_argument("run", help="its name, such as gpt2_seed0_mix1_unpruned")
    repeat.add_argument("directory", nargs="?", type=Path, help=directory_help)
    repeat.set_defaults(command=commands.repeat_recorded_run)

    trust = subparsers.add_parser("trust", help="allow the plug-ins saved in someone else's experiment to run")
    trust.add_argument("directory", type=Path, help="the experiment's directory")
    trust.set_defaults(command=commands.trust_experiment)


def _add_data_commands(subparsers: Subparsers) -> None:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("files", nargs="+", metavar="FILE", help="the training files, the most trusted first")
    common.add_argument("--column", action="append", default=[], metavar="NAME=VALUE", help="such as answer=reply")
    common.add_argument("--sheet", metavar="NAME", help="the sheet to read, in workbooks that have several")
    model = common.add_mutually_exclusive_group()
    model.add_argument("--words-only", action="store_true", help="compare words only, and load no model")
    model.add_argument("--encoder", metavar="MODEL", help="another sentence-transformers model")
    common.add_argument("--cpu", action="store_true", help="use the CPU, even if there is a GPU")

    audit = subparsers.add_parser("audit", parents=[common], help="find duplicates, conflicts and leaks in a mix")
    audit.add_argument("--out", required=True, type=Path, metavar="DIR", help="for the report and the cleaned files")
    audit.add_argument("--test", metavar="FILE", help="test questions, which the training files must not contain")
    remove_help = "also remove a kind of finding, such as conflict, or the rows of a reviewed findings.csv"
    audit.add_argument("--remove", action="append", default=[], metavar="KIND_OR_FILE", help=remove_help)
    audit.add_argument("--keep", metavar="FILE", help="rows never to remove, as rows of an earlier findings.csv")
    audit.set_defaults(command=commands.audit_files)

    explain = subparsers.add_parser("explain", parents=[common], help="find the training rows behind a wrong answer")
    explain.add_argument("--question", help="the question that the model was asked")
    explain.add_argument("--context", default="", help="the passage that came with it, if any")
    answers = explain.add_mutually_exclusive_group(required=True)
    answers.add_argument("--answer", help="the model's answer")
    answers.add_argument("--answers", metavar="FILE", help="many answers, with the columns question and generated")
    explain.add_argument("--limit", type=int, default=5, metavar="N", help="rows for each answer (default: 5)")
    explain.add_argument("--out", type=Path, metavar="CSV", help="also write the result to this file")
    explain.set_defaults(command=commands.explain_files)


def _compile_pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from None
