"""Fusion with the grey frames (Table VII): their features are added to the events', or take their place."""

import torch
from torch import Tensor, nn

from evtrackd.danet.backbone import build_backbone
from evtrackd.danet.config import Input, ModelConfig

MID_GREY = 2.5  # on the crop's logarithmic scale


class GreyFeatures(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.backbone, channels = build_backbone(config, inputs=4)
        self.projection = nn.Conv2d(channels, channels, 1)
        self.projection.weight.data *= 0.1  # added to a trained network, the frames should not upset it at once

    def forward(self, crop: Tensor) -> Tensor:
        guide, level, freshness = crop[:, -3:].split(1, 1)
        on_sensor = 1 + guide.clamp(max=0)
        mean = level.mean((2, 3), keepdim=True) / (on_sensor.mean((2, 3), keepdim=True) + 1e-3)
        channels = [2 * (level - mean * on_sensor), level - MID_GREY * on_sensor, guide, freshness]
        return self.projection(self.backbone(torch.cat(channels, 1)))


def has_grey(crop: Tensor) -> Tensor:
    """1 or 0 for each sample, shaped to multiply feature maps."""
    return (crop[:, -1:, :1, :1] > 0).to(crop.dtype)


def choose(wanted: Input, events: Tensor, grey: Tensor, present: Tensor) -> Tensor:
    """Whatever is wanted, a sample with no grey frame gets the events' features."""
    if wanted == "events":
        return events
    return events + present * (grey if wanted == "both" else grey - events)
