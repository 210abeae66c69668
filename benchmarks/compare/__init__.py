"""The comparison with other libraries: `python -m benchmarks.compare --help`."""
