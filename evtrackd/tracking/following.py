"""Follows boxes through one window, in steps as short as the motion needs, and has each result judged."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from evtrackd.events.binning import split
from evtrackd.events.frames import EventFrame
from evtrackd.events.support import support
from evtrackd.inference.backend import Answer, Backend
from evtrackd.tracking import evidence
from evtrackd.tracking.box import SAME_OBJECT_IOU, CentreBox
from evtrackd.tracking.estimate import Estimate, SearchCrop, search_side
from evtrackd.tracking.judge import Judge, Verdict
from evtrackd.tracking.parameters import Parameters
from evtrackd.tracking.template import Template

SHORTEST_STRIDE = 0.75  # of a picture's span; the network learns a target from pictures at least this far apart
LEAST_SURROUND_FIT = 0.1  # with less, the surroundings are too bare to have a speed
KNOWN_SIGNATURE = 4.0  # a signature of this length has summed enough windows to tell strangers by


class Hypothesis(NamedTuple):
    """A box that may be on the target."""

    estimate: Estimate
    verdict: Verdict
    signature: np.ndarray  # of the last few windows
    background_speed: float = 0.0  # pixels a second
    windows: int = 0  # for which it has been followed
    rival_belief: float = 0.0  # the highest in another candidate while both were in view

    @classmethod
    def untried(cls, estimate: Estimate, anchor: "Hypothesis") -> "Hypothesis":
        return cls(estimate, Verdict.given(False), np.zeros_like(anchor.signature))

    @property
    def box(self) -> CentreBox:
        return self.estimate.box

    def merged_with(self, other: "Hypothesis", long_windows: int) -> "Hypothesis":
        """A surer box on the same object does not begin its trial again, nor clear a long trial of its rivals.

        Early rivals are often parts of the object itself.
        """
        if self.box.iou(other.box) <= SAME_OBJECT_IOU:
            return self
        rival_belief = max(self.rival_belief, other.rival_belief if other.windows >= long_windows else 0.0)
        return self._replace(windows=max(self.windows, other.windows), rival_belief=rival_belief)

    def contested_by(self, rivals: Iterable["Hypothesis"]) -> "Hypothesis":
        beliefs = [rival.verdict.belief for rival in rivals if not rival.box.shared_area(self.box)]
        return self._replace(rival_belief=max([self.rival_belief, *beliefs]))


class Request(NamedTuple):
    """A hypothesis to follow, with what is known of its target."""

    target: str
    hypothesis: Hypothesis
    template: Template
    signature: np.ndarray
    whole: CentreBox
    before: EventFrame  # the last whole window
    situation: Callable[[Estimate], evidence.Situation]  # of where it is found in this one
    expected: CentreBox | None = None  # where to look, if something newer is known than the hypothesis


class Measurement(NamedTuple):
    request: Request
    hypothesis: Hypothesis  # one window on
    evidence: np.ndarray
    crop: SearchCrop  # of the last step
    answer: Answer
    is_stride: bool  # False if the picture mostly overlapped the last one, as at high rates


@dataclass
class _Run:
    request: Request
    frames: list[EventFrame]  # a picture for each step
    estimate: Estimate
    background_speed: float
    crops: list[SearchCrop] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)


class Follower:
    """For one window."""

    def __init__(self, backend: Backend, judge: Judge, parameters: Parameters, frame: EventFrame) -> None:
        self._backend, self._judge, self._parameters, self._frame = backend, judge, parameters, frame
        self._config = backend.weights.config
        self._parts: dict[int, list[EventFrame]] = {1: [frame._replace(events=None)]}

    def follow(self, requests: list[Request]) -> list[Measurement]:
        runs = [
            _Run(each, self._pictures(each.hypothesis), each.hypothesis.estimate, each.hypothesis.background_speed)
            for each in requests
        ]
        while going := [run for run in runs if len(run.answers) < len(run.frames)]:
            crops = [self._next_crop(run) for run in going]
            for run, crop, answer in zip(going, crops, self._backend.answer(crops), strict=True):
                run.estimate = crop.advance(answer)
                run.background_speed += 0.5 * (self._background_speed(crop, answer) - run.background_speed)
                run.crops.append(crop)
                run.answers.append(answer)
        return [self._judged(run) for run in runs]

    def _pictures(self, hypothesis: Hypothesis) -> list[EventFrame]:
        estimate, window_us = hypothesis.estimate, self._config.window_us
        move = max(math.hypot(*estimate.velocity), hypothesis.background_speed) * window_us / 1e6
        needed = math.ceil(move / search_side(self._config, estimate.box) / self._parameters.longest_move_crops)
        is_fast = (
            needed > 1 and estimate.anchored and self._is_dense(estimate.predicted(self._config, self._frame.t_us))
        )
        parts = self._split(min(needed, self._parameters.most_steps) if is_fast else 1)
        new = round((self._frame.t_us - estimate.frame.t_us) / window_us * len(parts))
        return parts[-max(new, 1) :]

    def _is_dense(self, box: CentreBox) -> bool:
        """A part of a window would show too little of a sparse target."""
        return support(self._frame.sums, *box.xywh()) >= self._parameters.poor_density * box.w * box.h

    def _split(self, count: int) -> list[EventFrame]:
        frame = self._frame
        if frame.events is None or frame.planes is not None or not self._config.short_steps:
            return self._parts[1]
        if count not in self._parts:
            parts = [part._replace(events=None) for part in split(frame, count)]
            # A caller may have masked or moved the sums and left the events as they were. The sums count.
            agree = np.array_equal(sum(part.sums for part in parts), frame.sums)
            self._parts[count] = parts if agree else self._parts[1]
        return self._parts[count]

    def _next_crop(self, run: _Run) -> SearchCrop:
        frame, request = run.frames[len(run.answers)], run.request
        centre = run.estimate.predicted(self._config, frame.t_us)
        if request.expected and len(run.frames) == 1:
            centre = request.expected
        return SearchCrop(self._config, run.estimate, frame, centre, request.template.grey, request.template.kernel)

    def _background_speed(self, crop: SearchCrop, answer: Answer) -> float:
        """The network matches the two crops, so what it finds is added to the move from one to the other."""
        config, last = self._config, crop.estimate
        down, right, fit = answer.motions[3:]
        reach = config.match_reach * config.match_pooling * crop.side / config.search_px
        moved = math.hypot(crop.cx - last.box.cx - right * reach, crop.cy - last.box.cy - down * reach)
        elapsed_us = max(crop.frame.t_us - last.frame.t_us, SHORTEST_STRIDE * crop.frame.binning.window_us)
        return moved * 1e6 / elapsed_us if fit > LEAST_SURROUND_FIT else 0.0

    def _judged(self, run: _Run) -> Measurement:
        request, before, after = run.request, run.request.hypothesis, run.estimate
        crop, answer = run.crops[-1], run.answers[-1]
        signature = (1 - 0.3 * answer.seen) * before.signature + answer.seen * answer.signature
        length = math.sqrt(request.signature @ request.signature)
        likeness = float(signature @ request.signature) / (length * math.sqrt(signature @ signature) + 1e-6)
        known = min(length / KNOWN_SIGNATURE, 1.0) if self._config.signature_size else 0.0
        expected = before.estimate.predicted(self._config, after.frame.t_us)
        groups = (
            evidence.scores(run.answers, likeness, known),
            evidence.matches(crop, answer),
            evidence.motion(before.estimate, after, expected, request.whole, len(run.answers)),
            evidence.texture(self._frame.sums, request.before.sums, after.box),
            request.situation(after),
        )
        features = np.array([value for group in groups for value in group], np.float32)
        # The judge knows runs of a few seconds. Over minutes, slight doubts must not add up to certainty.
        elapsed_s = (after.frame.t_us - before.estimate.frame.t_us) / 1e6
        verdict = self._judge.weigh(
            features, math.exp(-elapsed_s / self._parameters.doubt_memory_s) * before.verdict.state
        )
        hypothesis = Hypothesis(
            after, verdict, signature, run.background_speed, before.windows + 1, before.rival_belief
        )
        is_stride = after.frame.t_us - before.estimate.frame.t_us >= SHORTEST_STRIDE * after.frame.binning.window_us
        return Measurement(request, hypothesis, features, crop, answer, is_stride)
