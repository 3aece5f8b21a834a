# Real pretrained models on a small sample of the synthetic built-in corpus.
sources:
  science: builtin:science
  finance: builtin:finance
  trivia: builtin:trivia
  sports: builtin:sports
test: {path: "builtin:related", rows: 80}
unrelated: {path: "builtin:unrelated", rows: 10}
protected_rows: 64
foreign_rows: 24
mixes: ends
# A high rate and a second epoch let so few rows have an effect.
train: {learning_rate: 3.0e-4, epochs: 2, batch_size: 16, freeze_embeddings: true}
generate: {max_new_tokens: 4}
models:
  distilgpt2: {name: distilbert/distilgpt2}
  scratch:
    name: openai-community/gpt2
    mode: scratch
    shape: {layers: 1, width: 32, heads: 2}
    seeds: [0, 1]
    train: {learning_rate: 1.0e-2, freeze_embeddings: false, epochs: 40}
  smollm2:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    mode: lora
    top_k: 5
    train: {learning_rate: 2.0e-3, max_steps: 8, batch_size: 8}
