"""The paper's grid of training runs.

A config becomes records in this order:

- `runs`: which runs there are.
- `splits`, `inputs`: the rows that each run trains on and is tested on.
- `registry`, `plugins`: the pruners and detectors, built-in and custom.
- `jobs`: one run's training and generation.
- `executor`: runs jobs in this process, in a `process_pool` or on a `cluster`.
- `evaluation`: scores a run's answers.
- `recording`: `Grid`, which connects these steps and caches their results in the `store`.
"""
