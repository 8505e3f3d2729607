"""What speaks for and against a box being on its target, in one window. Each number is scaled to about ±1."""

import math
from typing import NamedTuple

import numpy as np

from evtrackd.caches import compiled
from evtrackd.danet import hints
from evtrackd.inference.backend import Answer
from evtrackd.tracking.box import CentreBox, clamp
from evtrackd.tracking.estimate import Estimate, SearchCrop


class Scores(NamedTuple):
    """The network's own view."""

    held: float
    seen: float
    least_held: float  # over the window's steps
    expected_error: float
    peak: float  # of the heat map
    rival: float  # its highest cell elsewhere: another candidate in view
    likeness: float  # of the signature to the target's, as far as both are known
    known: float


class Matches(NamedTuple):
    """Plain correlations, which owe nothing to training."""

    box_fit: float  # with the last window
    surround_fit: float
    against_background: float  # how differently the two moved
    signed: float  # with the running means
    magnitude: float
    has_grey: float
    grey_contrast: float
    grey_recent: float
    grey_first: float
    grey_better_nearby: float


class Motion(NamedTuple):
    surprise: float  # how far the box is from where it was expected
    resized: float  # in this window
    grown: float  # against the size that is known to be whole
    reshaped: float
    size: float
    speed: float
    clearance: float  # from the sensor's edge
    steps: float


class Texture(NamedTuple):
    """Flicker and noise fire pixels without structure, or the same pixels again and again."""

    density: float
    structure: float
    one_sided: float
    repeated: float
    reversed: float
    surround_density: float
    surround_one_sided: float


class Situation(NamedTuple):
    """What is known of the target, and of what else is in view."""

    overlap: float = 0.0  # with another target's box
    other_surer: float = 0.0
    poor_template: float = 0.0
    unseen_for: float = 0.0
    # The rest is for a candidate.
    candidate: float = 0.0
    fresh: float = 0.0
    distance: float = 0.0  # from where the target was last
    distance_for_time: float = 0.0
    off_course: float = 0.0  # from where it would be now, had it gone on
    was_moving: float = 0.0
    same_way: float = 0.0  # as it was moving then
    faster: float = 0.0
    rival_belief: float = 0.0  # in the best other candidate, a window ago
    was_resting: float = 0.0
    left_by_edge: float = 0.0
    time_broke: float = 0.0
    picture_shifted: float = 0.0  # this is where a jerk has just carried the target; for any box
    camera_moves: float = 0.0
    movers: float = 0.0  # in view
    is_mover: float = 0.0
    mover_was_there: float = 0.0  # when the target vanished
    mover_came_from_edge: float = 0.0
    mover_came_from_afar: float = 0.0
    mover_age: float = 0.0
    mover_size: float = 0.0
    # Judges before weights format 3 know nothing from here on. The first three are for any box.
    braked: float = 0.0  # its last speed against its cruise: it stopped, and was not hidden
    cut_away: float = 0.0  # its last box against its whole size: it was being hidden
    off_cruise: float = 0.0  # this box's velocity
    behind_cruise: float = 0.0  # how far this box is from where the cruise would have taken it
    spot_stirs: float = 0.0
    spot_in_grey: float = 0.0  # the grey frame still shows it there, and this box is elsewhere
    mover_came_ahead: float = 0.0  # of the spot, in the direction of the cruise
    mover_came_late: float = 0.0  # after the target vanished
    mover_is_native: float = 0.0
    mover_has_met: float = 0.0
    # Nor those before format 4 from here.
    flare: float = 0.0  # of the whole picture's events, as when the camera is jerked; for any box
    mover_replaced_it: float = 0.0  # it showed from nowhere just as the target vanished

    def after_a_break(self) -> "Situation":
        """Any time may have passed, so all that a place still tells is whether it is the very same."""
        unknown = "distance_for_time off_course same_way faster left_by_edge mover_came_from_afar"
        unknown += " braked off_cruise behind_cruise mover_came_ahead mover_came_late mover_has_met mover_replaced_it"
        return self._replace(distance=min(self.distance, 1.0), **dict.fromkeys(unknown.split(), 0.0))


FEATURES = [name for group in (Scores, Matches, Motion, Texture, Situation) for name in group._fields]


def feature_index(name: str) -> int:
    return FEATURES.index(name)


def scores(answers: list[Answer], likeness: float, known: float) -> Scores:
    answer = answers[-1]
    heat = np.exp(answer.heat - answer.heat.max())
    total, (row, column) = float(heat.sum()), divmod(int(heat.argmax()), len(heat))
    top = heat[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
    peak = float(top.sum()) / total
    top[:] = 0
    return Scores(
        held=_logit(answer.held),
        seen=_logit(answer.seen),
        least_held=_logit(min(each.held for each in answers)),
        expected_error=sum(answer.errors) / 2 + 4,
        peak=_logit(peak),
        rival=math.log(float(heat.max()) + 1e-4) / 4 + 1,
        likeness=2 * (likeness - 0.5) * known,
        known=known,
    )


def matches(crop: SearchCrop, answer: Answer) -> Matches:
    box_down, box_right, box_fit, down, right, surround_fit = answer.motions
    fits = 2 * box_fit, 2 * surround_fit, min(2 * math.hypot(box_down - down, box_right - right), 2)
    if not crop.config.cues:
        return Matches(*fits, *[0.0] * 7)
    size = crop.cues.shape[1]
    column, row = (round(clamp((0.5 + share) * size, 1, size - 2)) for share in answer.box[:2])
    found = crop.cues[:, row - 1 : row + 2, column - 1 : column + 2].max((1, 2)) / 2
    signed, magnitude = found[hints.EVENT_MATCHES].tolist()
    recent, first = found[[hints.GREY_RECENT_MATCH, hints.GREY_FIRST_MATCH]].tolist()
    return Matches(
        *fits,
        signed=signed,
        magnitude=magnitude,
        has_grey=float(crop.patch is not None),
        grey_contrast=crop.grey_contrast,
        grey_recent=recent,
        grey_first=first,
        grey_better_nearby=float(crop.cues[hints.GREY_RECENT_MATCH].max()) / 2 - recent,
    )


def motion(before: Estimate, after: Estimate, expected: CentreBox, whole: CentreBox, steps: int) -> Motion:
    box, last = after.box, before.box
    return Motion(
        surprise=squashed(8 * box.distance(expected) / last.size) if before.anchored else 0.0,
        resized=squashed(10 * (abs(math.log(box.w / last.w)) + abs(math.log(box.h / last.h)))),
        grown=clamp(3 * math.log(box.size / whole.size), -3, 3),
        reshaped=min(3 * abs(math.log(box.w / box.h * whole.h / whole.w)), 3),
        size=math.log(box.size / 35),
        speed=squashed(math.hypot(*after.velocity) / box.size / 2),
        clearance=math.exp(-max(box.clearance(after.frame.sums.shape), 0) / 4),
        steps=(steps - 1) / 2,
    )


def texture(sums: np.ndarray, before: np.ndarray, box: CentreBox) -> Texture:
    area, on, off, pairs, fired_before, same, opposite = _count(sums, before, *box.xywh(margin=2))
    wide_area, wide_on, wide_off, *_ = _count(sums, before, *box.xywh(margin=2 + box.size / 2))
    fired, around = on + off, wide_on + wide_off - on - off
    chance = 2 * (on * on + off * off) / area
    return Texture(
        density=math.log(fired / area + 0.002) / 2 + 1.3,
        structure=math.asinh((pairs - chance) / math.sqrt(chance + 1)) / 2,
        one_sided=2 * abs(on - off) / (fired + 4),
        repeated=2 * ((same + opposite) / (fired + 4) - fired_before / area),
        reversed=2 * (opposite - same) / (fired + 4),
        surround_density=math.log(around / (wide_area - area + 1) + 0.002) / 2 + 1.3,
        surround_one_sided=2 * abs(wide_on - on - wide_off + off) / (around + 8),
    )


def squashed(value: float) -> float:
    return min(math.log1p(value), 3.0)


def _logit(chance: float) -> float:
    return math.log((chance + 5e-4) / (1 - chance + 5e-4)) / 4


@compiled()
def _count(sums: np.ndarray, before: np.ndarray, x: float, y: float, w: float, h: float) -> tuple[int, ...]:
    """Pixels in the box: all, ON, OFF, like a neighbour, fired before, fired alike before, and the other way."""
    height, width = sums.shape
    left, right = max(int(x), 0), min(int(x + w) + 1, width - 1)
    top, bottom = max(int(y), 0), min(int(y + h) + 1, height - 1)
    on = off = pairs = fired_before = same = opposite = 0
    for row in range(top, bottom):
        here, beside, below = sums[row, left:right], sums[row, left + 1 : right + 1], sums[row + 1, left:right]
        earlier = before[row, left:right]
        for i in range(len(here)):
            is_on, is_off, was_on, was_off = here[i] > 0, here[i] < 0, earlier[i] > 0, earlier[i] < 0
            on += is_on
            off += is_off
            pairs += (is_on & (beside[i] > 0)) + (is_on & (below[i] > 0))
            pairs += (is_off & (beside[i] < 0)) + (is_off & (below[i] < 0))
            fired_before += was_on | was_off
            same += (is_on & was_on) | (is_off & was_off)
            opposite += (is_on & was_off) | (is_off & was_on)
    return max(max(right - left, 0) * max(bottom - top, 0), 1), on, off, pairs, fired_before, same, opposite
