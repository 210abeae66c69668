"""Calibrating an outlier detector on held-out rows."""
