# The paper's grid on the paper's data: 91 runs, then the controls. It needs a GPU with 24 GB.
needs_gpu: true
sources:  # only SciQ's commit is known to us
  sciq: {path: allenai/sciq, revision: &sciq 2c94ad3e1aafab77146f384e23536f97a4849815, rows: 11679}
  finance: {path: virattt/financial-qa-10K, rows: 7000}
  trivia: {path: tilyupo/trivia_cqa, rows: 14000}
  sports: {path: PedroCJardim/QASports, config: basketball, rows: 14453}
test: {path: allenai/sciq, revision: *sciq, split: test, rows: 600}
example: 174  # the question of the paper's Table 1
unrelated: {path: C0uchP0tat0/llm_hallucinations, columns: {context: summary}, where: {is_hallucination: 0}, rows: 514}
lemmatizer: wordnet
encoder: sentence-transformers/paraphrase-MiniLM-L12-v2@2b9058918c3d228389532ccf813578658e4af706
seeds: [0, 1]
train:  # nanoGPT's fine-tuning recipe, as in nanogpt.yaml; that the paper used it is our inference
  max_steps: 20
  batch_size: 320
  learning_rate: 3.0e-5
  schedule: constant
  warmup: 0
  loss: all
models:
  gpt2:
    <<: &small {name: openai-community/gpt2, revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
    controls: [random, steps, conflict]
  gpt2-medium: &medium {name: openai-community/gpt2-medium, revision: 6dcaa7a952f72f9298047fd5137cd6e4f05f41da}
  gpt2-large:
    <<: &large {name: openai-community/gpt2-large, revision: 32b71b12589c2f8d625668d2335a01cac3249519}
    controls: [random, steps, conflict, doses]
  # The recipe is for fine-tuning GPT-2, so the other models train for whole epochs.
  scratch:
    <<: *small
    mode: scratch
    train: &epochs {epochs: 4, batch_size: 16, learning_rate: 6.0e-4, schedule: linear, warmup: 0.1}
  scratch-medium: {<<: *medium, mode: scratch, train: {<<: *epochs, learning_rate: 3.0e-4}}
  scratch-large: {<<: *large, mode: scratch, train: {<<: *epochs, learning_rate: 2.5e-4}}
  tinyllama:
    name: TinyLlama/TinyLlama-1.1B-Chat-v1.0
    revision: fe8a4ea1ffedaf415f4da2f062534de366a451e6
    mode: lora
    top_k: 5
    seeds: [0]
    train: {<<: *epochs, epochs: 1, learning_rate: 2.0e-4}
