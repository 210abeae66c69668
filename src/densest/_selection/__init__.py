"""Automatic choices: bandwidths, bins, numbers of neighbours, and a mixture's starts and size."""
