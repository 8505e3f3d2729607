"""The one tracker behind the daemon, `track`, `eval` and the Python API. It reads no clock and never looks ahead."""

import copy
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evtrackd.danet.config import ModelConfig
from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import EventFrame
from evtrackd.events.grey import STALE_US
from evtrackd.inference.backend import Backend, Question, open_backend
from evtrackd.protocol import check_name
from evtrackd.tracking.follower import SMALLEST_BOX, Follower, Place
from evtrackd.tracking.lead import Finding, Lead
from evtrackd.tracking.target import Target, Update
from evtrackd.tracking.template import Template

SEARCH_CROPS = 4  # per window, shared by all lost targets


class Tracker:
    """Follows named boxes through event frames.

    model: `auto`, a shipped model's name, or a weights file.
    device: `auto`, `cuda` or `cpu`.
    threads: the most CPU threads that the network may use; None allows up to four.
    runtime: `auto` (ONNX Runtime on a CPU, TorchScript on CUDA), `onnx` or `torchscript`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "auto",
        device: str = "auto",
        threads: int | None = None,
        runtime: str = "auto",
    ) -> None:
        self.backend: Backend = open_backend(model, device, threads, runtime)
        self.config = self.backend.weights.config
        self.binning = self.config.binning
        self.targets: dict[str, Target] = {}
        self.findings: dict[str, Finding] = {}  # what the network last saw of each live target

    def start(self, target: str, box: Sequence[float], frame: EventFrame) -> Update:
        """Follow what lies in `box` (x, y, w, h) at the end of `frame`. A name in use is started afresh."""
        frame = _checked(self.config, frame)
        name, place = check_name(target, "target"), _start_place(box, frame)
        unknown = np.zeros(max(self.config.signature_size, 1), np.float32)
        lead = Lead(Follower(place, frame), np.zeros(self.config.memory_shape, np.float32), unknown)
        template = Template.taken(self.backend, lead.follower)
        self.targets[name] = Target(name, template, unknown, lead, lead, place, frame, frame.t_us)
        shows = template.density > 0
        return self.targets[name].update()._replace(state="tracking" if shows else "coasting", confidence=float(shows))

    def stop(self, target: str) -> None:
        if self.targets.pop(target, None) is None:
            raise EvtrackdError(f"There is no target named '{target}'.", "unknown_target")

    def update(self, frame: EventFrame) -> list[Update]:
        """One update per target, in the order in which they were started."""
        updates = {update.target: update for update in self.updates(frame)}
        return [updates[name] for name in self.targets]

    def updates(self, frame: EventFrame) -> Iterator[Update]:
        """As `update`, but live targets are handed over before the search for lost ones begins."""
        frame = _checked(self.config, frame)
        for name, target in self.targets.items():
            if frame.t_us <= target.frame.t_us:
                raise EvtrackdError(f"Frames must come in order: {frame.t_us} is not after {target.frame.t_us}.")
            if (frame.epoch, frame.sums.shape) != (target.frame.epoch, target.frame.sums.shape):
                self.targets[name] = replace(target.lost(), frame=frame.blank(frame.t_us - self.config.window_us))
        lost = [target for target in self.targets.values() if target.state == "lost"]
        live = [target for target in self.targets.values() if target.state != "lost"]
        yield from self._keep(self._follow(live, frame))
        yield from self._keep(self._search(lost, frame))
        for before in live:  # last, so that no box waits for it
            if (target := self.targets[before.name]) is not before:
                self.targets[before.name] = self._with_template_renewed(self._watch(target, before))

    def interrupt(self, t_us: int) -> list[Update]:
        """The camera is gone, and with it every target."""
        self.targets = {name: target.lost() for name, target in self.targets.items()}
        return [target.update()._replace(t_us=t_us) for target in self.targets.values()]

    def fresh(self) -> "Tracker":
        """A tracker with no targets that shares this one's loaded network."""
        other = copy.copy(self)
        other.targets, other.findings = {}, {}
        return other

    def _keep(self, targets: list[Target]) -> Iterator[Update]:
        for target in targets:
            # The network knows steps of one window. At higher rates, those between are answered but not built upon.
            if target.frame.t_us - self.targets[target.name].frame.t_us >= self.config.window_us:
                self.targets[target.name] = target
            yield target.update()

    def _follow(self, targets: list[Target], frame: EventFrame) -> list[Target]:
        moving = [target for target in targets if not target.rests(frame)]
        findings = self._ask([(target, target.lead) for target in moving], frame)
        self.findings = {target.name: finding for target, finding in zip(moving, findings, strict=True)}
        return [
            target.followed(self.config, self.findings[target.name])
            if target.name in self.findings
            else target.rested(frame)
            for target in targets
        ]

    def _search(self, targets: list[Target], frame: EventFrame) -> list[Target]:
        if not targets:
            return []
        # Lost targets take turns, each long enough to see its candidates through their trial.
        window_us = self.config.window_us
        turn = targets[frame.t_us // (8 * window_us) % len(targets)]
        searched = []
        for target in targets:
            crops = SEARCH_CROPS if target is turn and frame.t_us - target.frame.t_us >= window_us else 0
            leads, search = target.leads_to_try(self.config, frame, crops)
            findings = self._ask([(target, lead) for lead in leads], frame)
            searched.append(target.searched(self.config, frame, search, findings))
        return searched

    def _watch(self, target: Target, before: Target) -> Target:
        target = target.watched(self.config, before)
        if not target.lookout or not target.lookout.candidate:
            return target
        [finding] = self._ask([(target, target.lookout.candidate)], target.frame)
        return target.sighted(self.config, finding)

    def _with_template_renewed(self, target: Target) -> Target:
        if target.state != "tracking":
            return target
        template = target.template.renewed(self.backend, target.lead, sure=not target.home)
        return target if template is target.template else replace(target, template=template)

    def _ask(self, leads: list[tuple[Target, Lead]], frame: EventFrame) -> list[Finding]:
        looks = [(target, lead, lead.follower.look(self.config, frame, target.template.grey)) for target, lead in leads]
        answers = self.backend.answer(
            [Question(look.crop, look.hints, t.template.kernel, lead.memory) for t, lead, look in looks]
        )
        return [Finding(lead, look, answer) for (_, lead, look), answer in zip(looks, answers, strict=True)]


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
    # Always copies: the next step reads this frame again, and the caller may have reused its arrays by then.
    sums = (sums if sums.itemsize <= 2 else sums.clip(-32767, 32767)).astype(np.int16, order="C")
    return frame._replace(sums=sums, planes=planes, grey=grey._replace(image=grey.image.copy()) if grey else None)


def _start_place(box: Sequence[float], frame: EventFrame) -> Place:
    """The part of the box that is on the sensor."""
    height, width = frame.sums.shape
    try:
        x, y, w, h = map(float, box)
    except (TypeError, ValueError):
        raise EvtrackdError(f"A box is four numbers, x, y, w, h, not {box!r}.", "bad_box") from None
    shown = f"The box {x:g},{y:g},{w:g},{h:g}"
    if not all(map(math.isfinite, (x, y, w, h))):
        raise EvtrackdError(f"{shown} is not finite.", "bad_box")
    if w < 1 or h < 1:
        raise EvtrackdError(f"{shown} is empty: its width and height must be at least one pixel.", "bad_box")
    left, top, right, bottom = max(x, 0), max(y, 0), min(x + w, width), min(y + h, height)
    if right <= left or bottom <= top:
        raise EvtrackdError(f"{shown} is off the {width}x{height} sensor.", "bad_box")
    return Place(
        (left + right) / 2, (top + bottom) / 2, max(right - left, SMALLEST_BOX), max(bottom - top, SMALLEST_BOX)
    )
