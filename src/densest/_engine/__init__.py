"""Clean arrays in, arrays out: picks a route and a thread count, and runs the compiled loops."""
