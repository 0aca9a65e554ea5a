from .config import ModelConfig as ModelConfig
from .model import Transformer as Transformer
from .models.file import TrainedModel as TrainedModel
from .models.file import read_model as read_model
from .models.file import write_model as write_model
from .models.importers import import_model as import_model
from .models.lens import to_transformer_lens as to_transformer_lens
from .models.recipe import Recipe as Recipe
from .models.recipe import Training as Training
from .training.library import load as load
from .training.library import load_all as load_all
from .training.library import train as train

__version__: str
