from datetime import datetime

import pytest
from transformers import AutoTokenizer, GPT2Config

from kshseek.data import as_cqa
from kshseek.errors import KshseekError
from kshseek.lm.prompts import Prompter
from tests.conftest import GPT2
from tests.lm.models import create_tokenizer, make_rows, train_briefly, write_model

USER_TURN = "{{ bos_token }}[{{ messages[0].content }}]"
DATED_TEMPLATE = "{{ strftime_now('%d %b %Y') }}, {{ strftime_now('%H:%M') }}: " + USER_TURN


@pytest.fixture(scope="module")
def gpt2_tokenizer():
    return AutoTokenizer.from_pretrained(GPT2)


def create_chat_prompter(chat_template):
    return Prompter(create_tokenizer(chat_template=chat_template), GPT2Config(), "chat", 1024)


def test_encode_examples_truncates_only_the_context(gpt2_tokenizer):
    prompter = Prompter(gpt2_tokenizer, GPT2Config(), "paper", 4096)
    rows = make_rows(("é many words " * 900, "Which one?", "this <|endoftext|> one"))
    with pytest.warns(UserWarning, match="rows: 1 rows exceed max_length=1024 tokens and have their context truncated"):
        [example] = prompter.encode_examples(rows)
    assert 1020 < len(example.tokens) <= 1024
    text = gpt2_tokenizer.decode(example.tokens)
    assert text.endswith(" Which one?<|assistant|> this <|endoftext|> one<|endoftext|>")
    assert example.tokens.count(gpt2_tokenizer.eos_token_id) == 1


@pytest.mark.parametrize("is_chat", [[True, False], [True, None], ["True", "False"], [1.0, float("nan")]])
def test_encode_examples_keeps_end_of_chat_and_start_of_passage(gpt2_tokenizer, is_chat):
    prompter = Prompter(gpt2_tokenizer, GPT2Config(), "paper", 40)
    row = (f"Oldest {'🕰 時計 ' * 30}newest", "Which?", "that")
    rows = as_cqa(make_rows(row, row).assign(is_chat=is_chat), "rows")
    with pytest.warns(UserWarning, match="2 rows .* context truncated"):
        examples = prompter.encode_examples(rows)
    assert all(35 < len(example.tokens) <= 40 for example in examples)
    chat, passage = (gpt2_tokenizer.decode(example.tokens) for example in examples)
    assert "Oldest" not in chat
    assert "newest Which?" in chat
    assert "Oldest" in passage
    assert "newest" not in passage


def test_prompter_requires_chat_template():
    with pytest.raises(KshseekError, match="has no chat template"):
        create_chat_prompter(None)


@pytest.mark.parametrize(
    ("generation_prompt", "expected"),
    [
        ("{{ '<think>\\n' }}", "<think>\n\n</think>\n\n"),
        ("<think>", "<think>\n</think>\n\n"),
        ("[THINK]", "[THINK]\n[/THINK]\n\n"),
        ("<|begin_of_thought|>", "<|begin_of_thought|>\n<|end_of_thought|>\n\n"),
        ("<think></think>", "<think></think>"),
        ("Reason inside <think> tags. Reply:", "Reason inside <think> tags. Reply:"),
    ],
)
def test_format_prompt_closes_open_reasoning_block(generation_prompt, expected):
    prompter = create_chat_prompter(USER_TURN + "{% if add_generation_prompt %}" + generation_prompt + "{% endif %}\n")
    assert prompter.format_prompt("", "Why?") == "<s>[Why?]" + expected


def test_format_prompt_does_not_depend_on_current_date():
    assert create_chat_prompter(DATED_TEMPLATE).format_prompt("", "Why?") == "01 Jan 2025, 00:00: <s>[Why?]"


def test_saved_chat_template_keeps_date_and_closed_reasoning_block(tmp_path):
    tokenizer = create_tokenizer(chat_template=DATED_TEMPLATE + "<think>")
    model = train_briefly(write_model(tmp_path / "base", tokenizer=tokenizer), template="chat", epochs=1)
    model.save(tmp_path / "saved")
    expected = "01 Jan 2025, 00:00: <s>[Why?]<think>\n</think>\n\n"
    messages = [{"role": "user", "content": "Why?"}]
    saved_tokenizer = AutoTokenizer.from_pretrained(tmp_path / "saved")
    assert saved_tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True) == expected
    assert train_briefly(tmp_path / "saved", epochs=1).prompter.format_prompt("", "Why?") == expected
    assert str(datetime.now().year) in model.tokenizer.apply_chat_template(messages, tokenize=False)
