"""The fitted density of a mixed table: a blend of mixtures on transformed columns."""
