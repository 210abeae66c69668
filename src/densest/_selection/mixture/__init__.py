"""How a mixture is fitted: its starts, their runs, the search for a count, and the floor."""
