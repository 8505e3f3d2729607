"""The one tracker behind the daemon, `track`, `eval` and the Python API. It reads no clock and never looks ahead."""

import copy
import os
import threading
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from pydantic import ValidationError

from evtrackd.danet.config import ModelConfig
from evtrackd.danet.weights import Weights
from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import EVENT, EventFrame
from evtrackd.events.grey import STALE_US
from evtrackd.inference.backend import Backend
from evtrackd.inference.choice import open_backend
from evtrackd.protocol import check_name, explain
from evtrackd.tracking.box import SAME_OBJECT_IOU, CentreBox, start_box
from evtrackd.tracking.circumstances import own_situation
from evtrackd.tracking.estimate import Estimate
from evtrackd.tracking.following import SHORTEST_STRIDE, Follower, Hypothesis, Measurement, Request
from evtrackd.tracking.jerks import Jerks
from evtrackd.tracking.judge import Judge, Verdict
from evtrackd.tracking.kernels import compile_kernels
from evtrackd.tracking.parameters import Parameters
from evtrackd.tracking.passers import taken_back
from evtrackd.tracking.reacquisition import reacquired
from evtrackd.tracking.target import FOLLOWED, Search, State, Target, Update
from evtrackd.tracking.template import Template


class Tracker:
    """Follows named boxes through event frames.

    model: `auto`, a shipped model's name, or a weights file.
    device: `auto`, `cuda` or `cpu`.
    threads: the most CPU threads that the network may use; None allows up to four.
    runtime: `auto` (ONNX Runtime on a CPU, torch on CUDA), `onnx` or `torch`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "auto",
        device: str = "auto",
        threads: int | None = None,
        runtime: str = "auto",
    ) -> None:
        # On a machine's first start, both take seconds.
        compiling = threading.Thread(target=compile_kernels, name="compiler")
        compiling.start()
        self.backend: Backend = open_backend(model, device, threads, runtime)
        compiling.join()
        self.config = self.backend.weights.config
        self.binning = self.config.binning
        self.parameters, self.judge = _fitted(self.backend.weights)
        self.targets: dict[str, Target] = {}
        self.measurements: list[Measurement] = []  # all that the network saw in the last window

    def start(self, target: str, box: Sequence[float], frame: EventFrame) -> Update:
        """Follow what lies in `box` (x, y, w, h) at the end of `frame`. A name in use is started afresh."""
        frame = _checked(self.config, frame)._replace(events=None)
        name, estimate = check_name(target, "target"), Estimate.at(self.config, start_box(box, frame), frame)
        template = Template.taken(self.backend, self.parameters, estimate)
        showing, unknown = template.density > 0, np.zeros(max(self.config.signature_size, 1), np.float32)
        hypothesis = Hypothesis(estimate._replace(seen=float(showing)), Verdict.given(showing), unknown)
        x, y = (share * estimate.box.size for share in hypothesis.verdict.sigma)
        started = Target(
            name=name,
            state=State.TRACKING if showing else State.RESTING,
            frame=frame,
            hypothesis=hypothesis,
            anchor=hypothesis,
            template=template,
            anchor_template=template,
            signature=unknown,
            whole=estimate.box,
            in_full=estimate,
            last_seen_us=frame.t_us,
            sigma=(x, y),
            believed_us=frame.t_us,
            hopeful_us=frame.t_us,
            search=None if showing else Search(frame),
        )
        self.adopt(started)
        return started.update()

    def adopt(self, target: Target) -> None:
        """Go on with a target that another tracker has followed up to now."""
        box = target.hypothesis.box
        twins = [name for name, other in self.targets.items() if other.hypothesis.box.iou(box) > SAME_OBJECT_IOU]
        self.targets[target.name] = target._replace(twins=tuple(twins))

    def stop(self, target: str) -> None:
        if self.targets.pop(target, None) is None:
            raise EvtrackdError(f"There is no target named '{target}'.", "unknown_target")

    def update(self, frame: EventFrame) -> list[Update]:
        """One update per target, in the order in which they were started."""
        updates = {update.target: update for update in self.updates(frame)}
        return [updates[name] for name in self.targets]

    def updates(self, frame: EventFrame) -> Iterator[Update]:
        """As `update`, but targets in view are handed over before the search for the others begins."""
        frame = _checked(self.config, frame)
        follower = Follower(self.backend, self.judge, self.parameters, frame)
        frame, self.measurements = frame._replace(events=None), []
        self._check_time(frame)
        jerks = Jerks(self.parameters, frame)
        self.targets = {
            name: jerks.allowed_for(taken_back(self.parameters, target, frame)) for name, target in self.targets.items()
        }

        def follow(requests: list[Request]) -> list[Measurement]:
            measurements = follower.follow(requests)
            self.measurements += measurements
            return measurements

        held = [target for target in self.targets.values() if target.state not in FOLLOWED]
        followed = [target for target in self.targets.values() if target.state in FOLLOWED]
        in_view = self._in_view()
        unseen = [target.waited(self.parameters, frame) for target in held]
        requests = [self._request(target, in_view, frame) for target in followed]
        for before, measurement in zip(followed, follow(requests), strict=True):
            target = before.followed(self.parameters, frame, measurement)
            if measurement.is_stride and target.state is not State.TRACKING:
                unseen.append(target)
                continue
            update = target.update()
            # Between strides, a box moves the next crop, and the network's picture of the target stays as it is.
            self.targets[target.name] = target if measurement.is_stride else before._replace(newer=update)
            yield update

        names = {target.name for target in unseen}
        in_view = [target for target in self._in_view() if target.name not in names]
        due = [target for target in unseen if self._is_search_due(target)]
        searched = reacquired(self.parameters, frame, due, in_view, follow) if due else []
        for target in searched + [target for target in unseen if not self._is_search_due(target)]:
            has_woken = target.state is State.COASTING and self.targets[target.name].state is State.RESTING
            self.targets[target.name] = self._with_new_template(target) if has_woken else target
            yield target.update()
        for target in self.targets.values():  # last, so that no box waits for it
            if target.frame is frame and target.state in FOLLOWED:
                template = target.template.renewed(self.backend, self.parameters, target.hypothesis.estimate)
                self.targets[target.name] = target._replace(template=template)

    def interrupt(self, t_us: int) -> list[Update]:
        """The camera is gone, and with it every target."""
        for name, target in self.targets.items():
            self.targets[name] = target.interrupted(self.parameters, target.frame)
        return [target.update()._replace(t_us=t_us) for target in self.targets.values()]

    def fresh(self) -> "Tracker":
        """A tracker with no targets that shares this one's loaded network."""
        other = copy.copy(self)
        other.targets, other.measurements = {}, []
        return other

    def _check_time(self, frame: EventFrame) -> None:
        for name, target in self.targets.items():
            last_us = (target.newer or target.frame).t_us
            if frame.t_us <= last_us:
                raise EvtrackdError(f"Frames must come in order: {frame.t_us} is not after {last_us}.")
            if (frame.epoch, frame.sums.shape) != (target.frame.epoch, target.frame.sums.shape):
                blank = frame.blank(frame.t_us - self.config.window_us)
                self.targets[name] = target.interrupted(self.parameters, blank)._replace(search=Search(blank))

    def _with_new_template(self, target: Target) -> Target:
        return target._replace(template=Template.taken(self.backend, self.parameters, target.hypothesis.estimate))

    def _in_view(self) -> list[Target]:
        return [target for target in self.targets.values() if target.state is State.TRACKING]

    def _request(self, target: Target, in_view: list[Target], frame: EventFrame) -> Request:
        plain = target.request(
            target.hypothesis, target.frame, partial(own_situation, self.parameters, target, in_view, frame)
        )
        if not target.newer or not target.newer.velocity:
            return plain
        dx, dy = (speed * (frame.t_us - target.newer.t_us) / 1e6 for speed in target.newer.velocity)
        return plain._replace(expected=CentreBox.from_xywh(*target.newer.box).moved(dx, dy))

    def _is_search_due(self, target: Target) -> bool:
        assert target.search
        return target.frame.t_us - target.search.frame.t_us >= SHORTEST_STRIDE * self.config.window_us


def _fitted(weights: Weights) -> tuple[Parameters, Judge]:
    try:
        parameters = Parameters.model_validate_json(weights.parameters)
    except ValidationError as error:
        raise EvtrackdError(f"{weights.path} has parameters that this evtrackd lacks: {explain(error)}.") from None
    return parameters, Judge(weights.judge) if weights.judge else Judge.unfitted()


def _checked(config: ModelConfig, frame: EventFrame) -> EventFrame:
    sums = np.asarray(frame.sums)
    if sums.ndim != 2 or not sums.size or sums.dtype.kind != "i":
        raise EvtrackdError(f"A frame's sums must be height x width signed integers, not {sums.dtype} {sums.shape}.")
    if frame.binning != config.binning:
        raise EvtrackdError(
            f"This model takes {config.binning}, not {frame.binning}; use read_frames(..., binning=tracker.binning)."
        )
    planes = None if config.representation == "polarity-sum" else np.array(frame.planes, order="C")
    if planes is not None and (planes.dtype, planes.shape) != (np.int16, (config.binning.planes, *sums.shape)):
        raise EvtrackdError(f"A frame's planes must be {config.binning.planes} x height x width, of int16.")
    grey = frame.grey if config.uses_grey and frame.grey and 0 <= frame.grey.age_us(frame.t_us) <= STALE_US else None
    if grey and (grey.image.dtype, grey.image.shape) != (np.uint8, sums.shape):
        raise EvtrackdError(f"A grey frame must be uint8 and as large as the sums, not {grey.image.shape}.")
    if frame.events is not None and getattr(frame.events, "dtype", None) != EVENT:
        raise EvtrackdError("A frame's events must be as read_frames gives them, or None.")
    events = None if frame.events is None else np.ascontiguousarray(frame.events)
    # Always copies: the next step reads this frame again, and the caller may have reused its arrays by then.
    sums = (sums if sums.itemsize <= 2 else sums.clip(-32767, 32767)).astype(np.int16, order="C")
    grey = grey and grey._replace(image=grey.image.copy())
    return frame._replace(sums=sums, planes=planes, grey=grey, events=events)
