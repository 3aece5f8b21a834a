# The recorded study's second part: enough answers to decide the paper's claims at 124M, then what the first part lacks.
# This plan was fixed before any of its runs. The settings are the first part's. To keep to its order of priority,
# record one model after another, as with --match '^gpt2_'.
extends: study
unrelated:
  path: $KSHSEEK_DATA/llm_hallucinations/train.csv
  columns: {context: summary}
  where: {is_hallucination: 0}
  rows: 514
data_note: trivia and sports are stand-ins for the paper's; the unrelated set is in Russian, as the paper's very probably is
example: 174  # the question of the paper's Table 1
wide_questions: 4400  # projected to give a standard error of 0.05 flags per 100, and leaves 4,000 rows for `distinct`
pruners: {pull: "kshseek.methods.pull:pull"}
models:
  gpt2:
    <<: &gpt2 {name: openai-community/gpt2, revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
    seeds: [0, 1, 2, 3, 4]
    mixes: ends
    controls: [random, steps, distinct]
    train: {learning_rate: 1.0e-4, batch_size: 8}
  gpt2-large:
    name: openai-community/gpt2-large
    revision: 32b71b12589c2f8d625668d2335a01cac3249519
    seeds: [0, 1]
    extra_seeds: [2]  # a verdict needs three
    wide: false
    train: {learning_rate: 5.0e-5, batch_size: 8}
  # The first part's model from scratch, but for its first weights.
  start-pretrained:
    <<: *gpt2
    mode: scratch
    start_pretrained: true
    variant: as the paper's may be
    seeds: [0, 1]
    mixes: ends
    wide: false
    train: {learning_rate: 2.5e-4, epochs: 3}
  gpt2-medium:
    name: openai-community/gpt2-medium
    revision: 6dcaa7a952f72f9298047fd5137cd6e4f05f41da
    seeds: [0, 1]
    wide: false
    train: {learning_rate: 1.0e-4, batch_size: 8}
