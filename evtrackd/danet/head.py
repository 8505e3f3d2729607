"""The regression head: a heat map, a box per cell, and their soft-argmax."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from evtrackd.danet.backbone import conv_block
from evtrackd.danet.config import ModelConfig

SHARPNESS = 3.0  # a plain softmax would put the box half-way between the target and a distractor
TYPICAL_ERROR = -4.0  # of the centre, as the logarithm of a share of the crop's side


def _tower(config: ModelConfig, outputs: int) -> nn.Sequential:
    channels = (config.width, *config.head_channels)
    last = nn.Conv2d(channels[-1], outputs, 1)
    nn.init.zeros_(last.weight)
    return nn.Sequential(*(conv_block(a, b) for a, b in pairwise(channels)), last)


class RegressionHead(nn.Module):
    anchors: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.centre = _tower(config, 3)  # heat, and the offset from the cell to the centre
        self.size = _tower(config, 2)
        self.scores = nn.Sequential(nn.Linear(2 * config.width + 1, 64), nn.ReLU(), nn.Linear(64, 2))
        self.errors = nn.Linear(64, 2) if config.cues else None
        steps = (torch.arange(config.cells) - (config.cells - 1) / 2) * config.cell_size
        self.register_buffer("anchors", torch.stack(torch.meshgrid(steps, steps, indexing="xy")).flatten(1), False)
        self.cell_size = config.cell_size

    def forward(self, fused: Tensor, embedding: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        # The boxes stay in full precision: half precision would round them by a third of a pixel.
        centre, size = self.centre(fused).flatten(2).float(), self.size(fused).flatten(2).float()
        heat = centre[:, 0]  # batch x cells
        cell_boxes = torch.cat([self.anchors + centre[:, 1:] * self.cell_size, size * 0.25], 1)  # batch x 4 x cells
        weights = (heat * SHARPNESS).softmax(1)[:, None]
        peak = (heat.softmax(1)[:, None] * weights).sum(2)
        evidence = torch.cat([(fused.flatten(2) * weights.detach()).sum(2), embedding, 4 * peak.detach()], 1)
        hidden = self.scores[:-1](evidence.to(fused.dtype))
        scores = self.scores[-1](hidden).float()
        errors = self.errors(hidden).float() + TYPICAL_ERROR if self.errors else 0 * scores + TYPICAL_ERROR
        return (cell_boxes * weights).sum(2), scores, errors, heat, cell_boxes
