"""A fitted outlier detector."""
