"""One distribution a file: its public method, the rules for its parameters, and its transform."""
