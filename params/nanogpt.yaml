# The three GPT-2 sizes on all of the study's rows, with nanoGPT's published fine-tuning configuration.
# The paper uses nanoGPT and names no schedule, so this recipe is our inference. None of it is tuned.
extends: study
protected_rows: null
foreign_rows: null
unrelated: null
data_note: trivia and sports are stand-ins for the paper's
example: 174  # the question of the paper's Table 1
train:
  max_steps: 20
  batch_size: 320  # rows: about nanoGPT's 32,768 tokens
  learning_rate: 3.0e-5
  schedule: constant
  warmup: 0
  loss: all
models:
  gpt2: {name: openai-community/gpt2, revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
  gpt2-medium: {name: openai-community/gpt2-medium, revision: 6dcaa7a952f72f9298047fd5137cd6e4f05f41da}
  gpt2-large: {name: openai-community/gpt2-large, revision: 32b71b12589c2f8d625668d2335a01cac3249519}
