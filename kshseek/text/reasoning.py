"""Removal of reasoning blocks from model output."""

import re

TAG_NAME = "(?:seed:)?(?:think|thinking|thought|thoughts|reasoning|reflection|scratchpad)"
REASONING_START = re.compile(rf"[<\[◁]{TAG_NAME}[>\]▷]|<\|begin_of_thought\|>|<\|channel\|>analysis", re.IGNORECASE)
REASONING_END = re.compile(
    rf"[<\[◁]/{TAG_NAME}[>\]▷]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>", re.IGNORECASE
)
ANSWER_TAG = re.compile(r"</?answer>|<\|(?:(?:begin|end)_of_solution|return|end)\|>", re.IGNORECASE)


def extract_final_answer(text: str) -> str:
    """Return the text after the last reasoning block, without answer tags. An unterminated block is no answer."""
    after_last_block = REASONING_END.split(text)[-1]
    before_unterminated_block = REASONING_START.split(after_last_block)[0]
    return ANSWER_TAG.sub("", before_unterminated_block).strip()
