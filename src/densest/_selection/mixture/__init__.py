"""How a mixture is fitted: its starts, their race, the search for a count, and the floor."""
