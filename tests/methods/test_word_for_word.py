import pandas as pd

from kshseek.methods.word_for_word import detect_word_for_word
from tests.conftest import make_rows


def test_detect_word_for_word_flags_only_exact_out_of_domain_answers():
    sources = {
        "science": make_rows(("", "q", "Neon")),
        "trivia": make_rows(("", "q", "Argon"), ("", "q", "neon"), ("", "q", "")),
    }
    answers = pd.DataFrame({"generated": [" argon", "argon gas", "neon", ""]})
    assert detect_word_for_word(answers, sources, "science").tolist() == [True, False, False, False]
