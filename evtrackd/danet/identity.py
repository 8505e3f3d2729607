"""Beyond the paper: which cells are the target's, and a signature of how they look.

The scores say whether a box has stayed on something. The signature, averaged over many windows, says whether
that something is still, or again, the same object.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from evtrackd.danet.config import ModelConfig
from evtrackd.danet.hints import SHAPE_AND_SCALE


class Identity(nn.Module):
    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__()
        self.silhouette = nn.Conv2d(config.width, 4, 1)  # four sub-cells each
        self.cells = nn.Conv2d(inputs, 96, 1)
        self.mix = nn.Sequential(nn.Linear(96 + 4, 96), nn.ReLU(), nn.Linear(96, config.signature_size))

    def forward(self, appearance: Tensor, fused: Tensor, hints: Tensor) -> tuple[Tensor, Tensor]:
        """The silhouette's logits, and a unit vector that owes nothing to the template."""
        silhouette = self.silhouette(fused)
        weights = silhouette.detach().sigmoid().mean(1).flatten(1)[..., None]  # batch x cells x 1
        area = weights.sum(1) + 0.1
        looks = (self.cells(appearance).relu().flatten(2) @ weights)[..., 0] / area
        signature = self.mix(torch.cat([looks, area.log() - 2, hints[:, SHAPE_AND_SCALE]], 1))
        return silhouette, functional.normalize(signature.float())
