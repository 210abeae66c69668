"""The asv suite (`suite`), the comparison with peers (`compare`), and reports on quality."""
