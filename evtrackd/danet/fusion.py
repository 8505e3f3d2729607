"""The target fusion module: keep the motion that resembles the target."""

from torch import Tensor

from evtrackd.danet.config import ModelConfig


def fuse(config: ModelConfig, motion: Tensor, embedding: Tensor, response: Tensor) -> Tensor:
    if config.target_decoders and not config.cross_attention:
        similarity = (motion * embedding[:, :, None, None]).mean(1, keepdim=True).sigmoid()
        motion = 2 * similarity * motion
    return motion + response if config.shortcut else motion
