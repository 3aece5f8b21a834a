import pandas as pd

from kshseek.methods.samples import average_over_samples, expand_samples

ANSWERS = pd.DataFrame({"question": ["q0", "q1"], "generated": ["a", "c"], "samples": [["b", "a", "a"], []]}, [8, 9])


def test_expand_samples_lists_distinct_answers_with_first_answers_first():
    assert expand_samples(ANSWERS)[
        ["question_position", "question", "times", "generated", "samples"]
    ].to_numpy().tolist() == [
        [0, "q0", 3, "a", ["b", "a", "a"]],
        [1, "q1", 1, "c", []],
        [0, "q0", 1, "b", ["a", "a", "a"]],
    ]


def test_average_over_samples_weights_by_sample_count():
    flags = pd.DataFrame({"flag": [True, False, False]})
    assert average_over_samples(expand_samples(ANSWERS), flags).flag.tolist() == [0.75, 0]
