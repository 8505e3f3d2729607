"""DANet (Fu et al., "Distractor-aware Event-based Tracking", 2023). docs/model.md lists where we depart from it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call

from evtrackd.danet.backbone import build_backbone
from evtrackd.danet.config import ModelConfig
from evtrackd.danet.cross_attention import CrossAttentionNetwork
from evtrackd.danet.cues import STAGE, Cues
from evtrackd.danet.fusion import fuse
from evtrackd.danet.grey import GreyFeatures, choose, has_grey
from evtrackd.danet.head import RegressionHead
from evtrackd.danet.hints import BASIC
from evtrackd.danet.identity import Identity
from evtrackd.danet.matching import Matching
from evtrackd.danet.memory import Memory
from evtrackd.danet.motion_aware import MotionAwareNetwork
from evtrackd.danet.target_aware import TargetAwareNetwork


class Prediction(NamedTuple):
    box: Tensor  # batch x 4: the centre's offset in crop sides, and the log of the growth in width and height
    scores: Tensor  # batch x 2 logits: the box is on the target; the target shows in this window
    errors: Tensor  # batch x 2: the log of the centre's expected error in x and y, in crop sides
    heat: Tensor  # batch x cells, logits
    memory: Tensor
    cell_boxes: Tensor  # batch x 4 x cells
    silhouette: Tensor | None  # batch x 4 sub-cells x cells x cells, logits
    signature: Tensor
    motions: Tensor  # see `Matching`


class DANet(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.backbone, channels = build_backbone(config, config.event_channels)
        self.grey = GreyFeatures(config) if config.fuses_grey else None
        self.cues = Cues(32, channels) if config.cues else None
        self.matching = Matching(config, channels) if config.match_reach else None
        self.memory = Memory(config, channels) if config.memory_channels else None
        matcher = CrossAttentionNetwork if config.cross_attention else TargetAwareNetwork
        self.target_aware = matcher(config, channels) if config.target_aware else None
        self.motion_aware = MotionAwareNetwork(config, channels) if config.motion_aware else None
        self.head = RegressionHead(config)
        self.identity = Identity(config, channels) if config.signature_size else None

    def embed(self, template: Tensor) -> Tensor:
        """A template crop's correlation kernel, computed once per target."""
        if not self.target_aware:
            return 0 * template[:, :1, :1, :1].expand(-1, *self.config.kernel_shape)
        features = _leaving_statistics(self.backbone, self._events(template))
        if not self.grey:
            return self.target_aware.kernel(features)
        fused = choose(self.config.target_input, features, _leaving_statistics(self.grey, template), has_grey(template))
        return torch.cat(self.target_aware.kernel(torch.cat([features, fused])).chunk(2), 1)

    def forward(self, search: Tensor, kernel: Tensor, memory: Tensor, hints: Tensor, cues: Tensor) -> Prediction:
        events = self._events(search)
        if self.cues:
            assert isinstance(self.backbone, nn.Sequential)
            early, late = self.cues(cues, hints)
            appearance = self.backbone[STAGE:](self.backbone[:STAGE](events) + early) + late
            hints = hints[:, BASIC]
        else:
            appearance = self.backbone(events)
        matched, motions = self.matching(events) if self.matching else (None, 0 * hints[:, :6])
        for_target = for_motion = appearance if matched is None else appearance + matched
        if self.grey:
            grey, present = self.grey(search), has_grey(search)
            for_target = choose(self.config.target_input, for_target, grey, present)
            for_motion = choose(self.config.motion_input, for_motion, grey, present)
            appearance = choose("frames" if self.config.motion_input == "frames" else "both", appearance, grey, present)
            without, fused = kernel.chunk(2, 1)
            kernel = choose("frames", without, fused, present)
        if self.memory:
            memory = self.memory.align(memory, hints)
            recalled = self.memory.read(for_motion, memory, hints)
            for_target, for_motion = for_target + recalled, for_motion + recalled
        motion = self.motion_aware(for_motion, hints) if self.motion_aware else None
        if self.target_aware:
            response, embedding = self.target_aware(for_target, kernel)
            fused = fuse(self.config, response if motion is None else motion, embedding, response)
        else:
            assert motion is not None
            fused, embedding = motion, kernel[:, :, 0, 0]
        box, scores, errors, heat, cell_boxes = self.head(fused, embedding)
        silhouette, signature = self.identity(appearance, fused, hints) if self.identity else (None, box[:, :1] * 0 + 1)
        memory = self.memory.write(memory, fused) if self.memory else memory
        return Prediction(box, scores, errors, heat, memory, cell_boxes, silhouette, signature, motions)

    def _events(self, crop: Tensor) -> Tensor:
        return crop[:, : self.config.event_channels] if self.grey else crop


def _leaving_statistics(module: nn.Module, template: Tensor) -> Tensor:
    """Only search crops set the shared batch statistics, so that training sees what inference will."""
    if not module.training:
        return module(template)
    # They are copied because the search crops move them before the backward pass reads them.
    statistics = {name: buffer.clone() for name, buffer in module.named_buffers()}
    features = functional_call(module.eval(), statistics, template)
    module.train()
    return features
