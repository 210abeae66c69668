"""How a histogram chooses its edges."""
