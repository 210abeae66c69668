"""Workloads (`suite`), the regression gate, the comparison with peers, and reports on quality."""
