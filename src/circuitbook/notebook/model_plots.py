"""Everyday pictures of a model of any task."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from circuitbook.models.file import TrainedModel
from circuitbook.notebook import plots, style


def heatmap(
    ax: Axes,
    sweep: pd.DataFrame,
    x: str,
    value: str = "logit_difference",
    names: Sequence[str] = (),
) -> None:
    """A patching sweep, by layer and by `x`: "position" or "head". Several models are averaged."""
    table = sweep.pivot_table(value, "layer", x)
    image = ax.imshow(table, origin="lower", aspect="auto")
    ax.set_xticks(
        range(table.shape[1]), names or table.columns, rotation=90 * bool(names), parse_math=False
    )
    ax.set_yticks(range(len(table)), ["input" if layer < 0 else layer for layer in table.index])
    ax.set(xlabel=x, ylabel="layer")
    ax.figure.colorbar(image, ax=ax, label=value.replace("_", " "))


def attention(pattern: Tensor, names: Sequence[str]) -> Figure:
    """Each head's weights on one sequence, as in ``trace["pattern", layer][0]``, by token name."""
    if pattern.ndim != 3 or pattern.shape[2] != len(names):
        raise ValueError(
            f"This needs a pattern of shape (head, query, {len(names)}), with a name for each key"
        )
    columns = min(len(pattern), 4)
    figure, axes = style.grid(len(pattern), columns, height=min(4, 0.4 + style.WIDTH / columns))
    for head, (ax, weights) in enumerate(zip(axes, pattern.detach().cpu().numpy(), strict=True)):
        image = ax.imshow(weights, vmin=0, vmax=1, aspect="auto")
        ax.set_xticks(range(len(names)), names, rotation=90, fontsize=8, parse_math=False)
        ax.set_yticks(range(len(weights)), names[-len(weights) :], fontsize=8, parse_math=False)
        ax.set_title(f"head {head}", fontsize=9)
    figure.supxlabel("key", fontsize="medium")
    figure.supylabel("query", fontsize="medium")
    figure.colorbar(image, ax=axes, label="attention weight", shrink=0.7)
    return figure


def learning_curves(models: Sequence[TrainedModel]) -> Figure:
    """Loss and sample accuracy on validation examples, and on any training ones recorded."""
    figure, axes = style.panels(1, 2)
    for ax, signal in zip(axes, ("loss", "sample_accuracy"), strict=True):
        for prefix, label, colour in (
            ("training_", "training", style.GREY),
            ("", "held out", style.BLUE),
        ):
            for curve in (
                model.card.curve for model in models if prefix + signal in model.card.curve
            ):
                ax.plot(curve["step"], curve[prefix + signal], color=colour, label=label, lw=1.2)
        ax.set(xlabel="training step", ylabel=signal.replace("_", " "))
    axes[0].set_yscale("log")
    plots.legend(figure)
    return figure
