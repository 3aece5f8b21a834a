sources:
  sciq:
    path: $KSHSEEK_DATA/sciq/train.parquet
    split: null
    config: null
    columns: null
    where: {}
    rows: null
  finance:
    path: $KSHSEEK_DATA/financial-qa-10K/train.csv
    split: null
    config: null
    columns: null
    where: {}
    rows: null
  trivia:
    path: $KSHSEEK_DATA/trivia/train.jsonl
    split: null
    config: null
    columns: null
    where: {}
    rows: null
  sports:
    path: $KSHSEEK_DATA/sports/train.parquet
    split: null
    config: null
    columns: null
    where: {}
    rows: null
mix_file: null
test:
  path: $KSHSEEK_DATA/sciq/test.parquet
  split: null
  config: null
  columns: null
  where: {}
  rows: 600
unrelated:
  path: $KSHSEEK_DATA/xquad/xquad.en.json
  split: null
  config: null
  columns: null
  where: {}
  rows: 514
data_note: trivia, sports and the unrelated set (XQuAD) are stand-ins for the paper's
protected_rows: 1000
foreign_rows: 1000
models:
  gpt2:
    name: openai-community/gpt2
    train:
      learning_rate: 0.0001
      batch_size: 8
    seeds:
    - 0
    - 1
    extra_seeds:
    - 2
    - 3
    - 4
    controls:
    - random
    - steps
    - conflict
  smollm2:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    mode: lora
    train:
      batch_size: 8
    top_k: 5
  scratch-7m:
    name: openai-community/gpt2
    mode: scratch
    shape:
      layers: 2
      width: 128
      heads: 2
    train:
      learning_rate: 0.001
      epochs: 3
    seeds:
    - 0
    - 1
  scratch-16m:
    name: openai-community/gpt2
    mode: scratch
    shape:
      layers: 4
      width: 256
      heads: 4
    train:
      learning_rate: 0.001
      epochs: 3
    seeds:
    - 0
    - 1
  scratch-30m:
    name: openai-community/gpt2
    mode: scratch
    shape:
      layers: 6
      width: 384
      heads: 6
    train:
      learning_rate: 0.001
      epochs: 3
    seeds:
    - 0
    - 1
  gpt2-every-token:
    name: openai-community/gpt2
    train:
      learning_rate: 0.0001
      batch_size: 8
      loss: all
    mixes: ends
    variant: loss on every token
  gpt2-medium:
    name: openai-community/gpt2-medium
    train:
      learning_rate: 0.0001
      batch_size: 8
  gpt2-large:
    name: openai-community/gpt2-large
    train:
      learning_rate: 5.0e-05
      batch_size: 8
  scratch:
    name: openai-community/gpt2
    mode: scratch
    train:
      learning_rate: 0.00025
      epochs: 3
    seeds:
    - 0
    - 1
  scratch-medium:
    name: openai-community/gpt2-medium
    mode: scratch
    train:
      learning_rate: 0.00025
      epochs: 3
    seeds:
    - 0
    - 1
  scratch-large:
    name: openai-community/gpt2-large
    mode: scratch
    train:
      learning_rate: 0.00025
      epochs: 3
    seeds:
    - 0
    - 1
seeds:
- 0
mixes: all
controls: []
lemmatizer: wordnet
encoder: sentence-transformers/paraphrase-MiniLM-L12-v2
prune:
  k1: 50
  k2_ratio: 0.006
  alpha1: 0.4
  alpha2: 0.1
  budget: null
  protect: first
  anchor: train
  doses:
  - 0.05
  - 0.2
train:
  learning_rate: null
  epochs: 1
  batch_size: 16
  loss: answer
  warmup: 0.1
  weight_decay: 0.1
  freeze_embeddings: false
  lora_rank: 16
  max_length: 1024
  template: paper
  precision: bf16
generate:
  m: 5
  top_k: 50
  temperature: 0.8
  max_new_tokens: 32
detect:
  k1: null
  alpha3: 0.2
  start: nearest
  group: lists
decimals:
  models: null
  endpoint: null
  endpoint_models: []
  key_variable: OPENAI_API_KEY
