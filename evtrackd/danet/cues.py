"""Beyond the paper: brings in what the tracker has learnt of this one target, as pictures and correlation maps.

Correlation knows nothing of what things look like, so it works on real scenes as it did on simulated ones.
"""

from torch import Tensor, nn

from evtrackd.danet.hints import CUE_PLANES, Hints

STAGE = 2  # of the compact backbone; its output is half as wide as the cues


class Cues(nn.Module):
    def __init__(self, stage_channels: int, outputs: int) -> None:
        super().__init__()
        self.early = nn.Conv2d(CUE_PLANES, stage_channels, 4, 2, 1, bias=False)
        self.cells = nn.Conv2d(CUE_PLANES, outputs, 4, 4)
        self.hints = nn.Linear(len(Hints._fields), outputs)
        self.late = nn.Conv2d(outputs, outputs, 1, bias=False)
        for layer in (self.early, self.late):  # added to a trained network, they should not upset it at once
            nn.init.zeros_(layer.weight)

    def forward(self, cues: Tensor, hints: Tensor) -> tuple[Tensor, Tensor]:
        """What to add to the backbone's features after `STAGE`, and at its end."""
        return self.early(cues), self.late((self.cells(cues) + self.hints(hints)[:, :, None, None]).relu())
