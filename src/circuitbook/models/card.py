"""A model's card: its recipe, and what came of it."""

from typing import Self

from circuitbook.models.header import FORMAT
from circuitbook.models.recipe import Recipe
from circuitbook.parsing import Checked
from circuitbook.tasks.base import CONTINUED, Split, stream

IMPORTED = "imported"
"""The `device` in an imported model's provenance. Its card's training settings mean nothing."""

Curve = dict[str, list[float]]


def data_seed_for(recipe: Recipe, seed: int, parent: "Card | None") -> int:
    """A run that continues gets other batches than its parent's.

    Seeds that start from the very same weights get different ones, or they would be one model.
    """
    if parent is None:
        return recipe.training.data_seed
    own = () if isinstance(recipe.start, Recipe) else (seed,)
    rng = stream(CONTINUED, recipe.training.data_seed, len(parent.lineage), *own)
    return int(rng.integers(2**32))


class Provenance(Checked):
    versions: dict[str, str]
    """Of the libraries, and under ``task`` and ``feed``, the digests of a user's own."""
    device: str
    precision: str | None = None
    """Of the matrix products in training. Files that do not say used bfloat16 only on a GPU."""
    hardware: str
    seconds: float


class Card(Recipe):
    """A model file's metadata: the recipe, and what came of it."""

    format: int = FORMAT
    seed: int
    split: Split
    curve: Curve
    kept_step: int
    """The step whose weights the file holds."""
    diverged_at: int | None = None
    """The step by which the run was no longer finite, if it diverged."""
    provenance: Provenance
    digest: str = ""
    """Of the weights that this card describes, in float16."""
    snapshot_digests: dict[int, str] = {}  # noqa: RUF012
    """The same for each step whose weights were kept too."""
    parent: "Card | None" = None
    """The card of the model that this run started from, without its curve."""
    edited: bool = False
    """Whether the weights were changed after training, so that the recipe does not give them."""

    @property
    def recipe(self) -> Recipe:
        return Recipe(task=self.task, model=self.model, training=self.training, start=self.start)

    @property
    def lineage(self) -> "list[Card]":
        """This card, then its parent's, and so on."""
        return [self, *(self.parent.lineage if self.parent else ())]

    @property
    def data_seed(self) -> int:
        """The seed that this run's batches were drawn from."""
        return data_seed_for(self, self.seed, self.parent)

    def without_history(self) -> Self:
        """The same card, with no curve and no snapshots."""
        return self.replace(curve={}, snapshot_digests={})

    def at(self, step: int) -> Self:
        """The card of the run that stops at one of this one's snapshots."""
        earlier = {s: digest for s, digest in self.snapshot_digests.items() if s <= step}
        n_points = self.curve["step"].index(step) + 1
        return self.replace(
            training=self.training.replace(stop_at=step, snapshots=list(earlier)),
            curve={signal: values[:n_points] for signal, values in self.curve.items()},
            kept_step=step,
            diverged_at=None,
            digest=earlier[step],
            snapshot_digests=earlier,
        )
