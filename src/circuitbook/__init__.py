"""Small transformers, interventions on them, and the trained models of two papers.

>>> import circuitbook
>>> model = circuitbook.load("sorting/main", seed=0)
"""

from lazy_loader import attach_stub

__version__ = "0.1.0"
# Importing torch takes seconds, which `circuitbook --help` should not pay.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
