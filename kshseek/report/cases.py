"""Single answers: Tables 1 and 9, one question's answers, and the answers that were traced or changed."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from kshseek.config import format_unknown_name
from kshseek.errors import KshseekError
from kshseek.grid.runs import PAPER, UNPRUNED
from kshseek.profiles import load_reported_values
from kshseek.report.captions import describe_data, format_title
from kshseek.report.results import Results, get_random_control
from kshseek.report.style import select_evenly
from kshseek.report.tables import OURS, REPORTED
from kshseek.report.writing import COUNT, NOT_RUN, STATUS, TEXT, Row, Table, escape_html
from kshseek.text.similarities import SIMILARITIES

# The paper's four colors, in tints that color-blind readers can distinguish.
WORD_STYLES = {
    "correct": "background:#9fe0cb",
    "from context": "background:#f7f0a1",
    "other": "background:#f5c877",
    "shortcut": "background:#b3261e;color:white;text-decoration:underline",
}
COLOR_LEGEND = "Green: correct. Yellow: from the context. Orange: other. Red: shortcut."
MAX_EXAMPLES = 6
MAX_EVIDENCE_ROWS = 3
ONE_SOURCE = "one source"  # the key of the unmixed run among the arms of the full mix


class Texts(NamedTuple):
    """The data sets, if they are available. Records hold only row numbers."""

    sources: Mapping[str, pd.DataFrame]
    questions: pd.DataFrame


def build_table_1(results: Results, texts: Texts | None) -> Table:
    """One question's answers on each mix, before and after pruning."""
    example = _select_example(results)
    reported = load_reported_values()
    if example is None:
        rows: list[Row] = [{"Values": OURS, STATUS: NOT_RUN}]
        colored_answers = [""]
        note = ""
    else:
        rows, colored_answers = _list_example_answers(results, example)
        if results.config.example is not None:
            reason = "the profile's example"
        elif example.shortcut:
            reason = "picked for being flagged"
        else:
            reason = "no answer was flagged"
        note = f"Ours: {results.get_label(example.model)} on {_describe_question(texts, example.question)}; {reason}. "

    for run, answer, *scores in reported["table_1"]:
        similarities = dict(zip(SIMILARITIES.values(), scores, strict=True))
        rows.append({"Values": REPORTED, "Run and mix": run, "Generated": answer} | similarities)
        colored_answers.append(escape_html(answer))
    note += f"The paper: row {reported['table_1_row']} (right answer: {reported['table_1_gold']}). {COLOR_LEGEND}"
    formats = {"Values": TEXT, "Run and mix": TEXT, "Generated": TEXT} | dict.fromkeys(SIMILARITIES.values(), ".5f")
    title = format_title("Table 1. One question's answers, before and after pruning", results)
    table = Table.from_rows(title, formats | {"Words": TEXT}, rows, note, describe_data(results))
    return replace(table, html_columns={"Generated": colored_answers})


def build_table_9(results: Results, texts: Texts | None) -> Table:
    """The training rows that hold the flagged words of Table 1's example."""
    example = _select_example(results)
    rows: list[Row] = []
    if example is None:
        rows.append({"Values": OURS, STATUS: NOT_RUN})
    elif not example.shortcut:
        rows.append({"Values": OURS, STATUS: "no answer was flagged"})
    else:
        for match in _list_matches(example):
            row = {"Values": OURS, "Metric": SIMILARITIES[match["metric"]], "Rank": match["rank"]}
            row |= {"Source": match["source"], "Row": match["row"], "Words": ", ".join(match["words"])}
            rows.append(row | {"Text": _describe_row(texts, match, with_context=True)})
        rows = rows or [{"Values": OURS, STATUS: "no such row"}]
    for metric, rank, source, row_number, words in load_reported_values()["table_9"]:
        row = {"Values": REPORTED, "Metric": SIMILARITIES[metric], "Rank": rank}
        rows.append(row | {"Source": source, "Row": row_number, "Words": ", ".join(words)})

    formats = {"Values": TEXT, "Metric": TEXT, "Rank": COUNT, "Source": TEXT, "Row": COUNT, "Words": TEXT}
    if texts:
        formats["Text"] = TEXT
    title = format_title("Table 9. The most similar rows that hold the flagged words of Table 1", results)
    return Table.from_rows(title, formats, rows, "Rows count from 0.", describe_data(results))


def build_traced(results: Results, texts: Texts | None) -> Table:
    """The confirmed answers of the full mix, the rows that they are traced to, and each pruner's effect."""
    answers = results.related
    confirmed = answers[answers.confirmed & (answers.arm == UNPRUNED) & (answers.mix == results.source_count)]
    examples = _sort_by_strength(confirmed).drop_duplicates("question")
    one_source_column = f"With {results.protected_source} alone"
    rows = []
    for example in examples.head(MAX_EXAMPLES).itertuples():
        traced_rows = json.loads(example.traced_rows)
        answers_by_arm = _select_answers_by_arm(results, example.model, example.seed, example.question)
        generated = {arm: answer.generated for arm, answer in answers_by_arm.items()}
        row = {
            "Question": _describe_question(texts, example.question),
            "Model": results.get_label(example.model),
            one_source_column: generated.get(ONE_SOURCE, NOT_RUN),
            "With the mix": example.generated,
            "Evidence": example.evidence,
            "Closest traced row": _describe_row(texts, traced_rows[0]),
            "Traced rows": len(traced_rows),
        }
        for pruner in results.pruners:
            if results.pruning is not None and pruner in results.pruning:
                reasons = pd.DataFrame(traced_rows)[["source", "row"]].merge(results.pruning)[pruner]
                row[f"Removed by {pruner}"] = (reasons != "").sum()
            row[f"Answer after {pruner}"] = generated.get(pruner, NOT_RUN)
        rows.append(row)

    text_columns = ["Question", "Model", one_source_column, "With the mix", "Evidence", "Closest traced row"]
    formats = dict.fromkeys(text_columns, TEXT) | {"Traced rows": COUNT}
    for pruner in results.pruners:
        formats |= {f"Removed by {pruner}": COUNT, f"Answer after {pruner}": TEXT}
    note = f"{len(rows)} of {len(examples)} questions, strongest evidence first. A trace is no proof of a cause."
    title = format_title("Answers traced to out-of-domain rows", results)
    return Table.from_rows(title, formats, rows, note, describe_data(results))


def build_question(results: Results, texts: Texts | None, text_or_number: str | int) -> Table:
    """Every model's answers to one related question, with the detectors' predictions."""
    number = _find_question(results, texts, text_or_number)
    arm_names = {ONE_SOURCE: f"{results.protected_source} alone", UNPRUNED: "full mix"}
    rows: list[Row] = []
    for model, seed in results.runs.groupby("model", sort=False).seed.first().items():
        for arm, answer in _select_answers_by_arm(results, model, seed, number).items():
            row = {"Model": results.get_label(model), "Trained on": arm_names.get(arm, f"pruned by {arm}")}
            row |= {"Answer": answer.generated, "Jaccard": answer.jaccard}
            for column, detector in results.detectors.items():
                row[f"Detector: {detector}"] = "flagged" if answer[column] else "no"
            evidence = json.loads(answer.traced_rows) if answer.confirmed else []
            if any(answer[column] for column in results.detectors if column != "confirmed"):
                evidence += _list_matches(answer)
            descriptions = list(dict.fromkeys(_describe_row(texts, reference) for reference in evidence))
            rows.append(row | {"Rows behind a flag": "; ".join(descriptions[:MAX_EVIDENCE_ROWS])})

    formats = {"Model": TEXT, "Trained on": TEXT, "Answer": TEXT, "Jaccard": ".3f"}
    formats |= {f"Detector: {detector}": TEXT for detector in results.detectors.values()}
    formats["Rows behind a flag"] = TEXT
    title = format_title(f"Answers to {_describe_question(texts, number)}", results)
    note = "Each model's first seed and first answer."
    return Table.from_rows(title, formats, rows or [{STATUS: NOT_RUN}], note, describe_data(results))


def build_changed(results: Results, texts: Texts | None, pruner: str) -> Table:
    """The answers of the full mix that became right or wrong after pruning."""
    if pruner not in results.pruners:
        raise KshseekError(format_unknown_name(str(pruner), results.pruners, "pruner"))
    pairs = _pair_with_unpruned(results, pruner)
    rows = []
    for pair in pairs[pairs.change != ""].itertuples():
        row = {"Change": pair.change, "Model": results.get_label(pair.model), "Seed": pair.seed}
        row |= {"Question": pair.question, "Before": pair.generated_before, "After": pair.generated}
        rows.append(row | {"Text": _describe_question(texts, pair.question)})

    note = "Not run."
    if len(pairs):
        note = f"The pruner {_summarize_changes(pairs)}; the first {MAX_EXAMPLES} of each are shown."
    keys = ["model", "seed", "question"]
    control_pairs = _pair_with_unpruned(results, get_random_control(pruner)).merge(pairs[keys])
    if len(control_pairs):
        note += f" In the runs with a control it {_summarize_changes(pairs.merge(control_pairs[keys]))}, "
        note += f"and random removal {_summarize_changes(control_pairs)}."
    formats = {"Change": TEXT, "Model": TEXT, "Seed": COUNT, "Question": COUNT, "Before": TEXT, "After": TEXT}
    if texts:
        formats["Text"] = TEXT
    title = format_title(f"Answers of the full mix that the {pruner} pruner fixed or broke", results)
    table = Table.from_rows(title, formats, rows, note, describe_data(results))
    return replace(table, formatted=table.text.groupby("Change").head(MAX_EXAMPLES))


def tabulate_predictions(predictions: pd.DataFrame, limit: int = 20) -> Table:
    """Return the flagged rows of the frame that `detect` returns, strongest evidence first."""
    flagged = _sort_by_strength(predictions[predictions.shortcut | predictions.confirmed])
    rows = flagged.head(limit)[["question", "generated", "shortcut", "words", "confirmed", "evidence"]]
    note = f"The paper's detector flags {predictions.shortcut.sum()} of {len(predictions)}; "
    note += f"ours, {predictions.confirmed.sum()}."
    return Table("Flagged answers", rows.assign(words=rows.words.map(", ".join)), note)


def has_question(results: Results, number: str | int) -> bool:
    """Return whether the records hold answers to the related question with this row number."""
    return str(number).isdecimal() and bool((results.related.question == int(number)).any())


def _sort_by_strength(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("strength", ascending=False, kind="stable")


def _select_example(results: Results) -> pd.Series | None:
    """Prefer an answer that is flagged, then one of the first model, then a confirmed one, then a wrong one."""
    answers = results.related
    answers = answers[(answers.arm == UNPRUNED) & (answers.mix > 1)]
    if results.config.example is not None:
        answers = answers[answers.question == results.config.example]
    if answers.empty:
        return None
    answers = answers.assign(is_first_model=answers.model == answers.model.iloc[0], is_wrong=answers.jaccard == 0)
    priorities = ["shortcut", "is_first_model", "confirmed", "is_wrong", "mix"]
    return answers.sort_values(priorities, ascending=False, kind="stable").iloc[0]


def _list_example_answers(results: Results, example: pd.Series) -> tuple[list[Row], list[str]]:
    """Return Table 1's rows for our example, and each row's answer as colored HTML."""
    answers = results.related
    answers = answers[(answers.model == example.model) & (answers.seed == example.seed)]
    answers = answers[answers.question == example.question]
    mixes = [example.mix, *select_evenly(sorted(set(answers.mix)))]
    answers = answers[answers.mix.isin(mixes)].sort_values("mix")
    is_one_source = (answers.mix == 1) & (answers.arm == UNPRUNED)
    rows: list[Row] = []
    colored_answers = []
    for stage, arm in (("before", UNPRUNED), ("after", PAPER)):
        for _, answer in answers[(answers.arm == arm) | is_one_source].iterrows():
            words = _classify_words(answer)
            row = {"Values": OURS, "Run and mix": f"{stage} {answer.mix}", "Generated": answer.generated}
            row |= {name: answer[metric] for metric, name in SIMILARITIES.items()}
            rows.append(row | {"Words": ", ".join(f"{word}: {kind}" for word, kind in words if kind)})
            colored_answers.append(" ".join(_color_word(word, kind) for word, kind in words))
    return rows, colored_answers


def _find_question(results: Results, texts: Texts | None, text_or_number: str | int) -> int:
    numbers = texts.questions.index if texts else results.related.question.unique()
    if str(text_or_number).isdecimal() and int(text_or_number) in numbers:
        return int(text_or_number)
    if not isinstance(text_or_number, str):
        message = f"No related question has the row number {text_or_number}"
        if len(numbers):
            message += f"; there are {len(numbers)}, numbered from {numbers.min()} to {numbers.max()}"
        raise KshseekError(message)
    if not texts:
        raise KshseekError(f"Records hold no question's text, and {text_or_number!r} is not the row number of one")

    questions = texts.questions.question.str.strip().str.casefold()
    query = text_or_number.strip().casefold()
    matches = questions.index[questions == query]
    if matches.empty:
        matches = questions.index[questions.str.contains(query, regex=False)]
    if len(matches) != 1:
        listing = "".join(f"\n  {number}: {texts.questions.question[number]}" for number in matches[:10])
        raise KshseekError(
            f"{len(matches)} related questions contain {text_or_number!r}. Give other words or a row number.{listing}"
        )
    return int(matches[0])


def _select_answers_by_arm(results: Results, model: str, seed: int, question: int) -> dict[str, pd.Series]:
    """Return one question's answer from the one-source model, and from each arm of the full mix."""
    rows = results.related
    rows = rows[(rows.question == question) & (rows.model == model) & (rows.seed == seed)]
    answers_by_run = {(row.mix, row.arm): row for _, row in rows.iterrows()}
    runs = {ONE_SOURCE: (1, UNPRUNED)}
    for arm in (UNPRUNED, *results.pruners):
        runs[arm] = (results.source_count, arm)
    return {arm: answers_by_run[run] for arm, run in runs.items() if run in answers_by_run}


def _pair_with_unpruned(results: Results, arm: str) -> pd.DataFrame:
    keys = ["model", "seed", "question"]
    rows = results.related[results.related.mix == results.source_count]
    rows = rows[[*keys, "arm", "generated"]].assign(correct=rows.correct.fillna(False).astype(int))
    pairs = rows[rows.arm == UNPRUNED].merge(rows[rows.arm == arm], on=keys, suffixes=("_before", ""))
    pairs["change"] = (pairs.correct - pairs.correct_before).map({1: "fixed", -1: "broke", 0: ""})
    return pairs.sort_values("change", ascending=False, kind="stable")


def _summarize_changes(pairs: pd.DataFrame) -> str:
    fixed_count = (pairs.change == "fixed").sum()
    broken_count = (pairs.change == "broke").sum()
    return f"fixed {fixed_count:,} and broke {broken_count:,} of {len(pairs):,} answers"


def _list_matches(answer: pd.Series) -> list[dict[str, Any]]:
    """Return the recorded rows within the detector's K1 that hold a new word of the answer."""
    return [match for match in json.loads(answer["rows"]) if match["rank"] <= answer.k1]


def _classify_words(answer: pd.Series) -> list[tuple[str, str]]:
    words = []
    for word, kind, rank in zip(answer.generated.split(), answer.word_kinds, answer.word_ranks, strict=True):
        is_shortcut = answer.shortcut and kind == "other" and rank <= answer.k1
        words.append((word, "shortcut" if is_shortcut else kind))
    return words


def _color_word(word: str, kind: str) -> str:
    if not kind:
        return escape_html(word)
    return f'<span style="color:black;padding:0 3px;border-radius:3px;{WORD_STYLES[kind]}">{escape_html(word)}</span>'


def _describe_question(texts: Texts | None, number: int) -> str:
    if not texts:
        return f"test row {number}"
    row = texts.questions.loc[number]
    return f"test row {number}, “{row.question}” (right answer: {row.answer})"


def _describe_row(texts: Texts | None, reference: Mapping[str, Any], *, with_context: bool = False) -> str:
    location = f"{reference['source']}, row {reference['row']}"
    if not texts:
        return location
    row = texts.sources[reference["source"]].loc[reference["row"]]
    if with_context:
        return f"{row.context} Q: {row.question} A: {row.answer}"
    return f"{location}: Q: {row.question} A: {row.answer}"
