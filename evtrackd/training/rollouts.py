"""The tracker let loose on training clips. Its own boxes place the next crop, as they will in use."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evtrackd.danet.config import ModelConfig
from evtrackd.inference.backend import Answer
from evtrackd.simulation.textures import one_of
from evtrackd.tracking.box import CentreBox
from evtrackd.tracking.estimate import Estimate, SearchCrop, search_side
from evtrackd.training.clips import TICKS, Clip
from evtrackd.training.samples import MOST_OBJECTS

IN_CROP, ACTIVE = 4, 5  # the columns of `Rollout.truth` after the box
SEEING_IOU = 0.5  # from here a box's signature is that of its target
SEARCH_STEPS = 4  # a search is judged on this many windows


class Style(NamedTuple):
    """People draw boxes loose, tight or off centre, and the tracker should keep to their way."""

    wider: float = 1.0
    taller: float = 1.0
    right: float = 0.0  # in box sides
    down: float = 0.0

    @classmethod
    def random(cls, rng: Generator) -> "Style":
        if rng.random() < 0.22:
            return cls()
        scales = np.exp(rng.uniform(-0.14, 0.4) + rng.normal(0, 0.08, 2))
        return cls(*scales.tolist(), *(rng.normal(0, 0.25, 2) * np.abs(scales - 1)).tolist())

    def drawn(self, box: np.ndarray) -> CentreBox:
        x, y, w, h = box.tolist()
        return CentreBox(x + w * (0.5 + self.right), y + h * (0.5 + self.down), w * self.wider, h * self.taller)


@dataclass
class Rollout:
    clip: Clip
    target: int
    template: np.ndarray
    with_grey: bool
    estimate: Estimate
    tick: int
    style: Style
    searching: bool
    unrest: float  # how hard the box's size is pushed about, so that the network learns to measure it, not to copy it
    longest_move: float  # in crop sides; more than this in a step, and the step is cut shorter
    push: np.ndarray = field(default_factory=lambda: np.zeros(2))
    steps: int = 0
    misses: int = 0  # steps in a row off the target
    overlap: float = 0.0
    signatures: list[np.ndarray] = field(default_factory=list)  # of the steps in which it saw the target

    def next_crop(self, config: ModelConfig, rng: Generator) -> SearchCrop:
        span = stride = self._span(config)
        luck = rng.random()
        if luck < 0.02 and self.tick + 10 * TICKS < len(self.clip.boxes):  # a skipped window
            stride = 2 * span
        elif luck < 0.1 and span == TICKS and self.clip.parts:  # windows that overlap, at a higher rate
            stride = int(rng.integers(1, TICKS))
        self.tick += stride
        box = self.estimate.box
        if rng.random() < 0.02 and not self.searching:
            box = _jittered(rng, box, 0.15, 0.04)
        if self.unrest:
            self.push = 0.88 * self.push + 0.47 * self.unrest * (rng.normal(0, 0.8, 2) + rng.normal(0, 0.6))
            wider, taller = np.exp(self.push).tolist()
            box = box._replace(w=box.w * wider, h=box.h * taller)
        estimate, frame = self.estimate._replace(box=box), self.clip.frame(self.tick, span)
        return SearchCrop(config, estimate, frame, estimate.predicted(config, frame.t_us), self.with_grey)

    def _span(self, config: ModelConfig) -> int:
        if not self.clip.parts or self.searching:
            return TICKS
        speed = np.hypot(*self.estimate.velocity) * config.window_us / TICKS / 1e6
        if self.clip.camera_speed is not None:
            speed = max(speed, self.clip.camera_speed[self.tick])
        return int(np.clip(self.longest_move * search_side(config, self.estimate.box) / (speed + 1e-6), 1, TICKS))

    def truth(self, crop: SearchCrop) -> tuple[float, ...]:
        """The right answer, then whether the target is in the crop, and whether it is active."""
        box = self.clip.boxes[self.tick, self.target]
        if np.isnan(box[0]):
            return (0.0,) * 6
        answer = crop.encode(self.style.drawn(box))
        active = self.clip.active[self.tick, self.target]
        in_crop = max(abs(answer[0]), abs(answer[1])) < 0.47 and (active or not self.searching)
        return (*answer, float(in_crop), float(active))

    def silhouette(self, crop: SearchCrop, size: int) -> np.ndarray:
        """The crop at size x size: 1 on the target, 0 off it, and -1 where that is not known."""
        if self.clip.owner is None:
            return np.full((size, size), -1, np.float32)
        owner = self.clip.owner[self.tick]
        steps = ((np.arange(size) + 0.5) / size - 0.5) * crop.side
        rows, columns = (np.floor(centre + steps).astype(int) for centre in (crop.cy, crop.cx))
        on_sensor = ((rows >= 0) & (rows < owner.shape[0]))[:, None] & (columns >= 0) & (columns < owner.shape[1])
        owners = owner.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        return (on_sensor & (owners == self.target)).astype(np.float32)

    def advance(self, crop: SearchCrop, answer: Answer) -> None:
        truth, self.estimate = self.truth(crop), crop.advance(answer)
        drawn = self.style.drawn(self.clip.boxes[self.tick, self.target])
        self.overlap = self.estimate.box.iou(drawn) if truth[IN_CROP] else 0.0
        self.steps += 1
        self.misses = self.misses + 1 if self.overlap < 0.1 else 0
        if truth[ACTIVE] and self.overlap > SEEING_IOU:
            self.signatures.append(answer.signature.copy())

    def known_signatures(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Of the clip's objects, from other roll-outs; and 1 for this target's, -1 for another's, 0 for none."""
        references, kinship = np.zeros((MOST_OBJECTS, size), np.float32), np.zeros(MOST_OBJECTS, np.float32)
        for target, reference in self.clip.signatures.items():
            references[target] = reference / np.linalg.norm(reference)
            kinship[target] = 1 if target == self.target else -1
        return references, kinship

    def leave_signature(self) -> None:
        if len(self.signatures) >= 3:
            self.clip.signatures[self.target] = self.clip.signatures.get(self.target, 0) + np.sum(self.signatures, 0)

    def is_over(self, rng: Generator, steps_needed: int) -> bool:
        if self.tick + steps_needed * TICKS >= len(self.clip.boxes):
            return True
        if self.searching:
            return self.steps >= SEARCH_STEPS
        # An easy target has little left to teach; a lost one teaches the scores for a while.
        return rng.random() < (0.45 if self.misses >= 3 else 0.1 if self.overlap > 0.85 else 0.01)


def start_rollout(config: ModelConfig, rng: Generator, clip: Clip, search_share: float, steps: int) -> Rollout | None:
    """None if the drawn target offers no start."""
    target = int(rng.integers(clip.boxes.shape[1]))
    boxes = clip.boxes[TICKS - 1 :: TICKS, target]  # by window
    # A few templates show next to nothing, as when an operator boxes a still object.
    usable = (clip.active if rng.random() < 0.92 else clip.unhidden)[TICKS - 1 :: TICKS, target]
    starts = np.flatnonzero(usable[: -steps - 1])
    if not len(starts):
        return None
    searching, style = rng.random() < search_share, Style.random(rng)

    def drawn_at(window: int) -> CentreBox:
        # A start box is often a window old: it was drawn, or detected, while the object moved on.
        return style.drawn(boxes[window - 1 if rng.random() < 0.08 and window and usable[window - 1] else window])

    start = int(starts[int(len(starts) * rng.random() ** 2)])
    box = _jittered(rng, drawn_at(start), one_of(rng, [0, 0.02, 0.05]), 0.015)
    # Clips are short, so a template from another moment stands in for one that has aged.
    shown = start if rng.random() < 0.45 and not searching else int(rng.choice(np.flatnonzero(usable)))
    with_grey = config.fuses_grey and clip.frames[shown].grey is not None
    first = Estimate.at(config, box if shown == start else drawn_at(shown), clip.frames[shown])
    velocity = _velocity(boxes, shown) * rng.normal(0.9, 0.25, 2) * 1e6 / config.window_us
    template = first._replace(velocity=tuple(velocity.tolist())).template(config, with_grey)

    estimate = first
    if shown != start or searching:
        known = _studied(config, first, clip, [style.drawn(each) for each in boxes], shown)
        if searching:
            start = int(rng.integers(len(clip.frames) - steps - 1))
            estimate = known.looking_at(_search_box(config, rng, clip, target, start, first.box), clip.frames[start])
        else:
            box = _jittered(rng, box, 0.1, 0.25) if rng.random() < 0.12 else box  # left on a part of the target
            estimate = Estimate.at(config, box, clip.frames[start])._replace(grey=known.grey)
        # Over a long run, a target grows or shrinks far more than in a clip.
        growth = np.exp(rng.normal(0, 0.4) + rng.normal(0, 0.15, 2)) if rng.random() < 0.2 else np.ones(2)
        estimate = estimate._replace(start_size=tuple((first.start_size * growth).tolist()))
    unrest, longest_move = one_of(rng, [0, 0, 0, 0, 0, 0, 0.02, 0.04]), float(np.exp(rng.normal(np.log(0.06), 0.4)))
    tick = TICKS * start + TICKS - 1
    return Rollout(clip, target, template, with_grey, estimate, tick, style, searching, unrest, longest_move)


def _studied(config: ModelConfig, first: Estimate, clip: Clip, boxes: list[CentreBox], window: int) -> Estimate:
    """With what a tracker would have learnt of the target in the few windows after `window`."""
    estimate = first
    for later in range(window + 1, min(window + 4, len(boxes))) if config.cues else ():
        if np.isnan(boxes[later].cx):
            break
        crop = SearchCrop(config, estimate, clip.frames[later], boxes[later])
        crop.inputs()
        perfect = Answer(list(crop.encode(boxes[later])), 1.0, 1.0, np.zeros(0), [], [], np.zeros(0), estimate.memory)
        estimate = crop.advance(perfect)
    return estimate


def _search_box(
    config: ModelConfig, rng: Generator, clip: Clip, target: int, window: int, last: CentreBox
) -> CentreBox:
    """Somewhere near the target, near another object, or anywhere."""
    height, width = clip.frames[0].sums.shape
    box = clip.boxes[TICKS * window + TICKS - 1, target if rng.random() < 0.5 else rng.integers(clip.boxes.shape[1])]
    centre = rng.uniform(0, 1, 2) * (width, height)
    if not np.isnan(box[0]) and rng.random() < 0.88:
        centre = box[:2] + box[2:] / 2 + rng.uniform(-1, 1, 2) * rng.choice([0.12, 0.33]) * search_side(config, last)
    return last._replace(cx=float(centre[0].clip(0, width)), cy=float(centre[1].clip(0, height)))


def _velocity(boxes: np.ndarray, window: int) -> np.ndarray:
    """In pixels a window."""
    before, now = boxes[[max(window - 1, 0), max(window, 1)]]
    return np.nan_to_num(now[:2] + now[2:] / 2 - before[:2] - before[2:] / 2)


def _jittered(rng: Generator, box: CentreBox, spread: float, size_spread: float) -> CentreBox:
    dx, dy, dw, dh = rng.normal(0, [spread] * 2 + [size_spread] * 2).tolist()
    return CentreBox(box.cx + dx * box.w, box.cy + dy * box.h, box.w * 2.7**dw, box.h * 2.7**dh)
