"""Measurements. Each takes a model and returns a table; none trains, draws or writes."""
