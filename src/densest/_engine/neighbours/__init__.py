"""Nearest neighbours, and counts in windows."""
