"""The benchmarks that asv tracks. It imports this folder as `suite`, so imports are relative."""
