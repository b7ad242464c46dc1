"""One distribution a file: its public method, its rules, and the names of its two forms."""
