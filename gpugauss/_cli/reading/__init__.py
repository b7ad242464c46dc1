"""Reading the files that `check` and `plot` are given."""
