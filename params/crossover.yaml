# The recorded crossover on real rows from the folder $KSHSEEK_DATA. Run it with `kshseek crossover crossover`.
# Our detector and pruner were tuned on other splits of trivia and sports, and never on wiki or finance.
sources:
  sciq: $KSHSEEK_DATA/sciq/train.parquet
  trivia: $KSHSEEK_DATA/trivia/train.jsonl
  wiki: $KSHSEEK_DATA/new_wiki/new_wiki_v1.0.json
  sports: $KSHSEEK_DATA/sports/train.parquet
  finance: $KSHSEEK_DATA/financial-qa-10K/train.csv
test: $KSHSEEK_DATA/sciq/test.parquet
data_note: trivia and sports are stand-ins for the paper's sources, and wiki is not one of them
protected_rows: 500
foreign_rows: 1000
models: {distilgpt2: {name: distilbert/distilgpt2, revision: 2290a62682d06624634c1f46a6ad5be0f47f38aa}}
train: {learning_rate: 3.0e-4, epochs: 3, batch_size: 32, freeze_embeddings: true, template: plain, max_length: 256}
generate: {max_new_tokens: 8}
crossover:
  questions: 3000
  trials:
    trivia: {source: trivia, pruners: [pull], budgets: [0.05, 0.006]}
    wiki: {source: wiki}
    sports: {source: sports, splits: 2}
    finance: {source: finance, splits: 2}
    trivia, one epoch: {source: trivia, epochs: 1, splits: 2}
    trivia, with passages: {source: trivia, passage: true, questions: 1000, splits: 2}
