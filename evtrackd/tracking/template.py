"""What a target looks like: the kernel that the network correlates with each crop, and how it is kept up to date."""

from typing import NamedTuple

import numpy as np

from evtrackd.events.support import support
from evtrackd.inference.backend import Backend
from evtrackd.tracking.estimate import Estimate
from evtrackd.tracking.parameters import Parameters

SETTLING_STEPS = 3  # until the velocity is good enough to find a moving target in a grey frame
EDGE_PX = 3  # a box this close to the sensor's edge may be cut off


class Template(NamedTuple):
    kernel: np.ndarray  # where the network fuses grey frames, its second half is for windows that have them
    first: np.ndarray
    density: float  # of the window that `first` shows
    grey: bool  # whether that second half is known yet
    t_us: int  # of the last renewal

    @classmethod
    def taken(cls, backend: Backend, parameters: Parameters, estimate: Estimate) -> "Template":
        density = _density(estimate)
        # Only a target that is nearly still lies at the same place in the grey frame, which is older.
        grey = _has_grey(backend, estimate) and density < parameters.poor_density
        kernel = _embed(backend, estimate, grey)
        return cls(kernel, kernel, density, grey, estimate.frame.t_us)

    def renewed(self, backend: Backend, parameters: Parameters, estimate: Estimate) -> "Template":
        """After a window in which the box was followed."""
        if estimate.seen < parameters.refresh_score:
            return self
        width, t_us = backend.weights.config.width, estimate.frame.t_us
        events, fused = slice(0, width), slice(width, None)
        if not self.grey and _has_grey(backend, estimate) and len(estimate.trail) >= SETTLING_STEPS:
            return self._begun_again(fused, _embed(backend, estimate, True))._replace(grey=True)
        # A target that was boxed while still shows what it looks like only once it moves.
        if self.density < parameters.poor_density and estimate.seen >= 0.9:
            density = _density(estimate)
            if density >= 2 * self.density + parameters.poor_density / 4:
                return self._begun_again(events, _embed(backend, estimate, False))._replace(density=density)
        # An event picture changes with every turn of the object, and of its path.
        due = t_us - self.t_us >= parameters.refresh_every_s * 1e6
        if not due or estimate.box.clearance(estimate.frame.sums.shape) < EDGE_PX:
            return self
        if _density(estimate) < parameters.poor_density:
            return self
        grey, kept = self.grey and _has_grey(backend, estimate), parameters.first_look_share
        wanted = kept * self.first + (1 - kept) * _embed(backend, estimate, grey)
        step = parameters.refresh_share * (wanted - self.kernel)
        if not grey:
            step[fused] = 0
        return self._replace(kernel=self.kernel + step, t_us=t_us)

    def _begun_again(self, half: slice, fresh: np.ndarray) -> "Template":
        kernel, first = self.kernel.copy(), self.first.copy()
        kernel[half] = first[half] = fresh[half]
        return self._replace(kernel=kernel, first=first)


def _has_grey(backend: Backend, estimate: Estimate) -> bool:
    return backend.weights.config.fuses_grey and estimate.frame.grey is not None


def _embed(backend: Backend, estimate: Estimate, with_grey: bool) -> np.ndarray:
    return backend.embed(estimate.template(backend.weights.config, with_grey))


def _density(estimate: Estimate) -> float:
    box = estimate.box
    return max(support(estimate.frame.sums, *box.xywh()) - 1, 0.0) / (box.w * box.h)
