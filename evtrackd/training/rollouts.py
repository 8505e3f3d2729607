"""The tracker let loose on training clips. Its own boxes place the next crop, as they will in use."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from evtrackd.danet.config import ModelConfig
from evtrackd.tracking.follower import Follower, Look, Place, search_side
from evtrackd.training.clips import Clip

MOST_OBJECTS = 8  # in a clip
SEARCH_STEPS = 4  # a search is judged on this many windows


@dataclass
class Rollout:
    clip: Clip
    target: int
    template: np.ndarray
    with_grey: bool
    follower: Follower
    memory: np.ndarray
    looseness: np.ndarray  # people draw boxes loose or tight, and the tracker should keep to their style
    searching: bool
    unrest: float  # how hard the box's size is pushed about, so that the network learns to measure it, not to copy it
    push: np.ndarray = field(default_factory=lambda: np.zeros(2))
    steps: int = 0
    misses: int = 0  # windows in a row off the target
    overlap: float = 0.0
    signatures: list[np.ndarray] = field(default_factory=list)  # of the windows in which it saw the target

    @property
    def window(self) -> int:
        return self.clip.window_of(self.follower.frame)

    def look(self, config: ModelConfig, rng: Generator) -> Look:
        stride = 2 if rng.random() < 0.02 and self.window + 10 < len(self.clip.frames) else 1  # a skipped window
        if rng.random() < 0.02 and not self.searching:
            self.follower = replace(self.follower, place=_jittered(rng, self.follower.place, 0.15))
        if self.unrest:
            self.push = 0.88 * self.push + 0.47 * self.unrest * (rng.normal(0, 0.8, 2) + rng.normal(-0.06, 0.6))
            place, (wider, taller) = self.follower.place, np.exp(self.push).tolist()
            self.follower = replace(self.follower, place=place._replace(w=place.w * wider, h=place.h * taller))
        return self.follower.look(config, self.clip.frames[self.window + stride], self.with_grey)

    def truth(self, look: Look) -> tuple[float, ...]:
        """The right answer, then whether the target is in the crop, and whether it is active."""
        window = self.clip.window_of(look.frame)
        box = self.clip.boxes[window, self.target]
        if np.isnan(box[0]):
            return (0.0,) * 6
        answer = look.encode(_place(box, self.looseness))
        active = self.clip.active[window, self.target]
        in_crop = max(abs(answer[0]), abs(answer[1])) < 0.47 and (active or not self.searching)
        return (*answer, float(in_crop), float(active))

    def silhouette(self, look: Look, size: int) -> np.ndarray:
        """The crop at size x size: 1 on the target, 0 off it, and -1 where that is not known."""
        if self.clip.owner is None:
            return np.full((size, size), -1, np.float32)
        owner = self.clip.owner[self.clip.window_of(look.frame)]
        steps = ((np.arange(size) + 0.5) / size - 0.5) * look.crop.at.side
        rows, columns = (np.floor(centre + steps).astype(int) for centre in (look.crop.at.cy, look.crop.at.cx))
        on_sensor = ((rows >= 0) & (rows < owner.shape[0]))[:, None] & (columns >= 0) & (columns < owner.shape[1])
        return (on_sensor & (owner.take(rows, 0, mode="clip").take(columns, 1, mode="clip") == self.target)).astype(
            np.float32
        )

    def advance(self, look: Look, answer: list[float], overlap: float) -> None:
        self.follower, self.overlap = look.advance(answer), overlap
        self.steps += 1
        self.misses = self.misses + 1 if overlap < 0.1 else 0

    def compare(self, signature: np.ndarray, active: bool) -> tuple[np.ndarray, np.ndarray]:
        """Note this window's signature. Returns the clip's known ones, and whether each should match it."""
        references = np.zeros((MOST_OBJECTS, len(signature)), np.float32)
        same = np.full(MOST_OBJECTS, -1, np.float32)
        sees = active and self.overlap > 0.5
        if sees:
            self.signatures.append(signature)
        for target, reference in self.clip.signatures.items():
            if sees or (target == self.target and self.overlap == 0):
                references[target], same[target] = reference / np.linalg.norm(reference), sees and target == self.target
        return references, same

    def leave_signature(self) -> None:
        if len(self.signatures) >= 3:
            self.clip.signatures[self.target] = self.clip.signatures.get(self.target, 0) + np.sum(self.signatures, 0)

    def is_over(self, rng: Generator, steps_needed: int) -> bool:
        if self.window + steps_needed >= len(self.clip.frames):
            return True
        if self.searching:
            return self.steps >= SEARCH_STEPS
        # An easy target has little left to teach; a lost one teaches the scores for a while.
        return rng.random() < (0.45 if self.misses >= 3 else 0.08 if self.overlap > 0.85 else 0.0)


def start_rollout(config: ModelConfig, rng: Generator, clip: Clip, search_share: float, steps: int) -> Rollout | None:
    """None if the drawn target offers no start."""
    target = int(rng.integers(clip.boxes.shape[1]))
    # A few templates show next to nothing, as when an operator boxes a still object.
    usable = (clip.active if rng.random() < 0.92 else clip.unhidden)[:, target]
    starts = np.flatnonzero(usable[: -steps - 1])
    if not len(starts):
        return None
    searching = rng.random() < search_share
    start = int(starts[int(len(starts) * rng.random() ** 2)])
    looseness = np.exp(rng.normal(0.01, 0.04) + rng.normal(0, 0.03, 2)) if rng.random() < 0.3 else np.ones(2)
    # A start box is often a window old: it was drawn, or detected, while the object moved on.
    drawn = start - 1 if rng.random() < 0.15 and start and usable[start - 1] else start
    place = _jittered(rng, _place(clip.boxes[drawn, target], looseness), rng.choice([0, 0.02, 0.06]))
    # Clips are short, so a template from another moment stands in for one that has aged.
    shown = start if rng.random() < 0.3 and not searching else int(rng.choice(np.flatnonzero(usable)))
    drawn = shown - 1 if rng.random() < 0.1 and shown and usable[shown - 1] else shown
    shown_at = place if shown == start else _place(clip.boxes[drawn, target], looseness)
    with_grey = clip.frames[shown].grey is not None
    velocity = _velocity(clip, target, shown) * rng.normal(0.9, 0.25, 2)
    template = Follower(shown_at, clip.frames[shown], tuple(velocity.tolist())).template(config, with_grey)
    if shown != start and rng.random() < 0.4:  # as after a long run that has left the box on a part of the target
        place = _jittered(rng, place, 0.1, 0.33)
    if searching:
        start = int(rng.integers(len(clip.frames) - steps - 1))
        place = _search_place(config, rng, clip, target, start, shown_at)
    follower = Follower(place, clip.frames[start], anchored=not searching)
    memory, unrest = np.zeros(config.memory_shape, np.float32), rng.choice([0, 0, 0.03, 0.06])
    return Rollout(clip, target, template, with_grey, follower, memory, looseness, searching, unrest)


def _search_place(config: ModelConfig, rng: Generator, clip: Clip, target: int, window: int, last: Place) -> Place:
    """Somewhere near the target, near another object, or anywhere."""
    height, width = clip.frames[0].sums.shape
    box = clip.boxes[window, target if rng.random() < 0.45 else rng.integers(clip.boxes.shape[1])]
    centre = rng.uniform(0, 1, 2) * (width, height)
    if not np.isnan(box[0]) and rng.random() < 0.85:
        centre = box[:2] + box[2:] / 2 + rng.uniform(-0.35, 0.35, 2) * search_side(config, last)
    return last._replace(cx=float(centre[0].clip(0, width)), cy=float(centre[1].clip(0, height)))


def _velocity(clip: Clip, target: int, window: int) -> np.ndarray:
    before, now = clip.boxes[[max(window - 1, 0), max(window, 1)], target]
    return np.nan_to_num(now[:2] + now[2:] / 2 - before[:2] - before[2:] / 2)


def _place(box: np.ndarray, looseness: np.ndarray) -> Place:
    x, y, w, h = box.tolist()
    return Place(x + w / 2, y + h / 2, w * float(looseness[0]), h * float(looseness[1]))


def _jittered(rng: Generator, place: Place, spread: float, size_spread: float | None = None) -> Place:
    dx, dy, dw, dh = rng.normal(0, [spread] * 2 + [size_spread or spread] * 2).tolist()
    return Place(place.cx + dx * place.w, place.cy + dy * place.h, place.w * 2.7**dw, place.h * 2.7**dh)
