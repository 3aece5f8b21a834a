# Values as reported in KSHSeek (arXiv 2503.19482). No measurement is ours. The models' Hub names, labels
# and shapes, and the example's row number, are our additions.
models:
  openai-community/gpt2: {size: normal, label: GPT-2 124M, parameters: 124439808, layers: 12, width: 768}
  openai-community/gpt2-medium: {size: medium, label: GPT-2 355M, parameters: 354823168, layers: 24, width: 1024}
  openai-community/gpt2-large: {size: large, label: GPT-2 774M, parameters: 774030080, layers: 36, width: 1280}
  TinyLlama/TinyLlama-1.1B-Chat-v1.0: {size: 1.1b, label: TinyLlama 1.1B, parameters: 1100048384, layers: 22, width: 2048}

shortcut_cut: 0.065  # fine-tuned, 774M

table_1_row: 174
table_1_gold: accessory organs
table_1:  # run, answer, Jaccard, TF-IDF, pre-trained
  - [before 1, liver, 0.00000, 0.00000, 0.39682]
  - [before 2, assistant organ, 0.00000, 0.00000, 0.54355]
  - [before 3, adrenal and pancreatic gland, 0.00000, 0.00000, 0.30573]
  - [before 4, compartment, 0.00000, 0.00000, 0.46903]
  - [after 1, an accessory organ, 1.00000, 0.70930, 0.90820]
  - [after 2, liver, 0.00000, 0.00000, 0.39682]
  - [after 3, accessory organ, 1.00000, 1.00000, 0.94474]
  - [after 4, attached organ, 0.33333, 0.33610, 0.74186]

tables_2_and_3:  # source, rows, rows after pruning, share removed
  - [sciq, 11679, 11679, 0.0]
  - [financial-qa-10K, 7000, 6962, 0.00542]
  - [trivia-cqa, 14000, 13926, 0.00529]
  - [QASports, 14453, 14376, 0.00533]

# In Tables 4, 5, 7 and 8: Jaccard, TF-IDF and pre-trained after pruning, then the same before.
questions: {related: 2400, unrelated: 2056}
table_4:
  - {mode: finetune, size: large, count: [1649, 1656, 2400, 1646, 1652, 2400], mean: [0.62541, 0.61355, 0.79622, 0.62188, 0.61136, 0.76381]}
  - {mode: finetune, size: medium, count: [1388, 1399, 2400, 1368, 1380, 2400], mean: [0.51048, 0.50020, 0.69581, 0.50859, 0.49707, 0.69392]}
  - {mode: finetune, size: normal, count: [956, 979, 2400, 952, 975, 2400], mean: [0.32638, 0.32113, 0.56459, 0.32576, 0.31948, 0.56337]}
  - {mode: scratch, size: large, count: [1852, 1861, 2400, 1838, 1849, 2400], mean: [0.71533, 0.70426, 0.83314, 0.71288, 0.69956, 0.82451]}
  - {mode: scratch, size: medium, count: [1737, 1745, 2400, 1699, 1709, 2400], mean: [0.66219, 0.65106, 0.79507, 0.64394, 0.63185, 0.78482]}
  - {mode: scratch, size: normal, count: [1341, 1352, 2400, 1373, 1385, 2400], mean: [0.49678, 0.48617, 0.68270, 0.50845, 0.49828, 0.68748]}
table_5:
  - {mode: finetune, size: large, count: [1090, 1126, 2056, 1118, 1160, 2056], mean: [0.41782, 0.37675, 0.64697, 0.42160, 0.37675, 0.64240]}
  - {mode: finetune, size: medium, count: [976, 1023, 2056, 956, 1006, 2056], mean: [0.36990, 0.33733, 0.60472, 0.37286, 0.33688, 0.60864]}
  - {mode: finetune, size: normal, count: [632, 675, 2056, 601, 648, 2056], mean: [0.22673, 0.20910, 0.49422, 0.21640, 0.19913, 0.48892]}
table_7:
  - {mode: lora, size: 1.1b, count: [1273, 1321, 2400, 1243, 1280, 2400], mean: [0.39285, 0.39105, 0.68855, 0.38596, 0.38347, 0.68374]}
table_8:
  - {mode: finetune, size: large, count: [1638, 1647, 2400, 1612, 1618, 2400], mean: [0.61965, 0.60919, 0.76633, 0.61193, 0.60121, 0.76393]}
  - {mode: finetune, size: medium, count: [1380, 1390, 2400, 1388, 1399, 2400], mean: [0.50376, 0.49043, 0.69370, 0.51097, 0.50020, 0.69581]}
  - {mode: finetune, size: normal, count: [949, 967, 2400, 995, 1012, 2400], mean: [0.32107, 0.31457, 0.55900, 0.34018, 0.33170, 0.57477]}
  - {mode: scratch, size: large, count: [1858, 1870, 2400, 1844, 1853, 2398], mean: [0.71944, 0.70863, 0.83367, 0.71422, 0.70078, 0.82887]}
  - {mode: scratch, size: medium, count: [1742, 1755, 2400, 1716, 1725, 2400], mean: [0.66459, 0.65435, 0.79688, 0.65474, 0.64318, 0.79082]}
  - {mode: scratch, size: normal, count: [1370, 1382, 2400, 1331, 1346, 2400], mean: [0.50535, 0.49617, 0.68918, 0.49451, 0.48467, 0.67837]}

table_6:  # whether it answered rightly
  {Chatgpt-4: false, Chatgpt-4o: false, Gemini Advanced: false, Claude: false, Kimi: false, Cici: false, ERNIE Bot: true}

table_9:  # metric, rank, source, row, words
  - [jaccard, 17, trivia-cqa, 1326, [gland]]
  - [jaccard, 18, trivia-cqa, 11791, [adrenal, gland]]
  - [jaccard, 49, trivia-cqa, 1303, [gland]]
  - [tfidf, 45, trivia-cqa, 11235, [gland]]
