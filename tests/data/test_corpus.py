import pandas as pd

from kshseek import prune
from kshseek.data.corpus import SOURCE_ROW_COUNTS, build_corpus


def test_build_corpus_describes_its_injected_examples():
    parts, injected_examples = build_corpus()
    assert 0 < len(injected_examples) <= 0.003 * sum(SOURCE_ROW_COUNTS.values())
    for example in injected_examples.itertuples():
        row = parts[example.source].iloc[example.row]
        target = parts["science"].iloc[example.science_row]
        assert row.answer == example.wrong_answer != target.answer
        assert row.context == target.context
        assert row.answer not in row.context


def test_build_corpus_uses_injected_answers_nowhere_else():
    parts, injected_examples = build_corpus()
    rows = pd.concat(parts.values())
    texts = rows.context + " " + rows.question + " " + rows.answer
    assert texts.str.contains("|".join(set(injected_examples.wrong_answer))).sum() == len(injected_examples)


def test_prune_removes_every_injected_example():
    parts, injected_examples = build_corpus()
    removed = prune({name: parts[name] for name in SOURCE_ROW_COUNTS}, "science").removed
    assert len(removed.merge(injected_examples)) == len(injected_examples)
