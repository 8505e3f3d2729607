"""The motion-aware network: what moves in the search crop, whatever it looks like?"""

from torch import Tensor, nn

from evtrackd.danet.backbone import build_neck
from evtrackd.danet.config import ModelConfig
from evtrackd.danet.hints import BASIC
from evtrackd.danet.transformer import Encoder


class MotionAwareNetwork(nn.Module):
    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__()
        self.neck = build_neck(config, inputs)
        self.hints = nn.Linear(BASIC.stop, config.width)
        self.encoder = Encoder(config, config.motion_encoders, config.motion_attention)

    def forward(self, search_features: Tensor, hints: Tensor) -> Tensor:
        return self.encoder(self.neck(search_features) + self.hints(hints)[:, :, None, None])[0]
