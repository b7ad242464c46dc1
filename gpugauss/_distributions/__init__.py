"""One file for each distribution, with its public method, parameter checks and transform."""
