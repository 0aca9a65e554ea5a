"""Measurements for any task. Each returns a table; none trains, draws or writes."""
