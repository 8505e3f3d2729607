"""The target fusion module: keep the motion that resembles the target."""

from torch import Tensor


def fuse(motion: Tensor, embedding: Tensor, response: Tensor) -> Tensor:
    similarity = (motion * embedding[:, :, None, None]).mean(1, keepdim=True).sigmoid()
    return 2 * similarity * motion + response  # the sum is the paper's shortcut
