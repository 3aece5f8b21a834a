"""Pruners, detectors and the neighbor search behind them: frames in, frames out, with no training and no files.

The paper's methods are in `algorithm_1` (pruning) and `algorithm_2` (detection). Our additions stand beside them: the
pruners `conflicts` and `pull`, the detectors `attribution` and `word_for_word`, and `leaks`. The public functions
`prune`, `detect` and `explain` are in `pruning`, `detection` and `explanation`.
"""
