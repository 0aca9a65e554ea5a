"""The kit with which the book's chapters are written, and with which you can write your own."""

from lazy_loader import attach_stub

# Reading the scorecard should not wait for torch.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
