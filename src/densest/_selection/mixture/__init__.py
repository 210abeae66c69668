"""How a mixture is fitted: its starts, its number of components, and their least spread."""
