"""`Crop.pixels` as dense matrix products, for a GPU. A test holds the two forms equal."""

import torch
from torch import Tensor

from evtrackd.danet.config import ModelConfig
from evtrackd.inference.crops import GREY_KNEE


def crop_pixels(config: ModelConfig, planes: Tensor, last_planes: Tensor, grey: Tensor, geometry: Tensor) -> Tensor:
    """Search crops. Frames are batch x planes x height x width, and `geometry` has a row per crop."""
    size, (height, width) = config.search_px, planes.shape[2:]
    cx, cy, last_cx, last_cy, w, h, side, grey_cx, grey_cy, freshness = geometry[:, :, None, None].unbind(1)
    zoom = size / side
    edges = torch.arange(size, device=planes.device)[:, None] - size / 2

    def tent(centre: Tensor, extent: int) -> Tensor:  # batch x crop pixels x sensor pixels
        distance = (torch.arange(extent, device=planes.device) + 0.5 - centre) * zoom - (edges + 0.5)
        return (1 - distance.abs() / zoom.clamp(min=1)).relu() * zoom.clamp(max=1)

    def resample(pictures: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return tent(y, height)[:, None] @ pictures @ tent(x, width)[:, None].mT

    def levels(counts: Tensor) -> Tensor:
        level = (counts.float().abs() / config.binning.unit).clamp(max=config.clip).sqrt()
        return torch.stack([level * counts.sign(), level], 2).flatten(1, 2)

    def coverage(low: Tensor, high: Tensor) -> Tensor:  # batch x crop pixels x 1
        return (torch.minimum(edges + 1, high * zoom) - torch.maximum(edges, low * zoom)).relu()

    box = coverage(-h / 2, h / 2) * coverage(-w / 2, w / 2).mT
    sensor = coverage(-cy, height - cy) * coverage(-cx, width - cx).mT
    guide = (box + sensor - 1)[:, None]
    channels = [resample(levels(planes), cx, cy), resample(levels(last_planes), last_cx, last_cy), guide]
    if config.uses_grey:
        fresh = freshness[:, None].expand_as(guide)
        channels += [resample((grey.float() / GREY_KNEE).log1p(), grey_cx, grey_cy) * (fresh > 0), fresh]
    return torch.cat(channels, 1)
