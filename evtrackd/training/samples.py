"""What roll-outs show the network and what it answers, in memory that worker processes share."""

import math
from multiprocessing import get_context

import torch
from torch import Tensor

from evtrackd.danet.config import ModelConfig
from evtrackd.inference.backend import BOX_AND_SCORES, SIGNATURE

MOST_OBJECTS = 8  # in a clip
PICTURES = "template", "search", "cues", "silhouette"  # in half precision, as on the CUDA path
ONCE_A_ROUND = "template", "memory"

Samples = dict[str, Tensor]  # a row to each roll-out


class SharedSamples:
    def __init__(self, config: ModelConfig, rows: int) -> None:
        signature_size = max(config.signature_size, 1)
        shapes = {
            "template": (config.channels, config.template_px, config.template_px),
            "search": (config.channels, config.search_px, config.search_px),
            "hints": (config.hint_count,),
            "cues": config.cue_shape,
            "truth": (6,),
            "silhouette": (2 * config.cells, 2 * config.cells),
            "references": (MOST_OBJECTS, signature_size),
            "kinship": (MOST_OBJECTS,),
            "answer": (BOX_AND_SCORES.stop + signature_size - SIGNATURE.stop,),
        }
        # Not torch's shared tensors: they need room in /dev/shm, and a container has little.
        allocate = get_context("spawn").RawArray
        self._buffers = {
            name: (allocate("h" if name in PICTURES else "f", rows * math.prod(shape)), shape)
            for name, shape in shapes.items()
        }

    def rows(self, some: slice = slice(None)) -> Samples:
        return {
            name: torch.frombuffer(buffer, dtype=torch.half if name in PICTURES else torch.float).view(-1, *shape)[some]
            for name, (buffer, shape) in self._buffers.items()
        }


def as_input(samples: Tensor) -> Tensor:
    return samples.to(torch.float, memory_format=torch.channels_last if samples.ndim == 4 else torch.preserve_format)
