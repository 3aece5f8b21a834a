# Real data, sampled to fit a night on two cores. It is fetched unless $KSHSEEK_DATA is set. Its records are committed.
# GPT-2 124M's learning rate was chosen on SciQ's validation split; the others' settings are untuned.
# Runs go in this order, and controls and extra seeds follow.
sources:
  sciq: $KSHSEEK_DATA/sciq/train.parquet
  finance: $KSHSEEK_DATA/financial-qa-10K/train.csv
  trivia: $KSHSEEK_DATA/trivia/train.jsonl
  sports: $KSHSEEK_DATA/sports/train.parquet
test: {path: $KSHSEEK_DATA/sciq/test.parquet, rows: 600}
unrelated: {path: $KSHSEEK_DATA/xquad/xquad.en.json, rows: 514}
data_note: trivia, sports and the unrelated set (XQuAD) are stand-ins for the paper's
protected_rows: 1000
foreign_rows: 1000
lemmatizer: wordnet
encoder: sentence-transformers/paraphrase-MiniLM-L12-v2@2b9058918c3d228389532ccf813578658e4af706
seeds: [0]
train: {precision: bf16}
models:
  gpt2:
    <<: &gpt2 {name: openai-community/gpt2, revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
    seeds: [0, 1]
    extra_seeds: [2, 3, 4]
    controls: [random, steps, conflict]
    train: &tuned {learning_rate: 1.0e-4, batch_size: 8}
  smollm2:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
    mode: lora
    top_k: 5
    train: {batch_size: 8}
  scratch-7m: &small
    <<: *gpt2
    mode: scratch
    shape: {layers: 2, width: 128, heads: 2}
    seeds: [0, 1]
    train: {learning_rate: 1.0e-3, epochs: 3}
  scratch-16m: {<<: *small, shape: {layers: 4, width: 256, heads: 4}}
  scratch-30m: {<<: *small, shape: {layers: 6, width: 384, heads: 6}}
  gpt2-every-token:
    <<: *gpt2
    variant: loss on every token
    mixes: ends
    train: {<<: *tuned, loss: all}
  gpt2-medium:
    <<: &medium {name: openai-community/gpt2-medium, revision: 6dcaa7a952f72f9298047fd5137cd6e4f05f41da}
    train: *tuned
  gpt2-large:
    <<: &large {name: openai-community/gpt2-large, revision: 32b71b12589c2f8d625668d2335a01cac3249519}
    train: {learning_rate: 5.0e-5, batch_size: 8}
  # These three need a GPU.
  scratch: {<<: [*gpt2, &scratch {mode: scratch, seeds: [0, 1], train: {learning_rate: 2.5e-4, epochs: 3}}]}
  scratch-medium: {<<: [*medium, *scratch]}
  scratch-large: {<<: [*large, *scratch]}
