"""Muon: momentum, then an update whose singular values are all pushed toward one.

``torch.optim.Muon`` orthogonalises in bfloat16, which most CPUs emulate slowly, one matrix at a
time. This one also takes stacks of matrices, and on a CPU uses bfloat16 only if asked.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5


def orthogonalise(matrices: Tensor, bfloat16: bool = False) -> Tensor:
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = x.bfloat16() if bfloat16 else x
    a, b, c = NEWTON_SCHULZ
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x


class Muon(torch.optim.Optimizer):
    def __init__(
        self, matrices: Iterable[Tensor], lr: Tensor, weight_decay: float, bfloat16: bool = False
    ) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self.bfloat16 = bfloat16

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in group["params"]:
            state, shape = self.state[weight], weight.shape[-2:]
            if not state:
                state["momentum"] = torch.zeros_like(weight)
            state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            nesterov = weight.grad.lerp(state["momentum"], MOMENTUM)
            update = orthogonalise(nesterov.view(-1, *shape), self.bfloat16).reshape(weight.shape)
            scale = 0.2 * max(shape) ** 0.5  # gives the update AdamW's usual size
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.addcmul_(update, group["lr"], value=-scale)
