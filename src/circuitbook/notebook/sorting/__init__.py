"""The part of the kit that knows the sorting paper: its solution types, grids and sweeps."""
