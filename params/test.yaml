# Tiny random models on a sliver of the built-in corpus: the real code path, in seconds. Its results mean nothing.
sources:
  science: {path: "builtin:science", rows: 400}
  finance: {path: "builtin:finance", rows: 400}
  trivia: {path: "builtin:trivia", rows: 400}
test: {path: "builtin:related", rows: 24}
unrelated: {path: "builtin:unrelated", rows: 8}
data_note: tiny random models
protected_rows: 48
foreign_rows: 24
mixes: ends
prune: {k2_ratio: 0.03}
train: {learning_rate: 0.01}
generate: {max_new_tokens: 4}
models:
  gpt2: {name: openai-community/gpt2, shape: &tiny {layers: 1, width: 16, heads: 2}, seeds: [0, 1], controls: [conflict]}
  scratch: {name: openai-community/gpt2, mode: scratch, shape: {layers: 1, width: 8, heads: 2}}
  llama: {name: HuggingFaceTB/SmolLM2-135M-Instruct, mode: lora, shape: *tiny, top_k: 5}
