"""`kshseek audit`: test leaks, conflicts and duplicates in a mix of training files.

`command.py` is the entry point, and `findings.py` runs the comparisons. The search for leaks is in
`kshseek.methods.leaks`, because the experiments use it too.
"""
