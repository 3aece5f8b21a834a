# The recorded nanoGPT study. Its batch was fixed before any run, so that GPT-2 774M takes about 100 minutes on two cores.
# Runs are recorded one at a time with --match: the full mix, the same pruned, SciQ alone, the full batch, the rest.
extends: nanogpt
needs_baseline: false
data_note: 20 steps of 56 rows, where nanoGPT has about 320; trivia and sports are stand-ins for the paper's
seeds: [0, 1]
train: {batch_size: 56}
models:
  gpt2: &gpt2 {name: openai-community/gpt2, revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
  gpt2-medium: {name: openai-community/gpt2-medium, revision: 6dcaa7a952f72f9298047fd5137cd6e4f05f41da}
  gpt2-large: {name: openai-community/gpt2-large, revision: 32b71b12589c2f8d625668d2335a01cac3249519}
  gpt2-full-batch:
    <<: *gpt2
    variant: batches of 320 rows
    seeds: [0]
    mixes: ends
    train: {batch_size: 320}
