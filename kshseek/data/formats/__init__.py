"""One reader for each file format. Each returns a `table.RawTable`."""
