"""Compiles the loops that a step needs, on blank pictures and with no network."""

import numpy as np

from evtrackd.danet.config import ARCHITECTURES
from evtrackd.events.frames import EventFrame
from evtrackd.events.grey import GreyFrame
from evtrackd.events.support import support
from evtrackd.tracking.box import CentreBox
from evtrackd.tracking.estimate import Estimate, SearchCrop
from evtrackd.tracking.evidence import texture
from evtrackd.tracking.sketches import Sketch


def compile_kernels() -> None:
    config, box, sums = ARCHITECTURES["danet-s"], CentreBox(20.0, 20.0, 10.0, 10.0), np.zeros((40, 40), np.int16)
    frame = EventFrame(config.window_us, sums, grey=GreyFrame(0, 0, 0, sums.astype(np.uint8)))
    SearchCrop(config, Estimate.at(config, box, EventFrame(0, sums)), frame, box).inputs()
    support(sums, *box.xywh())
    texture(sums, sums, box)
    Sketch.of(sums)
