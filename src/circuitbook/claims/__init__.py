"""A claim, the pure function that judges it, and its report. None of it knows the book.

A verdict passes through four files: a `claims.yaml` states the claim, `notebook/scoring.py` takes a
cell's measurements, `claims/judge.py` decides, and `publish/scorecard.py` reads the result back.
"""
