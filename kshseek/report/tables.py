"""The paper's Tables 2 to 8, with its reported values beside ours, and the supplementary table."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from kshseek.grid.decimals import PAIRS
from kshseek.grid.runs import PAPER, RELATED, UNPRUNED, UNRELATED
from kshseek.profiles import load_reported_values
from kshseek.report.captions import ONE_SEED_INTERVALS, describe_data, format_title
from kshseek.report.labels import MODE_NAMES, find_paper_model, format_model_name
from kshseek.report.results import Results
from kshseek.report.statistics import estimate_difference
from kshseek.report.writing import COUNT, NOT_RUN, STATUS, TEXT, Row, Table, format_cell, format_rows
from kshseek.text.similarities import SIMILARITIES

OURS = "ours"
REPORTED = "reported"
_SIMILARITY_FORMATS = {
    "Values": TEXT,
    "Training": TEXT,
    "Model": TEXT,
    "Metric": TEXT,
    "Answers": COUNT,
    "Non-zero before": COUNT,
    "Non-zero after": COUNT,
    "Non-zero change": "+.0f",
    "Non-zero MDE": COUNT,  # the minimum detectable effect
    "Mean before": ".5f",
    "Mean after": ".5f",
    "Mean change": "+.4f",
    "Mean MDE": ".4f",
}


class SimilarityTable(NamedTuple):
    """What distinguishes Tables 4, 5, 7 and 8."""

    number: int
    subject: str
    modes: Sequence[str]
    test: str
    seed_index: int
    is_full_mix_only: bool = False  # otherwise the mixes are pooled, as in the paper


TABLE_4 = SimilarityTable(4, "related questions", ["finetune", "scratch"], RELATED, 0)
# Only the full mix is recorded at every size. Pooling a mix that some sizes lack would make the rows incomparable.
TABLE_4_NANOGPT = SimilarityTable(
    4, "with nanoGPT's fine-tuning recipe", ["finetune"], RELATED, 0, is_full_mix_only=True
)
TABLE_5 = SimilarityTable(5, "unrelated questions", ["finetune"], UNRELATED, 0)
TABLE_7 = SimilarityTable(7, "LoRA", ["lora"], RELATED, 0)
TABLE_8 = SimilarityTable(8, "second seed", ["finetune", "scratch"], RELATED, 1)


def build_table_2(results: Results) -> Table:
    """The sources and their sizes."""
    our_rows = []
    for name, source in results.sources.iterrows():
        our_rows.append(
            {"Source": name, "Rows": source.rows, "Rows trained on": source.trained, "Blank rows dropped": source.blank}
        )
    paper_rows = []
    for name, row_count, _, _ in load_reported_values()["tables_2_and_3"]:
        paper_rows.append({"Source": name, "Rows": row_count, "Rows trained on": row_count})

    formats = {"Values": TEXT, "Source": TEXT, "Rows": COUNT, "Rows trained on": COUNT, "Blank rows dropped": COUNT}
    title = format_title("Table 2. The training sources", results)
    rows = _label_rows(our_rows, OURS) + _label_rows(paper_rows, REPORTED)
    table = Table.from_rows(title, formats, rows, "", describe_data(results, depends_on_runs=False))
    paper_cells = table.text[table.text.Values == REPORTED][["Source", "Rows"]]
    our_cells = table.text[table.text.Values == OURS].drop(columns="Values")
    paper_cells.columns = ["Paper's source", "Paper's rows"]
    our_cells = our_cells.rename(columns={"Source": "Our source", "Rows": "Our rows"})
    return replace(table, formatted=_join_by_position(paper_cells, our_cells))


def build_table_3(results: Results) -> Table:
    """The rows that each pruner leaves of the whole sources."""
    paper_rows = []
    for name, before, after, fraction in load_reported_values()["tables_2_and_3"]:
        paper_rows.append(
            {"Pruner": PAPER, "Source": name, "Rows before": before, "Rows after": after, "Removed": fraction}
        )
    paper_cells = pd.DataFrame({"Paper's source": [row["Source"] for row in paper_rows]})
    paper_cells["Paper: rows left"] = list(map(_format_rows_left, paper_rows))

    rows = _label_rows(paper_rows, REPORTED)
    our_cells = pd.DataFrame({"Our source": results.sources.index})
    for pruner in results.pruners:
        removed_counts = results.count_removed_rows(pruner)
        our_rows = []
        for name, row_count in results.sources.rows.items():
            row = {"Pruner": pruner, "Source": name, "Rows before": row_count}
            if removed_counts is None:
                row[STATUS] = NOT_RUN
            else:
                row |= {"Rows after": row_count - removed_counts[name], "Removed": removed_counts[name] / row_count}
            our_rows.append(row)
        column = "Ours: rows left" if pruner == PAPER else f"Left by the {results.get_pruner_label(pruner)} pruner"
        our_cells[column] = list(map(_format_rows_left, our_rows))
        rows += _label_rows(our_rows, OURS)

    formats = {"Values": TEXT, "Pruner": TEXT, "Source": TEXT, "Rows before": COUNT, "Rows after": COUNT}
    formats["Removed"] = ".3%"
    title = format_title("Table 3. Rows left after pruning", results)
    note = "In parentheses: the fraction of the whole source that is removed."
    if results.pruning is not None and not results.pruning.trained.all():
        sample = results.pruning[results.pruning.trained & (results.pruning.source != results.protected_source)]
        note += f" Of the other sources' rows in our training sample, it is {(sample[PAPER] != '').mean():.1%}."
    table = Table.from_rows(title, formats, rows, note, describe_data(results, depends_on_runs=False))
    return replace(table, formatted=_join_by_position(paper_cells, our_cells))


def build_similarity_table(specification: SimilarityTable, results: Results) -> Table:
    """Table 4, 5, 7 or 8: the count of non-zero scores and the mean score (Section 2.4), before and after pruning."""
    data_rows = []
    displayed_rows = []
    has_stand_in = False
    for reported, model in _match_models(specification, results):
        paper_label = _get_paper_model(reported["size"])["label"]
        mode_name = MODE_NAMES[reported["mode"]]
        our_label = paper_label if model is None else results.get_label(model, with_mode=False)
        has_stand_in |= our_label != paper_label
        for metric_index, (metric, metric_name) in enumerate(SIMILARITIES.items()):
            paper_values = _get_reported_values(reported, metric_index, specification.test)
            our_values = {STATUS: NOT_RUN}
            if model is not None:
                our_values = _measure_similarity(results, model, metric, specification)
            keys = {"Training": mode_name, "Metric": metric_name}
            data_rows.append(keys | {"Values": OURS, "Model": our_label} | our_values)
            paper_row = keys | {"Values": REPORTED, "Model": paper_label} | paper_values
            if paper_row not in data_rows:  # several stand-ins may share one of the paper's models
                data_rows.append(paper_row)
            displayed_rows.append(
                {
                    "Model": f"{paper_label} ({mode_name})",
                    "Our model": our_label,
                    "Metric": metric_name,
                    "Paper before": _format_mean_and_count(paper_values, "before"),
                    "Paper after": _format_mean_and_count(paper_values, "after"),
                    "Ours before": _format_mean_and_count(our_values, "before"),
                    "Ours after": _format_mean_and_count(our_values, "after") if "Answers" in our_values else "",
                    "Our change": format_cell(our_values.get("Mean change"), "+.4f"),
                }
            )

    title = f"Table {specification.number}. Similarity to the right answer before and after pruning, "
    title = format_title(title + specification.subject, results)
    mixes = " The paper pools four mixes; ours is the full mix." if specification.is_full_mix_only else ""
    note = f"Mean score (non-zero scores, {_describe_answer_counts(data_rows)}).{mixes} {ONE_SEED_INTERVALS}"
    table = Table.from_rows(title, _SIMILARITY_FORMATS, data_rows, note, describe_data(results))
    cells = pd.DataFrame(displayed_rows)
    return replace(table, formatted=cells if has_stand_in else cells.drop(columns="Our model"))


def build_supplement(results: Results) -> Table:
    """The models that the numbered tables leave out: reduced architectures and variants."""
    main_models = results.list_main_models(list(MODE_NAMES))
    rows = []
    for model in results.list_models():
        if model in main_models:
            continue
        for specification in (TABLE_4, TABLE_8):
            before, after = results.select_before_and_after(model, specification.seed_index)
            if before.empty:
                continue
            row = {"Model": results.get_label(model), "Seed": before.seed.iloc[0]}
            row |= {"Flags before": before.shortcut.sum(), "Flags after": after.shortcut.sum()}
            for metric, metric_name in SIMILARITIES.items():
                values = _measure_similarity(results, model, metric, specification)
                rows.append(row | {"Metric": metric_name} | values)

    formats = {"Model": TEXT, "Seed": COUNT} | _SIMILARITY_FORMATS | {"Flags before": COUNT, "Flags after": COUNT}
    del formats["Values"], formats["Training"]
    title = format_title("Supplement to Tables 4 and 8: smaller models and variants", results)
    note = f"Mean Jaccard, and answers flagged by the paper's detector; mixes pooled. {ONE_SEED_INTERVALS}"
    if not rows:
        rows = [{STATUS: "no such model"}]
    table = Table.from_rows(title, formats, rows, note, describe_data(results))
    columns = ["Model", "Seed", "Answers", "Mean before", "Mean after", "Mean change", "Flags before", "Flags after"]
    jaccard_rows = [row for row in rows if row.get("Metric", "Jaccard") == "Jaccard"]
    return replace(table, formatted=format_rows({column: formats[column] for column in columns}, jaccard_rows))


def build_table_6(results: Results) -> Table:
    """Which of two decimals each model calls larger."""
    first, second = PAIRS[0]
    forward_column = f"{first} or {second}"
    reverse_column = f"{second} or {first}"
    margin_column = f"Log-odds for {second}"
    rows: list[Row] = []
    answers_by_model = [] if results.decimals is None else results.decimals.groupby("model", sort=False)
    for model, answers in answers_by_model:
        is_right = answers.chosen == answers.larger
        is_unclear = answers.chosen == ""
        outcomes = is_right.map({True: "right", False: "wrong"}).mask(is_unclear, "unclear")
        paper_question = answers.iloc[0]
        is_right_in_both_orders = is_right.groupby(answers.larger).all()
        rows.append(
            {
                "Values": OURS,
                "Model": format_model_name(str(model)),
                forward_column: outcomes.iloc[0],
                reverse_column: outcomes.iloc[1],
                margin_column: paper_question.log_likelihood_second - paper_question.log_likelihood_first,
                "Questions": len(answers),
                "Right": is_right.sum(),
                "Unclear": is_unclear.sum(),
                "Pairs": len(is_right_in_both_orders),
                "Right in both orders": is_right_in_both_orders.sum(),
            }
        )
    if not rows:
        rows.append({"Values": OURS, STATUS: NOT_RUN})
    for model, is_right in load_reported_values()["table_6"].items():
        rows.append({"Values": REPORTED, "Model": model, forward_column: "right" if is_right else "wrong"})

    formats = dict.fromkeys(["Values", "Model", forward_column, reverse_column], TEXT) | {margin_column: ".2f"}
    formats |= dict.fromkeys(["Questions", "Right", "Unclear", "Pairs", "Right in both orders"], COUNT)
    note = f"Published models, not trained by us, on {len(PAIRS)} pairs of decimals in both orders."
    table = Table.from_rows("Table 6. Which decimal is larger?", formats, rows, note)
    cells = table.text
    if table.data[margin_column].isna().all():
        cells = cells.drop(columns=margin_column)
    else:
        note += " A local model's choice is the number with the higher log-likelihood."
    if table.data.Unclear.any():
        note += " A reply that picks neither number is unclear."
    else:
        cells = cells.drop(columns="Unclear")
    return replace(table, formatted=cells, note=note)


def _label_rows(rows: Sequence[dict[str, Any]], origin: str) -> list[Row]:
    return [{"Values": origin} | row for row in rows]


def _join_by_position(paper_cells: pd.DataFrame, our_cells: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([paper_cells.reset_index(drop=True), our_cells.reset_index(drop=True)], axis=1).fillna("")


def _format_rows_left(row: Row) -> str:
    return row.get(STATUS) or f"{row['Rows after']} ({row['Removed']:.3%})"


def _get_paper_model(size: str) -> dict[str, Any]:
    return next(model for model in load_reported_values()["models"].values() if model["size"] == size)


def _match_models(specification: SimilarityTable, results: Results) -> list[tuple[Row, str | None]]:
    """Pair the paper's rows, in its order, with our models of the same mode and the closest size.

    A row without a model of ours is paired with None. It is left out if all our models are stand-ins.
    """
    reported_rows = load_reported_values()[f"table_{specification.number}"]
    reported_rows = [row for row in reported_rows if row["mode"] in specification.modes]
    models = results.list_main_models(specification.modes)
    closest_rows = {}
    has_paper_model = False
    for model in models:
        entry = results.config.models[model]
        paper_model = find_paper_model(entry)
        has_paper_model |= paper_model is not None
        parameter_count = paper_model["parameters"] if paper_model else results.parameter_counts.get(model, 1)
        candidates = [row for row in reported_rows if row["mode"] == entry.mode]
        distances = [abs(math.log(_get_paper_model(row["size"])["parameters"] / parameter_count)) for row in candidates]
        closest_rows[model] = candidates[distances.index(min(distances))]

    pairs: list[tuple[Row, str | None]] = []
    for reported in reported_rows:
        matches = [model for model in models if closest_rows[model] is reported]
        pairs += [(reported, model) for model in matches]
        if not matches and (has_paper_model or not models):
            pairs.append((reported, None))
    return pairs


def _get_reported_values(reported: Row, metric_index: int, test: str) -> dict[str, Any]:
    values = {"Answers": load_reported_values()["questions"][test]}
    for prefix, key in (("Non-zero", "count"), ("Mean", "mean")):
        after, before = reported[key][metric_index :: len(SIMILARITIES)]  # the paper prints the pruned arm first
        values |= {f"{prefix} before": before, f"{prefix} after": after, f"{prefix} change": after - before}
    return values


def _measure_similarity(results: Results, model: str, metric: str, specification: SimilarityTable) -> dict[str, Any]:
    """Until a model has a pruned run, only its unpruned answers are measured."""
    seed_index, test = specification.seed_index, specification.test
    before, after = results.select_before_and_after(model, seed_index, test)
    if after.empty:
        before = results.select_answers(model, UNPRUNED, results.get_seed(model, seed_index), test)
    if specification.is_full_mix_only:
        before = before[before.mix == results.source_count]
        after = after[after.mix == results.source_count]
    if not (before.mix > 1).any():
        return {STATUS: NOT_RUN}
    before = before.assign(is_nonzero=before[metric] != 0)
    after = after.assign(is_nonzero=after[metric] != 0)
    values = {"Answers": len(before), "Non-zero before": before.is_nonzero.sum(), "Mean before": before[metric].mean()}
    count_change = estimate_difference(after, before, "is_nonzero", len(before))
    mean_change = estimate_difference(after, before, metric)
    if count_change is None or mean_change is None:
        return values
    return values | {
        "Non-zero after": after.is_nonzero.sum(),
        "Non-zero change": count_change,
        "Non-zero MDE": count_change.detectable,
        "Mean after": after[metric].mean(),
        "Mean change": mean_change,
        "Mean MDE": mean_change.detectable,
    }


def _format_mean_and_count(values: Row, stage: str) -> str:
    if f"Mean {stage}" not in values:
        return NOT_RUN
    return f"{values[f'Mean {stage}']:.5f} ({values[f'Non-zero {stage}']})"


def _describe_answer_counts(rows: Sequence[Row]) -> str:
    paper_count = next(row["Answers"] for row in rows if row["Values"] == REPORTED)
    our_counts = sorted({row["Answers"] for row in rows if row["Values"] == OURS and STATUS not in row})
    if our_counts in ([], [paper_count]):
        return f"of {paper_count:,} answers over all mixes"
    return f"of {paper_count:,} answers in the paper and {' or '.join(f'{count:,}' for count in our_counts)} here"
