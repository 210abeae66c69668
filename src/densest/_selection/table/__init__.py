"""How the density of a mixed table is chosen: its variables, transforms, members and weights."""
