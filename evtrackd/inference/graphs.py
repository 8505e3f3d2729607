"""DANet's two entry points as modules with plain tensors in and out, which is what exporters take."""

import torch
from torch import Tensor, nn

from evtrackd.danet.network import DANet, Prediction
from evtrackd.inference.backend import Inputs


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

    def forward(
        self, search: Tensor, kernel: Tensor, memory: Tensor, hints: Tensor, cues: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        return outputs_of(self.network(search, kernel, memory, hints, cues))

    def example(self) -> dict[str, Tensor]:
        config = self.network.config
        search = (config.channels, config.search_px, config.search_px)
        shapes = search, config.kernel_shape, config.memory_shape, (config.hint_count,), config.cue_shape
        return {name: torch.zeros(1, *shape) for name, shape in zip(Inputs._fields, shapes, strict=True)}


def outputs_of(prediction: Prediction) -> tuple[Tensor, Tensor, Tensor]:
    """A row of the box, the two scores as chances, the signature, errors and motions; the heat map; the memory."""
    row = [prediction.box, prediction.scores.sigmoid(), prediction.signature, prediction.errors, prediction.motions]
    return torch.cat(row, 1), prediction.heat, prediction.memory.clone()
