"""How a histogram's edges are chosen."""
