"""The measurements of *Transformers Learn Two Competing Sorting Algorithms*."""
