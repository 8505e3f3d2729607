"""`Crop.pixels` as dense matrix products, for a GPU. A test holds the two forms equal."""

import torch
from torch import Tensor


def crop_pixels(sums: Tensor, last_sums: Tensor, geometry: Tensor, size: int, clip: int) -> Tensor:
    """Frames are batch x height x width; `geometry` has the seven numbers of each Crop."""
    height, width = sums.shape[1:]
    cx, cy, last_cx, last_cy, w, h, side = geometry[:, :, None, None].unbind(1)
    zoom = size / side
    edges = torch.arange(size, device=sums.device)[:, None] - size / 2

    def tent(centre: Tensor, extent: int) -> Tensor:  # batch x crop pixels x sensor pixels
        distance = (torch.arange(extent, device=sums.device) + 0.5 - centre) * zoom - (edges + 0.5)
        return (1 - distance.abs() / zoom.clamp(min=1)).relu() * zoom.clamp(max=1)

    def resample(frames: Tensor, x: Tensor, y: Tensor) -> Tensor:
        level = frames.float().abs().clamp(max=clip).sqrt()
        return tent(y, height)[:, None] @ torch.stack([level * frames.sign(), level], 1) @ tent(x, width)[:, None].mT

    def coverage(low: Tensor, high: Tensor) -> Tensor:  # batch x crop pixels x 1
        return (torch.minimum(edges + 1, high * zoom) - torch.maximum(edges, low * zoom)).relu()

    box = coverage(-h / 2, h / 2) * coverage(-w / 2, w / 2).mT
    sensor = coverage(-cy, height - cy) * coverage(-cx, width - cx).mT
    return torch.cat([resample(sums, cx, cy), resample(last_sums, last_cx, last_cy), (box + sensor - 1)[:, None]], 1)
