"""Sums of kernels on bounded and periodic columns, by the method of images."""
