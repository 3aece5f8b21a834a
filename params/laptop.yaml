# The paper's data, sampled, with GPT-2 124M and two small companions: about an hour on two cores.
extends: paper
needs_gpu: false
protected_rows: 1000
foreign_rows: 400
lemmatizer: simplemma  # needs no download
seeds: [0]
train: {loss: answer, epochs: 1, batch_size: 8, learning_rate: null, schedule: linear, warmup: 0.1}
models:
  gpt2:
    <<: &gpt2 {name: openai-community/gpt2, revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
    controls: [random, conflict]
  scratch: {<<: *gpt2, mode: scratch, shape: {layers: 2, width: 128, heads: 2}, mixes: ends}
  smollm2:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
    mode: lora
    top_k: 5
    mixes: ends
