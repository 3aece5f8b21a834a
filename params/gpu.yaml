# The three fine-tuned GPT-2 sizes on the paper's data, with nanoGPT's recipe and one seed. It is meant for one GPU.
extends: paper
seeds: [0]
models:
  gpt2: {name: openai-community/gpt2, revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
  gpt2-medium: {name: openai-community/gpt2-medium, revision: 6dcaa7a952f72f9298047fd5137cd6e4f05f41da}
  gpt2-large:
    name: openai-community/gpt2-large
    revision: 32b71b12589c2f8d625668d2335a01cac3249519
    controls: [random, steps, conflict]
