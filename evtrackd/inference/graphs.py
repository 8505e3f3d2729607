"""DANet's two entry points as modules with plain tensors in and out, which is what exporters take."""

import torch
from torch import Tensor, nn

from evtrackd.danet.config import HINTS
from evtrackd.danet.network import DANet


class Embed(nn.Module):
    def __init__(self, network: DANet) -> None:
        super().__init__()
        self.network = network

    def forward(self, template: Tensor) -> Tensor:
        return self.network.embed(template)

    def example(self) -> dict[str, Tensor]:
        config = self.network.config
        return {"template": torch.zeros(1, config.channels, config.template_px, config.template_px)}


class Step(nn.Module):
    def __init__(self, network: DANet) -> None:
        super().__init__()
        self.network = network

    def forward(self, search: Tensor, kernel: Tensor, memory: Tensor, hints: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The box with the two scores as chances and the signature, the heat map, and the next memory."""
        prediction = self.network(search, kernel, memory, hints)
        return (
            torch.cat([prediction.box, prediction.scores.sigmoid(), prediction.signature], 1),
            prediction.heat,
            prediction.memory.clone(),
        )

    def example(self) -> dict[str, Tensor]:
        config = self.network.config
        search = (config.channels, config.search_px, config.search_px)
        shapes = {"search": search, "kernel": config.kernel_shape, "memory": config.memory_shape, "hints": (HINTS,)}
        return {name: torch.zeros(1, *shape) for name, shape in shapes.items()}
