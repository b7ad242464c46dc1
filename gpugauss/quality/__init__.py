"""`gpugauss.Report` and `gpugauss.Result`. Saved pickles refer to this package by name."""
