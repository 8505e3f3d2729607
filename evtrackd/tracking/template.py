"""What a target looks like: the kernel that the network correlates with each crop, and how it is kept up to date."""

from typing import NamedTuple

import numpy as np

from evtrackd.events.support import support
from evtrackd.inference.backend import Backend
from evtrackd.tracking.follower import Follower
from evtrackd.tracking.lead import Lead

POOR_DENSITY = 0.08  # support per pixel of the box, below which a window shows too little of its object
SETTLING_WINDOWS = 3  # until the velocity is good enough to find a moving target in a grey frame
REFRESH_WINDOWS = 8
REFRESH_SCORE = 0.7
REFRESH_RATE = 0.5
FIRST_SHARE = 0.5  # the first look keeps this weight for ever, so that a box which drifts cannot redefine its target


class Template(NamedTuple):
    kernel: np.ndarray  # with grey frames, its second half is the one for windows that have them
    first: np.ndarray
    density: float  # of the window that `first` shows
    grey: bool  # until it has seen a grey frame, the target is followed by events alone

    @classmethod
    def taken(cls, backend: Backend, follower: Follower) -> "Template":
        density = _density(follower)
        # Only a target that is nearly still lies at the same place in the grey frame, which is older.
        grey = follower.frame.grey is not None and density < POOR_DENSITY
        kernel = _embed(backend, follower, grey)
        return cls(kernel, kernel, density, grey)

    def renewed(self, backend: Backend, lead: Lead, sure: bool) -> "Template":
        """After a window in which the target was seen. `sure` is False while something else may be in the box."""
        follower, width = lead.follower, backend.weights.config.width
        events, fused = slice(0, width), slice(width, None)
        if not self.grey and follower.frame.grey and lead.trial >= SETTLING_WINDOWS:
            return self._begun_again(fused, _embed(backend, follower, True))._replace(grey=True)
        # A target that was boxed while still shows what it looks like only once it moves.
        if (
            self.density < POOR_DENSITY
            and lead.score >= 0.9
            and (density := _density(follower)) >= 2 * self.density + 0.02
        ):
            return self._begun_again(events, _embed(backend, follower, False))._replace(density=density)
        # An event picture changes with every turn of the object, and of its path.
        due = sure and not lead.trial % REFRESH_WINDOWS and lead.score >= REFRESH_SCORE and not lead.at_edge()
        if not due or _density(follower) < POOR_DENSITY:
            return self
        grey = self.grey and follower.frame.grey is not None
        wanted = FIRST_SHARE * self.first + (1 - FIRST_SHARE) * _embed(backend, follower, grey)
        step = REFRESH_RATE * (wanted - self.kernel)
        if not grey:
            step[fused] = 0
        return self._replace(kernel=self.kernel + step)

    def _begun_again(self, half: slice, fresh: np.ndarray) -> "Template":
        kernel, first = self.kernel.copy(), self.first.copy()
        kernel[half] = first[half] = fresh[half]
        return self._replace(kernel=kernel, first=first)


def _embed(backend: Backend, follower: Follower, with_grey: bool) -> np.ndarray:
    return backend.embed(follower.template(backend.weights.config, with_grey))


def _density(follower: Follower) -> float:
    place = follower.place
    return max(support(follower.frame.sums, *place.xywh()) - 1, 0.0) / (place.w * place.h)
