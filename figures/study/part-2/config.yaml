sources:
  sciq:
    path: $KSHSEEK_DATA/sciq/train.parquet
    split: null
    config: null
    revision: null
    columns: null
    where: {}
    rows: null
  finance:
    path: $KSHSEEK_DATA/financial-qa-10K/train.csv
    split: null
    config: null
    revision: null
    columns: null
    where: {}
    rows: null
  trivia:
    path: $KSHSEEK_DATA/trivia/train.jsonl
    split: null
    config: null
    revision: null
    columns: null
    where: {}
    rows: null
  sports:
    path: $KSHSEEK_DATA/sports/train.parquet
    split: null
    config: null
    revision: null
    columns: null
    where: {}
    rows: null
mix_file: null
test:
  path: $KSHSEEK_DATA/sciq/test.parquet
  split: null
  config: null
  revision: null
  columns: null
  where: {}
  rows: 600
unrelated:
  path: $KSHSEEK_DATA/llm_hallucinations/train.csv
  split: null
  config: null
  revision: null
  columns:
    context: summary
  where:
    is_hallucination: 0
  rows: 514
wide_questions: 4400
example: 174
data_note: trivia and sports are stand-ins for the paper's; the unrelated set is in
  Russian, as the paper's very probably is
needs_gpu: false
protected_rows: 1000
foreign_rows: 1000
models:
  gpt2:
    name: openai-community/gpt2
    revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
    train:
      learning_rate: 0.0001
      batch_size: 8
    seeds:
    - 0
    - 1
    - 2
    - 3
    - 4
    mixes: ends
    controls:
    - random
    - steps
    - distinct
  gpt2-large:
    name: openai-community/gpt2-large
    revision: 32b71b12589c2f8d625668d2335a01cac3249519
    train:
      learning_rate: 5.0e-05
      batch_size: 8
    seeds:
    - 0
    - 1
    extra_seeds:
    - 2
    wide: false
  start-pretrained:
    name: openai-community/gpt2
    revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
    mode: scratch
    start_pretrained: true
    train:
      learning_rate: 0.00025
      epochs: 3
    seeds:
    - 0
    - 1
    mixes: ends
    wide: false
    variant: as the paper's may be
  gpt2-medium:
    name: openai-community/gpt2-medium
    revision: 6dcaa7a952f72f9298047fd5137cd6e4f05f41da
    train:
      learning_rate: 0.0001
      batch_size: 8
    seeds:
    - 0
    - 1
    wide: false
seeds:
- 0
mixes: all
controls: []
pruners:
  pull: kshseek.methods.pull:pull
detectors: {}
lemmatizer: wordnet
encoder: sentence-transformers/paraphrase-MiniLM-L12-v2@2b9058918c3d228389532ccf813578658e4af706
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
crossover:
  questions: 3000
  trials: {}
