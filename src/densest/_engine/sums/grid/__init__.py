"""The certified grid for Gaussian sums in up to three columns; docs/accuracy.md has the proof."""
