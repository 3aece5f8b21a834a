# From scratch on every row of the study's data, with the `paper` profile's settings. It needs a GPU.
extends: study
needs_gpu: true
protected_rows: null
foreign_rows: null
mixes: ends
train: {loss: all, epochs: 4}
models:
  scratch: {name: openai-community/gpt2, revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e, mode: scratch}
