"""Text processing.

- `tokenizer`, `number_words`, `lemmatizer`, `reasoning`: from text to lemmas.
- `similarities`: the paper's three similarities.
- `answers`: whether two answers are equivalent or contradictory. It uses `markup`, `expressions` and `phrases`, which
  uses `values` and `units`.
- `questions`: whether two texts ask the same question.
"""
