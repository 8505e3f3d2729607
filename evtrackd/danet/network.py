"""DANet (Fu et al., "Distractor-aware Event-based Tracking", 2023). docs/model.md lists where we depart from it."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.func import functional_call

from evtrackd.danet.backbone import build_backbone
from evtrackd.danet.config import ModelConfig
from evtrackd.danet.fusion import fuse
from evtrackd.danet.head import RegressionHead
from evtrackd.danet.identity import Identity
from evtrackd.danet.matching import Matching
from evtrackd.danet.memory import Memory
from evtrackd.danet.motion_aware import MotionAwareNetwork
from evtrackd.danet.target_aware import TargetAwareNetwork


class Prediction(NamedTuple):
    box: Tensor  # batch x 4: the centre's offset in crop sides, and the log of the growth in width and height
    scores: Tensor  # batch x 2 logits: the box is on the target; the target shows in this window
    heat: Tensor  # batch x cells, logits
    memory: Tensor
    cell_boxes: Tensor  # batch x 4 x cells
    silhouette: Tensor | None  # batch x 4 sub-cells x cells x cells, logits
    signature: Tensor


class DANet(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.backbone, channels = build_backbone(config)
        self.matching = Matching(config, channels) if config.match_reach else None
        self.memory = Memory(config, channels) if config.memory_channels else None
        self.target_aware = TargetAwareNetwork(config, channels) if config.target_aware else None
        self.motion_aware = MotionAwareNetwork(config, channels) if config.motion_aware else None
        self.head = RegressionHead(config)
        self.identity = Identity(config, channels) if config.signature_size else None

    def embed(self, template: Tensor) -> Tensor:
        """A template crop's correlation kernel, computed once per target."""
        if not self.target_aware:
            return 0 * template[:, :1, :1, :1].expand(-1, *self.config.kernel_shape)
        # Only search crops set the shared batch statistics, so that training sees what inference will.
        # They are copied because the search crops move them before the backward pass reads them.
        statistics = {name: buffer.clone() for name, buffer in self.backbone.named_buffers()}
        features = (
            functional_call(self.backbone.eval(), statistics, template) if self.training else self.backbone(template)
        )
        self.backbone.train(self.training)
        return self.target_aware.kernel(features)

    def forward(self, search: Tensor, kernel: Tensor, memory: Tensor, hints: Tensor) -> Prediction:
        features = appearance = self.backbone(search)
        if self.matching:
            features = features + self.matching(search)
        if self.memory:
            memory = self.memory.align(memory, hints)
            features = self.memory.read(features, memory, hints)
        motion = self.motion_aware(features, hints) if self.motion_aware else None
        if self.target_aware:
            response, embedding = self.target_aware(features, kernel)
            fused = fuse(self.config, response if motion is None else motion, embedding, response)
        else:
            assert motion is not None
            fused, embedding = motion, kernel[:, :, 0, 0]
        box, scores, heat, cell_boxes = self.head(fused, embedding)
        silhouette, signature = self.identity(appearance, fused, hints) if self.identity else (None, box[:, :1] * 0 + 1)
        memory = self.memory.write(memory, fused) if self.memory else memory
        return Prediction(box, scores, heat, memory, cell_boxes, silhouette, signature)
