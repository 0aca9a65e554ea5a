"""Our fast paths, timed against plain code that computes the same thing."""
