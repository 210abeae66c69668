"""The regression gate. docs/benchmarking.md gives its method."""
