"""The training loop, named groups of models, and training them on cores or a cluster."""
