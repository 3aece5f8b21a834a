"""Read context-question-answer (CQA) rows from files and data sets, and write sources back.

A source is read in three steps:

1. `formats/` parses it into a `RawTable`, with one reader for each format.
2. `layouts.py` assigns a role, such as question or choices, to its columns by name.
3. `adapters.py` converts the cells of each role into the columns of a CQA frame.
"""

from kshseek.data.export import write_without
from kshseek.data.frames import as_cqa
from kshseek.data.reading import read_cqa, read_header, read_records

__all__ = ["as_cqa", "read_cqa", "read_header", "read_records", "write_without"]
