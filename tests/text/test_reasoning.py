import pytest

from kshseek.text.reasoning import extract_final_answer


@pytest.mark.parametrize(
    "text",
    [
        "<think>Tin?</think>\nzinc",
        "Tin?</think> zinc",
        "<Thinking>Tin?</Thinking><answer>zinc</answer>",
        "[THINK]Tin?[/THINK]zinc",
        "<|channel|>analysis<|message|>Tin?<|end|><|start|>assistant<|channel|>final<|message|>zinc<|return|>",
        "<reasoning>Tin?</reasoning>zinc<think>Or else",
    ],
)
def test_extract_final_answer_removes_reasoning(text):
    assert extract_final_answer(text) == "zinc"


def test_extract_final_answer_is_empty_for_unterminated_block():
    assert extract_final_answer("<think>zinc") == ""
