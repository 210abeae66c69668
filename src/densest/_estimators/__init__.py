"""The public classes: their parameters, and the steps of `fit`."""
