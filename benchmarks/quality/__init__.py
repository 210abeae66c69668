"""How good the densities are that densest chooses by default: `python -m benchmarks.quality`.

A *fit* here is a function from rows, shaped (n, d), to a fitted density with `logpdf` or `pdf`.
`real` and `known` yield the cases, for use from a script as well.
"""
