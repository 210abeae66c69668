"""Sums of kernels, with a bounded relative error at every query."""
