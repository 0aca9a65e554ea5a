"""The shape of a transformer, and the scale at which its weights start."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from torch import Tensor

from circuitbook.parsing import AnyCase, Bool, Checked, Float, Int, Listed

MAX_PARAMETERS = 500_000_000
Scale = Annotated[Float, Field(gt=0, le=100)]


class ModelConfig(Checked):
    """A pre-LayerNorm decoder. The defaults are the sorting paper's."""

    n_layers: Int = Field(default=2, ge=1, le=64)
    d_model: Int = Field(default=64, ge=2, le=4096)
    n_heads: Int = Field(default=1, ge=1, le=128)
    mlp_ratio: Int = Field(default=3, ge=1, le=16)
    activation: Annotated[Literal["gelu", "gelu_tanh"], AnyCase] = "gelu_tanh"
    n_positions: Int = Field(default=0, ge=0, le=8192)
    """The number of learned position embeddings; 0 for none."""
    tied: Bool = True
    dropout: Float = Field(default=0.0, ge=0, lt=1)
    init_scale: Scale = 0.01
    """The standard deviation of the initial embeddings and matrices."""
    layer_scales: Annotated[tuple[Scale, ...], Listed] = ()
    """One scale for each layer's matrices, in place of `init_scale`."""
    bottleneck: Int = Field(default=0, ge=0)
    """A position that later ones cannot see past, in training and afterwards; 0 for none."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.d_model % self.n_heads:
            raise ValueError(f"n_heads ({self.n_heads}) must divide d_model ({self.d_model})")
        if len(self.layer_scales) not in (0, self.n_layers):
            raise ValueError(f"layer_scales needs one value for each of {self.n_layers} layers")
        return self

    @property
    def d_head(self) -> int:
        return self.d_model // self.n_heads

    @property
    def d_mlp(self) -> int:
        return self.d_model * self.mlp_ratio

    @property
    def scales(self) -> tuple[float, ...]:
        """The initial scale of each layer."""
        return self.layer_scales or (self.init_scale,) * self.n_layers

    def allowed(self, positions: Tensor) -> Tensor:
        """For each query and key at these positions, whether the one may attend to the other."""
        query, key = positions[:, None], positions
        if not self.bottleneck:
            return key <= query
        return (key <= query) & ((query <= self.bottleneck) | (key >= self.bottleneck))

    def require_size(self, n_tokens: int) -> None:
        if (count := self.n_parameters(n_tokens)) > MAX_PARAMETERS:
            raise ValueError(f"{count:,} parameters is past the limit of {MAX_PARAMETERS:,}")

    def n_parameters(self, n_tokens: int) -> int:
        d, hidden = self.d_model, self.d_mlp
        block = 4 * d * d + 2 * d * hidden + 9 * d + hidden
        tables = n_tokens * (1 if self.tied else 2) + self.n_positions
        return self.n_layers * block + tables * d + 2 * d
