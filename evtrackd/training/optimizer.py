"""Muon for weight matrices and AdamW for the rest: it needs far fewer samples than AdamW alone.

torch.optim.Muon takes no convolutions, and older torch releases lack it.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from evtrackd.training.recipes import Recipe


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made orthogonal (Jordan et al., 2024), scaled to match AdamW's step size."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.05)
                update = _orthogonalised(weight.grad.lerp(momentum, 0.95).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * 0.2 * max(update.shape) ** 0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-12)
    for _ in range(5):  # Newton-Schulz
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


def build_optimizers(network: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    weights = list(network.parameters())
    if recipe.optimizer == "sgd":
        return [torch.optim.SGD(weights, lr=0.0, momentum=0.9, weight_decay=recipe.weight_decay)]
    matrices = {weight for weight in weights if weight.ndim in (2, 4) and min(len(weight), weight[0].numel()) >= 16}
    return [
        Muon([weight for weight in weights if weight in matrices], recipe.weight_decay),
        torch.optim.AdamW([w for w in weights if w not in matrices], 0.0, (0.9, 0.98), weight_decay=0.0, fused=True),
    ]
