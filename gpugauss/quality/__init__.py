"""Home of `gpugauss.Report` and `gpugauss.Result`, whose pickles name it."""
