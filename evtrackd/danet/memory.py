"""Beyond the paper: a feature map that travels with the target from window to window.

One window often shows too little: a faint target in moving clutter, or one that has stopped.
"""

import torch
from torch import Tensor, nn

from evtrackd.danet.backbone import conv_block
from evtrackd.danet.config import ModelConfig
from evtrackd.danet.hints import BASIC, MEMORY_SHIFT, MEMORY_ZOOM


class Memory(nn.Module):
    cells: Tensor

    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__()
        self.cell_size = config.cell_size
        self.register_buffer("cells", torch.arange(config.cells) - (config.cells - 1) / 2, persistent=False)
        self.hints = nn.Linear(BASIC.stop, inputs)
        self.reader = conv_block(inputs + config.memory_channels, inputs)
        self.gate = nn.Conv2d(config.width, config.memory_channels, 1)
        self.content = nn.Conv2d(config.width, config.memory_channels, 1)

    def align(self, memory: Tensor, hints: Tensor) -> Tensor:
        """Resample the last crop's memory so that the box found there lies at the centre."""
        zoom, shift = hints[:, MEMORY_ZOOM, None].exp(), hints[:, MEMORY_SHIFT, None] / self.cell_size
        source = self.cells * zoom + shift  # batch x xy x cells
        weights = (1 - (source[..., None] - self.cells).abs()).relu()  # batch x xy x new cell x old cell
        across, down = weights.split(1, 1)
        return down @ memory @ across.transpose(2, 3)

    def read(self, features: Tensor, memory: Tensor, hints: Tensor) -> Tensor:
        """What to add to the features."""
        informed = features + self.hints(hints)[:, :, None, None]
        return self.reader(torch.cat([informed, memory], 1))

    def write(self, memory: Tensor, fused: Tensor) -> Tensor:
        return memory + self.gate(fused).sigmoid() * (self.content(fused).tanh() - memory)
