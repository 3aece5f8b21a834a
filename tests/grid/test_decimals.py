import json

import pytest

from kshseek.grid.decimals import ORDERED_PAIRS, REPLY_PREFIX, parse_choice
from kshseek.grid.recording import Grid
from kshseek.grid.store import write_record
from kshseek.lm.scoring import load_published_model, score_continuations
from tests.servers import serve_http


@pytest.mark.parametrize("reply", ["2.10", "2.1", " **2.100**.\n", "`2.10`", "<think>Is it 2.5?</think>\n2.10"])
def test_parse_choice_reads_the_number_alone(reply):
    assert parse_choice(reply, ("2.10", "2.5")) == parse_choice(reply, ("2.5", "2.10")) == "2.10"


@pytest.mark.parametrize("reply", ["", "2.11", "-2.5", "2.5?", "2.10 is smaller", "2.10\n2.5", "<think>2.5", "sNaN"])
def test_parse_choice_rejects_other_replies(reply):
    assert parse_choice(reply, ("2.10", "2.5")) == ""


def test_local_model_chooses_the_likelier_number(create_grid):
    rows = create_grid().get_decimals_record().rows
    assert list(zip(rows["first"], rows.second, strict=True)) == ORDERED_PAIRS
    assert rows.larger[:2].tolist() == ["9.9", "9.9"]
    is_first_likelier = rows.log_likelihood_first > rows.log_likelihood_second
    assert rows.chosen.tolist() == rows["first"].where(is_first_likelier, rows.second).tolist()

    question = "Which is larger, 9.9 or 9.11?"
    expected = score_continuations(load_published_model("model"), question, ["9.9", "9.11"], reply_prefix=REPLY_PREFIX)
    assert [rows.log_likelihood_first[1], rows.log_likelihood_second[1]] == pytest.approx(expected)


def test_endpoint_is_asked_for_the_number_alone_and_only_once(create_inputs, working_directory):
    prompts = []

    def choose_first_number(request):
        prompts.append(json.loads(request.body)["messages"][0]["content"])
        return 200, {"choices": [{"message": {"content": prompts[-1].split()[3]}}]}, {}

    with serve_http(choose_first_number) as address:
        inputs = create_inputs(decimals={"models": [], "endpoint": address, "endpoint_models": ["remote"]})
        record = Grid(inputs).get_decimals_record()
        write_record(working_directory / "decimals.parquet", record)
        assert Grid(inputs, [working_directory]).get_decimals_record().rows.equals(record.rows)

    assert (len(prompts), prompts[0]) == (12, "Which is larger, 9.11 or 9.9? Reply with the number alone.")
    assert record.rows.chosen.tolist() == record.rows["first"].tolist()
    assert set(record.rows.model) == {"remote (endpoint)"}
    assert record.rows.log_likelihood_first.isna().all()
