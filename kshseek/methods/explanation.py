"""`explain`: rank the training rows of every source as the origin of a model's answer.

A row's score is how well it matches the answer, scaled by how similar its question is. A word-level search of all rows
selects a few candidates, and only those are embedded. The weights were chosen on the tuning split of
benchmarks/explain_accuracy.py.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from kshseek.config import ENCODER, LemmatizerName
from kshseek.data import as_cqa
from kshseek.data.sources import CQA, Sources, as_sources, check_protected_name
from kshseek.errors import KshseekError
from kshseek.methods.answer_search import AnswerSearch
from kshseek.methods.mix import Frames, RowLabels, get_row_labels, warn_of_duplicate_labels
from kshseek.methods.removals import select_top_rows
from kshseek.progress import create_progress_bar
from kshseek.text.answers import Comparison, compare_answers
from kshseek.text.reasoning import extract_final_answer
from kshseek.text.similarities import similarity

ROW_COLUMNS = ["source", "row", "score", "question", "answer", "context", "evidence"]
WORD_CANDIDATE_COUNT = 10
QUESTION_CANDIDATE_COUNT = 3  # rows with the nearest questions, whose answers may match in other words

# The ways in which a row can match the answer. An identical answer has a match of 1.
REWORDED_WEIGHT = 0.9
ROW_COVERAGE_EXPONENT = 0.1  # small, so that a sentence around the row's answer costs little
CONTEXT_WEIGHT = 0.3
SYNONYM_WEIGHT = 0.5
MIN_SYNONYM_COSINE = 0.8
MIN_MATCH = 0.1

UNRELATED_QUESTION_WEIGHT = 0.3  # a model can also repeat the answer of a row with an unrelated question
EMBEDDING_WEIGHT = 0.25  # in the question similarity; the rest is the TF-IDF cosine


def explain(
    question: str,
    answer: str,
    sources: Sources,
    protect: str | None = None,
    *,
    context: str = "",
    limit: int = 5,
    encoder: str | None = ENCODER,
    lemmatizer: LemmatizerName = "simplemma",
) -> pd.DataFrame:
    """Find the training rows from which a model may have learned an answer, most likely first.

    Parameters
    ----------
    question : str
        The question that the model was asked.
    answer : str
        The model's answer: a phrase or a few sentences.
    sources : dict of DataFrame, or DataFrame
        The training rows, in one source or several. Every source is searched.
    protect : str, optional
        The protected source. Its rows are ranked like any other, and their `evidence` says that pruning keeps them.
    context : str, optional
        The passage that came with the question. `evidence` says if the model could have copied the answer from it.
    limit : int, default 5
        The maximum number of rows.
    encoder : str or None
        The sentence-transformers model that compares meanings. None compares words only, and loads no model.
    lemmatizer : {"simplemma", "wordnet"}, default "simplemma"

    Returns
    -------
    DataFrame
        `source`, `row` (the index label), `score` (from 0 to 1, for ranking; not a probability), the row's `question`,
        `answer` and `context`, and `evidence`, which says in words how it matches. If no row matches, the frame is
        empty, and both a warning and `.attrs["reason"]` give the reason.

    See Also
    --------
    explain_answers : The same for many answers.

    Examples
    --------
    >>> explain("Which ore gives iron?", "bauxite", {"science": science, "trivia": trivia})
    """
    answers = pd.DataFrame([{"context": context, "question": question, "generated": answer}])
    result = explain_answers(answers, sources, protect, limit=limit, encoder=encoder, lemmatizer=lemmatizer)
    rows = result.loc[result["rank"].notna(), "source":]
    if rows.empty:
        rows.attrs["reason"] = result.evidence.item()
        warnings.warn(rows.attrs["reason"], stacklevel=2)
    return rows


def explain_answers(
    answers: pd.DataFrame,
    sources: Sources,
    protect: str | None = None,
    *,
    limit: int = 5,
    encoder: str | None = ENCODER,
    lemmatizer: LemmatizerName = "simplemma",
) -> pd.DataFrame:
    """Run `explain` for many answers, with one index of the sources and one batch of embeddings.

    Parameters
    ----------
    answers : DataFrame
        `question`, the model's answer in `generated` (or, without that column, in `answer`), and optionally `context`.
    sources, protect, limit, encoder, lemmatizer
        As for `explain`.

    Returns
    -------
    DataFrame
        `answer_row` (the index label in `answers`), `answer_question`, `generated` and `rank` (from 1), then the
        columns of `explain`. An answer that no row matches has one row, with no `rank` and the reason in `evidence`.
    """
    if not pd.api.types.is_integer(limit) or limit < 1:
        raise KshseekError(f"limit must be a positive integer, got {limit!r}")
    answers = _validate_answers(answers)
    frames = as_sources(sources)
    check_protected_name(protect, frames)
    rows = _concatenate_sources(frames, get_row_labels(sources, frames))
    search = AnswerSearch(rows, lemmatizer)

    candidates = _find_candidates(search, rows, answers, max(limit, WORD_CANDIDATE_COUNT))
    candidates = _score_candidates(candidates, encoder, lemmatizer)
    ranked = candidates[candidates.match >= MIN_MATCH].sort_values("score", ascending=False, kind="stable")
    ranked = ranked.groupby("answer_position").head(limit)
    ranked["rank"] = (ranked.groupby("answer_position").cumcount() + 1).astype("Int64")
    ranked["score"] = ranked.score.round(3)
    ranked["evidence"] = [_describe_match(candidate, search, protect) for candidate in ranked.itertuples()]
    return _build_result(answers, ranked, len(rows))


def _validate_answers(answers: pd.DataFrame) -> pd.DataFrame:
    answers = as_cqa(answers, "answers", require_answer=False)
    if answers.empty:
        raise KshseekError("answers has no rows")
    if "generated" in answers:
        return answers
    if (answers.answer == "").all():
        raise KshseekError("answers must have the model's answers in a column named 'generated' or 'answer'")
    return answers.assign(generated=answers.answer)


def _concatenate_sources(sources: Frames, row_labels: RowLabels) -> pd.DataFrame:
    parts = []
    for name, rows in sources.items():
        part = rows[CQA].reset_index(drop=True)
        parts.append(part.assign(source=name, row=pd.Series(row_labels[name], dtype=object), position=part.index))
    return pd.concat(parts, ignore_index=True)


def _find_candidates(search: AnswerSearch, rows: pd.DataFrame, answers: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return, for each answer, the `count` best rows by words and the rows with the nearest questions."""
    parts = []
    progress = create_progress_bar(answers.itertuples(), "searching", total=len(answers), brief=len(answers) == 1)
    for position, answer in enumerate(progress):
        output = extract_final_answer(answer.generated)
        word_weights = search.weigh_words(answer.question, output)
        features = search.compare_rows(answer.question, word_weights)
        coverage = features.output_coverage * features.row_coverage**ROW_COVERAGE_EXPONENT
        features["word_match"] = REWORDED_WEIGHT * coverage
        features["context_match"] = CONTEXT_WEIGHT * features.context_coverage
        scores = _compute_score(np.maximum(features.word_match, features.context_match), features.question_cosine)
        selected = np.union1d(
            select_top_rows(scores.to_numpy(), count),
            select_top_rows(features.question_cosine.to_numpy(), QUESTION_CANDIDATE_COUNT),
        )
        is_in_prompt = word_weights.keys() <= set(search.lemmatizer.lemmatize(answer.context))
        part = features.iloc[selected].join(rows.iloc[selected])
        parts.append(
            part.assign(
                answer_position=position, answer_question=answer.question, output=output, is_in_prompt=is_in_prompt
            )
        )
    return pd.concat(parts, ignore_index=True)


def _score_candidates(candidates: pd.DataFrame, encoder: str | None, lemmatizer: LemmatizerName) -> pd.DataFrame:
    """Add `match`, `match_kind`, `question_similarity` and `score`."""
    is_equivalent = []
    for candidate in candidates.itertuples():
        comparison = compare_answers(candidate.output, candidate.answer, lemmatizer=lemmatizer)
        is_equivalent.append(comparison is Comparison.EQUIVALENT)
    is_identical = (candidates.output == candidates.answer.str.strip()) & (candidates.output != "")
    matches = pd.DataFrame({"identical": is_identical}, dtype=float)
    matches["equivalent"] = np.where(is_equivalent, REWORDED_WEIGHT, 0)
    matches["words"] = candidates.word_match
    matches["context"] = candidates.context_match
    matches["synonym"] = 0.0
    question_similarity = candidates.question_cosine

    if encoder:
        # Embeddings hardly distinguish one number from another.
        has_digits = (candidates.output + candidates.answer).str.contains(r"\d")
        pairs = candidates[(matches.max(axis=1) < SYNONYM_WEIGHT) & ~has_digits]
        cosines = similarity(pairs.output, pairs.answer, encoder=encoder).pretrained
        matches.loc[pairs.index, "synonym"] = SYNONYM_WEIGHT * cosines.where(cosines >= MIN_SYNONYM_COSINE, 0)
        cosines = similarity(candidates.answer_question, candidates.question, encoder=encoder).pretrained.clip(lower=0)
        question_similarity = EMBEDDING_WEIGHT * cosines + (1 - EMBEDDING_WEIGHT) * question_similarity

    return candidates.assign(
        match=matches.max(axis=1),
        match_kind=matches.idxmax(axis=1),
        question_similarity=question_similarity,
        score=_compute_score(matches.max(axis=1), question_similarity),
    )


def _compute_score(match: pd.Series, question_similarity: pd.Series) -> pd.Series:
    return match * (UNRELATED_QUESTION_WEIGHT + (1 - UNRELATED_QUESTION_WEIGHT) * question_similarity)


def _describe_match(candidate: Any, search: AnswerSearch, protect: str | None) -> str:
    if candidate.match_kind == "identical":
        sentences = ["The row has the same answer."]
    elif candidate.match_kind == "equivalent":
        sentences = ["The row has the same answer, written differently."]
    elif candidate.match_kind == "synonym":
        sentences = ["The row's answer has a similar meaning, in other words."]
    else:
        field = "answer" if candidate.match_kind == "words" else "context"
        words = search.list_shared_words(candidate.output, getattr(candidate, field))
        sentences = [f"The row's {field} shares these words with the model's answer: {', '.join(words)}."]
    sentences.append(f"The two questions are {candidate.question_similarity:.0%} similar.")
    if candidate.source == protect:
        sentences.append("The row is in the protected source, so pruning keeps it.")
    if candidate.is_in_prompt:
        sentences.append("The model may instead have copied its answer from the question's context.")
    return " ".join(sentences)


def _build_result(answers: pd.DataFrame, ranked: pd.DataFrame, row_count: int) -> pd.DataFrame:
    """Join each answer with its ranked rows, or with the reason that it has none."""
    columns = ["rank", *ROW_COLUMNS]
    if ranked.row.isna().any():
        warn_of_duplicate_labels()
        columns.insert(columns.index("row") + 1, "position")
    result = answers[["question", "generated"]].rename(columns={"question": "answer_question"}).reset_index(drop=True)
    result.insert(0, "answer_row", answers.index.to_flat_index())
    rows = ranked.astype({"source": object, "position": "Int64"}).set_index("answer_position")[columns]
    result = result.join(rows).reset_index(drop=True)

    no_match = f"No training row matches: none of the {row_count:,} rows has this answer in its answer or its context."
    no_answer = "No training row matches: the answer is empty, apart from any reasoning block."
    reasons = [no_match if extract_final_answer(text) else no_answer for text in result.generated]
    result["evidence"] = result.evidence.astype("str").fillna(pd.Series(reasons))
    result["row"] = result.row.infer_objects() if result.row.notna().all() else result.row.convert_dtypes()
    return result
