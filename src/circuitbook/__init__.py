"""Small transformers, interventions on them, and the trained models of two papers.

>>> import circuitbook
>>> model = circuitbook.load("sorting/main", seed=0)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from circuitbook.config import ModelConfig
    from circuitbook.model import Transformer
    from circuitbook.models.file import TrainedModel, read_model, write_model
    from circuitbook.models.importers import import_model
    from circuitbook.models.lens import to_transformer_lens
    from circuitbook.models.recipe import Recipe, Training
    from circuitbook.training.library import load, load_all, train

__version__ = "0.1.0"
__all__ = [
    "ModelConfig", "Recipe", "TrainedModel", "Training", "Transformer", "import_model",
    "load", "load_all", "read_model", "to_transformer_lens", "train", "write_model",
]  # fmt: skip

_MODULES = (
    "config",
    "model",
    "models.lens",
    "models.recipe",
    "models.file",
    "models.importers",
    "training.library",
)


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `circuitbook --help` should not pay.
    for module in _MODULES if name in __all__ else ():
        if value := getattr(import_module(f"circuitbook.{module}"), name, None):
            return value
    raise AttributeError(f"module 'circuitbook' has no attribute {name!r}")
