"""Statistics, tables and figures, as functions of an experiment's records alone."""
