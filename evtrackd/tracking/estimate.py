"""One step of following a box: where to look next, what the network gets, and what its answer means in pixels.

Training rolls the network out through this same code, so it learns from the errors that it really makes.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from evtrackd.danet.config import ModelConfig
from evtrackd.danet.hints import Hints
from evtrackd.events.frames import EventFrame
from evtrackd.events.grey import STALE_US, GreyFrame
from evtrackd.inference.backend import Answer, Inputs
from evtrackd.inference.crops import Crop, Geometry
from evtrackd.tracking.appearance import FULL_WEIGHT, EventMeans, GreyLooks, grey_patch, halved
from evtrackd.tracking.box import SMALLEST_BOX, CentreBox, clamp

SMALLEST_CROP = 48.0  # a tiny target still moves several pixels a window
VELOCITY_GAIN = 0.7
LONGEST_PREDICTION = 3.0  # windows
TRAIL_POINTS = 10  # enough to reach back to a grey frame


def search_side(config: ModelConfig, box: CentreBox) -> float:
    """The side of the search crop in sensor pixels; a long thin target must still fit."""
    return max(config.context * box.size, 1.7 * max(box.w, box.h), SMALLEST_CROP)


class Estimate(NamedTuple):
    """What is believed about a box at the end of `frame`."""

    box: CentreBox
    frame: EventFrame
    memory: np.ndarray
    means: EventMeans
    start_size: tuple[float, float]
    grey: GreyLooks | None = None
    velocity: tuple[float, float] = (0.0, 0.0)  # pixels a second
    anchored: bool = True  # False while `box` is only somewhere to look
    seen: float = 1.0  # the network's belief that `frame` shows the target in `box`
    last_crop: tuple[float, float, float] | None = None  # centre and side of the crop that the memory describes
    trail: tuple[tuple[int, float, float], ...] = ()  # earlier times and centres

    @classmethod
    def at(cls, config: ModelConfig, box: CentreBox, frame: EventFrame) -> "Estimate":
        means = EventMeans(np.zeros((2, *config.cue_shape[1:]), np.float32))
        return cls(box, frame, np.zeros(config.memory_shape, np.float32), means, (box.w, box.h))

    def looking_at(self, box: CentreBox, frame: EventFrame) -> "Estimate":
        """A guess that the target is near `box`. It knows how the target looks, and nothing of how it moves."""
        return Estimate(box, frame, np.zeros_like(self.memory), self.means, self.start_size, self.grey, anchored=False)

    def shifted(self, dx: int, dy: int) -> "Estimate":
        """As if the camera had pointed elsewhere. The trail stays: it says where older grey frames show the target."""
        crop = self.last_crop and (self.last_crop[0] + dx, self.last_crop[1] + dy, self.last_crop[2])
        return self._replace(box=self.box.moved(dx, dy), frame=self.frame.shifted(dx, dy), last_crop=crop)

    def template(self, config: ModelConfig, with_grey: bool) -> np.ndarray:
        side = search_side(config, self.box) * config.template_px / config.search_px
        at = Geometry(self.box.cx, self.box.cy, *self.box, side)
        return self.crop(self.frame, at, with_grey).pixels(config, config.template_px)

    def predicted(self, config: ModelConfig, t_us: int) -> CentreBox:
        ahead_s = min(t_us - self.frame.t_us, LONGEST_PREDICTION * config.window_us) / 1e6
        return self.box.moved(self.velocity[0] * ahead_s, self.velocity[1] * ahead_s)

    def crop(self, frame: EventFrame, at: Geometry, with_grey: bool) -> Crop:
        """`with_grey` is for a network that fuses grey frames as the paper does."""
        if not (with_grey and frame.grey):
            return Crop(frame.seen(), self.frame.seen(), None, at)
        # The grey frame is the older, so the target is looked for where it was then.
        dx, dy = (speed * frame.grey.age_us(frame.t_us) / 1e6 for speed in self.velocity)
        at = at._replace(grey_cx=at.cx - dx, grey_cy=at.cy - dy, freshness=_freshness(frame.grey, frame.t_us))
        return Crop(frame.seen(), self.frame.seen(), frame.grey.image, at)


@dataclass
class SearchCrop:
    """A question for the network: where in `frame`, near `centre`, is the target of `estimate`?"""

    config: ModelConfig
    estimate: Estimate
    frame: EventFrame
    centre: CentreBox
    with_grey: bool = False
    kernel: np.ndarray = field(default_factory=lambda: np.zeros(0))
    # Filled in by `inputs`.
    cues: np.ndarray = field(init=False)
    patch: np.ndarray | None = field(init=False, default=None)  # of the grey frame
    grey_contrast: float = field(init=False, default=0.0)

    def __post_init__(self) -> None:
        height, width = self.frame.sums.shape
        self.cx, self.cy = clamp(self.centre.cx, 0, width), clamp(self.centre.cy, 0, height)
        self.side = search_side(self.config, self.estimate.box)
        self._means, self._grey = self.estimate.means, self.estimate.grey

    def inputs(self) -> Inputs:
        config, last = self.config, self.estimate.box
        w, h = (last.w, last.h) if self.estimate.anchored else (0.0, 0.0)
        at = Geometry(self.cx, self.cy, last.cx, last.cy, w, h, self.side)
        pixels = self.estimate.crop(self.frame, at, self.with_grey).pixels(config, config.search_px)
        self.cues = np.zeros(config.cue_shape, np.float32)
        if config.cues:
            self._draw_event_cues(pixels)
        if config.cues and self.frame.grey:
            self._draw_grey_cues(self.frame.grey)
        hints = np.array(self._hints()[: config.hint_count], np.float32)
        return Inputs(pixels, self.kernel, self.estimate.memory, hints, self.cues)

    def encode(self, truth: CentreBox) -> tuple[float, float, float, float]:
        """The answer that would give `truth`."""
        last = self.estimate.box
        dx, dy = (truth.cx - self.cx) / self.side, (truth.cy - self.cy) / self.side
        return dx, dy, math.log(truth.w / last.w), math.log(truth.h / last.h)

    def advance(self, answer: Answer) -> Estimate:
        before, last, (vx, vy) = self.estimate, self.estimate.box, self.estimate.velocity
        height, width = self.frame.sums.shape
        dx, dy, wider, taller = answer.box
        box = CentreBox(
            clamp(self.cx + dx * self.side, 0, width),
            clamp(self.cy + dy * self.side, 0, height),
            clamp(last.w * math.exp(clamp(wider, -1, 1)), SMALLEST_BOX, width),
            clamp(last.h * math.exp(clamp(taller, -1, 1)), SMALLEST_BOX, height),
        )
        grey, trail = self._grey, before.trail
        if before.anchored:
            elapsed_us = self.frame.t_us - before.frame.t_us
            gain = VELOCITY_GAIN * min(elapsed_us / self.frame.binning.window_us, 1)  # a short baseline is noisy
            vx += gain * ((box.cx - last.cx) * 1e6 / elapsed_us - vx)
            vy += gain * ((box.cy - last.cy) * 1e6 / elapsed_us - vy)
            trail = (*trail[1 - TRAIL_POINTS :], (before.frame.t_us, last.cx, last.cy))
            if grey and self.frame.grey and self.patch is not None:
                grey = grey.learned(self.patch, *self.cue_size, self.frame.grey.t_us, answer.held)
        crop = self.cx, self.cy, self.side
        return Estimate(
            box,
            self.frame,
            answer.memory,
            self._means,
            before.start_size,
            grey,
            (vx, vy),
            True,
            answer.seen,
            crop,
            trail,
        )

    @property
    def cue_size(self) -> tuple[float, float]:
        """The box's width and height in the cues' pixels."""
        zoom = self.config.cue_shape[1] / self.side
        return self.estimate.box.w * zoom, self.estimate.box.h * zoom

    def _draw_event_cues(self, pixels: np.ndarray) -> None:
        estimate, last_at = self.estimate, 2 * self.config.binning.planes
        pictures = halved(pixels, (0, 1, last_at, last_at + 1))
        if estimate.anchored:  # the last picture is already cut round the last box
            self._means = self._means.learned(pictures[2:], estimate.seen)
        self._means.draw_cues(self.cues, pictures[:2], *self.cue_size)

    def _draw_grey_cues(self, grey: GreyFrame) -> None:
        estimate, taken_us = self.estimate, self.frame.t_us - grey.age_us(self.frame.t_us)
        path = [*estimate.trail, (estimate.frame.t_us, estimate.box.cx, estimate.box.cy)]
        if self._grey is None and (taken_us < path[0][0] or not estimate.anchored):
            return  # nobody knows where the target was in this frame
        # The frame is older than the events, so it is cut round where the target was believed to be then.
        times, *centres = zip(*path, (self.frame.t_us, self.cx, self.cy), strict=True)
        cx, cy = (float(np.interp(taken_us - times[0], np.subtract(times, times[0]), axis)) for axis in centres)
        self.patch = grey_patch(grey.image, cx, cy, self.side, self.cues.shape[1])
        self._grey = self._grey or GreyLooks.of(self.patch, *self.cue_size, grey.t_us)
        self.grey_contrast = min(8 * self._grey.draw_cues(self.cues, self.patch, *self.cue_size), 1.5)

    def _hints(self) -> Hints:
        estimate, box, side, context = self.estimate, self.estimate.box, self.side, self.config.context
        last_cx, last_cy, last_side = estimate.last_crop or (box.cx, box.cy, side)
        span_us, grey = self.frame.binning.window_us, self.frame.grey
        return Hints(
            memory_x=(box.cx - last_cx) / last_side,
            memory_y=(box.cy - last_cy) / last_side,
            memory_zoom=math.log(side / last_side),
            predicted_x=10 * (self.cx - box.cx) / side,
            predicted_y=10 * (self.cy - box.cy) / side,
            width=math.log(box.w * context / side),
            height=math.log(box.h * context / side),
            scale=math.log(side / 128),
            searching=2.0 * (not estimate.anchored),
            first_step=1.0 * (estimate.last_crop is None),
            widened=2 * math.tanh(2 * math.log(box.w / estimate.start_size[0])),
            heightened=2 * math.tanh(2 * math.log(box.h / estimate.start_size[1])),
            exposure=math.log(max(span_us / self.config.window_us, 1 / 3)),
            stride=math.log(clamp((self.frame.t_us - estimate.frame.t_us) / span_us, 1 / 3, 2)),
            averaged=self._means.weight / FULL_WEIGHT,
            grey_freshness=_freshness(grey, self.frame.t_us) if grey and self.patch is not None else 0.0,
            grey_contrast=self.grey_contrast,
        )


def _freshness(grey: GreyFrame, t_us: int) -> float:
    return 1 - grey.age_us(t_us) / (2 * STALE_US)
