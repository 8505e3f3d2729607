"""Beyond the paper: how well each cell matches the last window at every small shift.

A template ages fast, because an event picture changes with the direction of motion, but consecutive windows look
alike. Which cells move with the box and which with its surroundings tells a faint target from clutter.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from evtrackd.danet.config import ModelConfig


class Matching(nn.Module):
    shifts: Tensor
    strip_rows: Tensor
    near_places: Tensor
    blur: Tensor

    def __init__(self, config: ModelConfig, outputs: int) -> None:
        super().__init__()
        self.reach, self.pooling, self.cell = config.match_reach, config.match_pooling, 8 // config.match_pooling
        self.cells, self.side = config.feature_cells, config.feature_cells * self.cell
        steps = torch.linspace(-1, 1, 2 * self.reach + 1)
        self.register_buffer("shifts", torch.cartesian_prod(steps, steps), persistent=False)
        rows = self.cell * torch.arange(self.cells)[:, None] + torch.arange(self.cell + 2 * self.reach)
        self.register_buffer("strip_rows", rows, persistent=False)
        self.register_buffer("near_places", self._near_places(), persistent=False)
        pixels = torch.arange(self.side)
        self.register_buffer("blur", ((pixels[:, None] - pixels).abs() <= 2) / 5, persistent=False)
        self.volume = nn.Conv2d(len(self.shifts), outputs, 1, bias=False)
        self.agreement = nn.Linear(2, outputs, bias=False)
        self.motions = nn.Linear(6, outputs, bias=False)
        for layer in (self.volume, self.agreement, self.motions):
            nn.init.zeros_(layer.weight)

    def forward(self, search: Tensor) -> tuple[Tensor, Tensor]:
        """What to add to the features; and for the box, then its surroundings: a shift down and right, its fit."""
        pooled = functional.avg_pool2d(search, self.pooling, ceil_mode=int(search.shape[-1]) % self.pooling > 0)
        pictures = pooled[:, :-1:2]  # no magnitudes
        if int(pictures.shape[1]) > 2:
            pictures = pictures.unflatten(1, (2, -1)).sum(2)
        by_cell = self._volume(*self._normalised(pictures).chunk(2, 1))  # batch x shifts x cells
        volume = by_cell.unflatten(2, (self.cells, self.cells))
        inside = functional.avg_pool2d(pooled[:, -1:].relu(), self.cell).flatten(2)
        regions = torch.cat([inside, 1 - inside], 1)  # the last box, and its surroundings
        fits = (regions / (regions.sum(2, keepdim=True) + 0.1)) @ by_cell.transpose(1, 2)  # batch x 2 x shifts
        beliefs = (30 * fits).softmax(2)
        motions = torch.cat([beliefs @ self.shifts, (beliefs * fits).sum(2, keepdim=True)], 2).flatten(1)
        summary = self.agreement(4 * (beliefs @ by_cell).transpose(1, 2)) + self.motions(4 * motions)[:, None]
        return self.volume(volume) + summary.transpose(1, 2).unflatten(2, (self.cells, self.cells)), motions

    def _normalised(self, picture: Tensor) -> Tensor:
        """A faint edge should count as much as a strong one, and a filled area only by its border."""
        detail = picture - 0.7 * self.blur @ picture @ self.blur
        return detail / (self.blur @ detail.square() @ self.blur + 0.02).sqrt()

    def _volume(self, now: Tensor, before: Tensor) -> Tensor:
        """Each cell is slid as a kernel along its whole row. That is more sums than needed, but few operations."""
        batch, cells, cell, span = int(now.shape[0]), self.cells, self.cell, 2 * self.reach + 1
        strips = functional.pad(before, [self.reach] * 4)[:, :, self.strip_rows]
        kernels = (now / cell**2).view(batch, cells, cell, cells, cell).transpose(2, 3).reshape(-1, 1, cell, cell)
        slid = functional.conv2d(strips.view(1, batch * cells, cell + span - 1, -1), kernels, groups=batch * cells)
        near = slid.reshape(batch, -1).gather(1, self.near_places.expand(batch, -1))
        return near.view(batch, span * span, -1)

    def _near_places(self) -> Tensor:
        """Where each cell's own shifts lie among those sums, by shift and then by cell."""
        span = 2 * self.reach + 1
        length = self.side - self.cell + span
        down, right, row, column = torch.meshgrid(
            *map(torch.arange, (span, span, self.cells, self.cells)), indexing="ij"
        )
        return (((row * self.cells + column) * span + down) * length + column * self.cell + right).view(1, -1)
