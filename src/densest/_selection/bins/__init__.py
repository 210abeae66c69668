"""How a histogram chooses its edges, and finds repeated rows."""
