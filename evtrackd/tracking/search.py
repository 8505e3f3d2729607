"""The search for a lost target: sweep the frame's busy tiles, and follow what looks right for a few windows."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from evtrackd.danet.config import ModelConfig
from evtrackd.events.frames import EventFrame
from evtrackd.events.support import support
from evtrackd.tracking.follower import Follower, Place, search_side
from evtrackd.tracking.lead import Lead

TILE_SPACING = 0.6  # of a crop's side; the network finds a target up to about a third of that from the centre
BUSY_SUPPORT = 6
TRIAL_WINDOWS = 4  # the fewest that a candidate is followed for before it is believed
LONGEST_TRIAL = 12
TRIAL_FLOOR = 0.15
HOPEFUL_LIKENESS = 0.42  # from here a trial goes on
SCORE_SHARE = 0.4  # of the evidence for a candidate; the rest is its signature's likeness
LARGEST_GROWTH = 2.2  # either way, of a candidate's size over the target's
ROLL_CALL_US = 1_000_000  # after a target leaves, what is in mid-frame for this long must be something else
MOST_OTHERS = 8
ENTRY_WINDOWS = 16
SOONEST_RETURN_US = 400_000
NEARBY = 2.0  # box sizes


class Wanted(NamedTuple):
    """What is known of the lost target."""

    last: Lead
    size: Place
    signature: np.ndarray
    left: bool  # by the sensor's edge
    missing_us: int

    def promise_of(self, lead: Lead) -> float:
        # An older candidate goes before a fresh sighting of the same thing, or no trial would ever end.
        return lead.score + 2 * lead.likeness(self.signature) + 0.1 * min(lead.trial, 3)

    def is_expected_at(self, lead: Lead) -> bool:
        """What left by an edge comes back by one; what vanished is likely nearby."""
        if self.left:
            return self.missing_us >= SOONEST_RETURN_US and _may_have_entered(lead)
        return lead.overlaps(self.last, reach=NEARBY)

    def is_met_by(self, lead: Lead, evidence_needed: float) -> bool:
        place = lead.follower.place
        growth = math.sqrt(place.w * place.h / (self.size.w * self.size.h))
        evidence = SCORE_SHARE * lead.score + (1 - SCORE_SHARE) * lead.likeness(self.signature)
        return evidence >= evidence_needed and 1 / LARGEST_GROWTH < growth < LARGEST_GROWTH

    def lead_at(self, place: Place, before: EventFrame) -> Lead:
        """A first look for it around `place`."""
        follower = Follower(place, before, anchored=False)
        return Lead(follower, np.zeros_like(self.last.memory), np.zeros_like(self.signature))


class Search(NamedTuple):
    candidates: tuple[Lead, ...] = ()
    others: tuple[np.ndarray, ...] = ()  # signatures of things that are known not to be the target
    cursor: int = 0  # of the sweep

    def leads(
        self, config: ModelConfig, wanted: Wanted, before: EventFrame, frame: EventFrame, crops: int
    ) -> tuple[list[Lead], "Search"]:
        """At most `crops` leads to try in `frame`, and the search with its sweep moved on."""
        leads, cursor = list(self.candidates[: crops // 2]), self.cursor
        # It may only have been hidden or still, and then its last place has the best memory of it.
        if crops and not wanted.left and not any(map(wanted.last.overlaps, leads)) and wanted.last.stirs(frame):
            leads.append(wanted.last.waited(before)._replace(signature=np.zeros_like(wanted.signature), trial=0))
        for cursor, place in islice(_busy_tiles(config, frame.sums, wanted.size, self.cursor), crops - len(leads)):  # noqa: B007
            leads.append(wanted.lead_at(place, before))
        return leads, self._replace(cursor=cursor)

    def judged(self, config: ModelConfig, wanted: Wanted, leads: list[Lead]) -> "Lead | Search":
        """The target, if it is among the leads; otherwise the search with those that deserve another window."""
        limits, others = config.thresholds, self.others
        kept: list[Lead] = []
        for lead in sorted(leads, key=wanted.promise_of, reverse=True):
            if lead.score < TRIAL_FLOOR or any(map(lead.overlaps, kept)):
                continue
            likeness, rival = lead.likeness(wanted.signature), max(map(lead.likeness, others), default=-1.0)
            if lead.trial >= TRIAL_WINDOWS:
                if wanted.left and wanted.missing_us < ROLL_CALL_US and not _may_have_entered(lead):
                    others = (*others, lead.signature)[-MOST_OTHERS:] if rival < 0.95 else others
                    continue
                needed = limits.found if wanted.is_expected_at(lead) else limits.surely_found
                if likeness >= rival and wanted.is_met_by(lead, needed):
                    return lead
            hopeful = likeness >= max(HOPEFUL_LIKENESS, rival - 0.05)
            if lead.trial < (LONGEST_TRIAL if hopeful else TRIAL_WINDOWS):
                kept.append(lead)
        return self._replace(candidates=tuple(kept), others=others)


def _may_have_entered(lead: Lead) -> bool:
    """Whether, at its speed, it was beyond the sensor's edge a moment ago."""
    place, (vx, vy) = lead.follower.place, lead.follower.velocity
    height, width = lead.follower.frame.sums.shape
    x, y = place.cx - ENTRY_WINDOWS * vx, place.cy - ENTRY_WINDOWS * vy
    return not (place.w / 2 < x < width - place.w / 2 and place.h / 2 < y < height - place.h / 2)


def _busy_tiles(config: ModelConfig, sums: np.ndarray, size: Place, cursor: int) -> Iterator[tuple[int, Place]]:
    """One sweep from `cursor` on. Each tile comes with the cursor that would resume after it."""
    height, width = sums.shape
    spacing = TILE_SPACING * search_side(config, size)
    columns, rows = math.ceil(width / spacing), math.ceil(height / spacing)
    w, h = width / columns, height / rows
    for position in range(cursor, cursor + rows * columns):
        row, column = divmod(position % (rows * columns), columns)
        if support(sums, column * w, row * h, w, h) >= BUSY_SUPPORT:
            yield position + 1, Place((column + 0.5) * w, (row + 0.5) * h, size.w, size.h)
