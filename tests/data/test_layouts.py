import datasets
import pandas as pd
import pytest

from kshseek.data import as_cqa, read_cqa, write_without
from kshseek.data.conversations import get_conversations
from kshseek.data.sources import get_gold_answers
from kshseek.errors import KshseekError
from tests.data.conftest import (
    ANSWER,
    ASSISTANT,
    OTHER_PASSAGE,
    PASSAGE,
    QUESTION,
    RECORD,
    TOOL_CALL,
    USER,
    list_rows,
    make_message,
    read_rows,
    save_records,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BOTH_PASSAGES = f"{PASSAGE}\n{OTHER_PASSAGE}"

# For each layout: a record, its expected context, and its expected gold answers.
EXAMPLES = {
    "knowledge": (RECORD | {"Knowledge": PASSAGE}, PASSAGE, [ANSWER]),
    "story": (RECORD | {"story": PASSAGE}, PASSAGE, [ANSWER]),
    "contexts": (RECORD | {"contexts": [PASSAGE, OTHER_PASSAGE]}, BOTH_PASSAGES, [ANSWER]),
    "context before article": (RECORD | {"context": PASSAGE, "article": OTHER_PASSAGE * 9}, PASSAGE, [ANSWER]),
    "metadata columns": (
        RECORD | {"id": "gorse-1", "topic": "gorse", "source": "Kilns of the north", "document": "a.pdf"},
        "",
        [ANSWER],
    ),
    "distractors": (RECORD | {"distractor1": "Anything but gorse, really."}, "", [ANSWER]),
    "ragas 0.1": (
        {"question": QUESTION, "contexts": [PASSAGE], "answer": "coal", "ground_truths": [ANSWER, "furze"]},
        PASSAGE,
        [ANSWER, "furze"],
    ),
    "ragas 0.2": (
        {"user_input": QUESTION, "retrieved_contexts": [PASSAGE], "response": "coal", "reference": ANSWER},
        PASSAGE,
        [ANSWER],
    ),
    "dpr": (
        {
            "question": QUESTION,
            "answers": [ANSWER],
            "positive_ctxs": [{"title": "T", "text": PASSAGE}],
            "negative_ctxs": [{"text": OTHER_PASSAGE}],
        },
        PASSAGE,
        [ANSWER],
    ),
    "hotpot raw": (
        RECORD | {"context": [["T", [PASSAGE, f" {OTHER_PASSAGE}"]], ["U", [OTHER_PASSAGE]]]},
        f"{PASSAGE} {OTHER_PASSAGE}\n{OTHER_PASSAGE}",
        [ANSWER],
    ),
    "hotpot hub": (
        RECORD | {"context": {"title": ["T", "U"], "sentences": [[PASSAGE], [OTHER_PASSAGE]]}},
        BOTH_PASSAGES,
        [ANSWER],
    ),
    "musique": (
        RECORD | {"paragraphs": [{"paragraph_text": PASSAGE}], "answer_aliases": ["furze"]},
        PASSAGE,
        [ANSWER, "furze"],
    ),
    "squad hub": (
        {"context": PASSAGE, "question": QUESTION, "answers": {"text": [ANSWER, ANSWER, "it"], "answer_start": [1]}},
        PASSAGE,
        [ANSWER, "it"],
    ),
    "drop hub": (
        {"passage": PASSAGE, "question": QUESTION, "answers_spans": {"spans": ["a", "b"], "types": ["span"]}},
        PASSAGE,
        ["a, b"],
    ),
    "drop hub, pooled": (
        {
            "passage": PASSAGE,
            "question": QUESTION,
            "answers_spans": {"spans": ["3", "4"], "types": ["number", "number"]},
        },
        PASSAGE,
        ["3", "4"],
    ),
    "triviaqa": (
        {
            "question": QUESTION,
            "entity_pages": {"title": ["T"], "wiki_context": [PASSAGE]},
            "search_results": {"search_context": [OTHER_PASSAGE]},
            "answer": {"aliases": ["furze", ANSWER], "value": ANSWER},
        },
        BOTH_PASSAGES,
        [ANSWER, "furze"],
    ),
    "triviaqa raw": ({"Question": QUESTION, "Answer": {"Value": ANSWER, "Aliases": ["furze"]}}, "", [ANSWER, "furze"]),
    "ms marco": (
        {
            "query": QUESTION,
            "answers": [ANSWER],
            "passages": {"url": ["u", "v"], "passage_text": [PASSAGE, OTHER_PASSAGE]},
        },
        BOTH_PASSAGES,
        [ANSWER],
    ),
    "index": ({"question": QUESTION, "choices": [ANSWER, "coal"], "answer": 0}, "", [ANSWER]),
    "index from 1": ({"question": QUESTION, "choices": ["coal", ANSWER], "label": 2}, "", [ANSWER]),
    "letter": (
        {"article": PASSAGE, "question": QUESTION, "options": ["coal", ANSWER], "answer": "(b)"},
        PASSAGE,
        [ANSWER],
    ),
    "labels": (
        {"question": QUESTION, "choices": {"text": [ANSWER, "coal"], "label": ["1", "2"]}, "answerKey": "1"},
        "",
        [ANSWER],
    ),
    "one column for each choice": ({"question": QUESTION, "A": "coal", "B": "7", "answer": "B"}, "", ["7"]),
    "a number among the choices": ({"question": QUESTION, "choices": [12, 40], "answer": 40}, "", ["40"]),
    "dolly": (
        {"instruction": QUESTION, "context": PASSAGE, "response": ANSWER, "category": "closed_qa"},
        PASSAGE,
        [ANSWER],
    ),
    "alpaca": (
        {"instruction": QUESTION, "input": OTHER_PASSAGE, "output": ANSWER, "system": PASSAGE, "history": []},
        BOTH_PASSAGES,
        [ANSWER],
    ),
    "list as the output": ({"instruction": QUESTION, "output": '["a", "b"]'}, "", ['["a", "b"]']),
    "record as the output": (
        {"instruction": QUESTION, "input": '["x"]', "output": '{"spans": []}'},
        '["x"]',
        ['{"spans": []}'],
    ),
    "input and output": ({"input": QUESTION, "output": ANSWER}, "", [ANSWER]),
    "completion": ({"prompt": QUESTION, "completion": ANSWER}, "", [ANSWER]),
    "completion as chats": (
        {"prompt": [make_message("system", PASSAGE), USER], "completion": [ASSISTANT]},
        PASSAGE,
        [ANSWER],
    ),
    "a chat and its answer": ({"prompt": [USER], "answer": ANSWER}, "", [ANSWER]),
    "messages before prompt": ({"prompt": QUESTION, "messages": [USER, ASSISTANT]}, "", [ANSWER]),
    "sharegpt": (
        {
            "system": PASSAGE,
            "conversations": [{"from": "human", "value": QUESTION}, {"from": "Assistant", "value": ANSWER}],
        },
        PASSAGE,
        [ANSWER],
    ),
    "openai tools": ({"messages": [USER, TOOL_CALL, make_message("tool", PASSAGE), ASSISTANT]}, PASSAGE, [ANSWER]),
    "anthropic tools": (
        {
            "system": [{"type": "text", "text": OTHER_PASSAGE}],
            "messages": [
                USER,
                make_message("assistant", [{"type": "tool_use", "name": "look", "input": {}}]),
                make_message("user", [{"type": "tool_result", "content": [{"type": "text", "text": PASSAGE}]}]),
                make_message("assistant", [{"type": "text", "text": ANSWER}]),
            ],
        },
        f"{OTHER_PASSAGE}\n{PASSAGE}",
        [ANSWER],
    ),
    "weights": (
        {"messages": [USER, ASSISTANT, make_message("user", "And?"), make_message("assistant", "ice", weight=0)]},
        "",
        [ANSWER],
    ),
    "reasoning columns": (
        RECORD | {"solution": f"It burns {ANSWER}.", "rationale": PASSAGE, "reasoning": PASSAGE},
        "",
        [ANSWER],
    ),
    "no target turn": ({"messages": [USER, make_message("assistant", "ice", weight=0.0)]}, "", [""]),
}


@pytest.mark.parametrize("source_name", ["a.jsonl", "a.csv", "frame"])
@pytest.mark.parametrize("layout", EXAMPLES)
def test_read_cqa_reads_layout_and_its_export(tmp_path, layout, source_name):
    record, context, answers = EXAMPLES[layout]
    records = [record] * 2
    source = pd.DataFrame(records) if source_name == "frame" else save_records(records, tmp_path / source_name)
    rows = read_cqa(source)
    assert list_rows(rows) == [[context, QUESTION, answers[0]]] * 2
    assert get_gold_answers(rows) == [answers] * 2
    assert ("also_accepted" in rows) == (len(answers) > 1)
    assert get_conversations(rows)[0].exchanges[0][:2] == (QUESTION, answers[0])
    pd.testing.assert_frame_equal(as_cqa(rows, "mine"), rows)

    exported_rows = read_cqa(write_without(source, [0], tmp_path / "out"))
    assert exported_rows.context.tolist() == [context]
    assert get_gold_answers(exported_rows) == [answers]


@pytest.mark.parametrize("layout", ["hotpot raw", "openai tools", "anthropic tools", "weights"])
def test_read_cqa_reads_layout_that_dataset_stores_as_json(tmp_path, layout):
    record, context, answers = EXAMPLES[layout]
    dataset = datasets.Dataset.from_list([record] * 2, on_mixed_types="use_json")
    assert list_rows(as_cqa(dataset, "mine")) == [[context, QUESTION, *answers]] * 2
    assert read_rows(write_without(dataset, [0], tmp_path / "out")) == [[context, QUESTION, *answers]]


@pytest.mark.parametrize("layout", ["ragas 0.1", "ragas 0.2"])
def test_read_cqa_reads_ragas_response_as_generated(layout):
    assert read_cqa(pd.DataFrame([EXAMPLES[layout][0]])).generated.tolist() == ["coal"]


def test_read_cqa_keeps_optional_columns_through_concat_and_csv(tmp_path):
    mix = pd.concat(read_cqa(pd.DataFrame([EXAMPLES[layout][0]])) for layout in ("triviaqa", "openai tools", "letter"))
    path = tmp_path / "mix.csv"
    mix.to_csv(path, index=False)
    for rows in (as_cqa(mix, "mix"), read_cqa(path), as_cqa(pd.read_csv(path), "mix")):
        assert rows.also_accepted.tolist() == [["furze"], [], []]
        assert rows.is_chat.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("q,a\n1,2\n", r"no question column; it has \['q', 'a'\].*columns=.*`columns: .*--column question="),
        ("question\nq\n", "no answer column.*columns={'answer'"),
        ("question,answer,answer\nq,a,b\n", "could each be the answer"),
        ("question,Gold answer,answer\nq,a,b\n", "--column 'answer=Gold answer'"),
    ],
)
def test_assign_roles_rejects_missing_or_ambiguous_column(write_source, content, message):
    with pytest.raises(KshseekError, match=f"a.csv.*{message}"):
        read_cqa(write_source("a.csv", content))
