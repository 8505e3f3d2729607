"""Every number that decides a target's life. A weights file carries its own set."""

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt


def _chance(default: float) -> float:
    return Field(default, ge=0, le=1)


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # The judge's belief that a box is on its target.
    tracking_belief: float = _chance(0.45)  # from here the box may be `tracking`
    trusted_belief: float = _chance(0.8)  # from here it is the place and the look to fall back to
    found_belief: float = _chance(0.72)  # from here a candidate is taken for the target
    found_anywhere_belief: float = _chance(0.85)  # or from here, if a break or a moving camera lets it be anywhere
    found_against_odds_belief: float = _chance(0.96)  # or from here, if it stopped in plain view somewhere else
    found_odds_ratio: PositiveFloat = 6.0  # and if its odds are this many times those of every other candidate
    found_by_place_belief: float = _chance(0.1)  # enough for a target that has never shown, as its spot begins to stir
    slight_doubt_belief: float = _chance(0.3)  # from here a doubted box gets one new rival a window
    hopeless_belief: float = _chance(0.05)  # below this a box is given up
    showing_chance: float = _chance(0.2)  # that the target makes events in this window; with less it is `coasting`
    surely_showing_chance: float = _chance(0.9)  # needed where its events have no more structure than noise

    rest_after_s: PositiveFloat = 0.15  # unseen for this long in a quiet spot, a target is at rest
    leave_after_s: PositiveFloat = 0.075  # unseen for this long after running into the sensor's edge, it is lost
    give_up_after_s: PositiveFloat = 0.3  # hopeless for this long, it is lost
    longest_coast_s: PositiveFloat = 4.0  # doubted among events for this long, it is lost
    rest_memory_s: PositiveFloat = 3.0  # for this long a box that left with a passer-by can be taken back
    doubt_memory_s: PositiveFloat = 1.5  # what the judge remembers fades this slowly
    size_memory_s: PositiveFloat = 0.5  # the size to search for follows a shrinking box this slowly
    cruise_memory_s: PositiveFloat = 0.3  # over which a target's velocity is averaged, to tell where it was going
    signature_memory_s: PositiveFloat = 2.5
    drift_sizes_per_s: PositiveFloat = 0.05  # the least by which an unseen target's sigma grows
    astray_sizes_per_s: PositiveFloat = 2.0  # and by this much more, times the doubt in its box

    longest_move_crops: PositiveFloat = 0.065  # in a step, of the target or its surroundings; more cuts the window
    most_steps: PositiveInt = 3  # to a window

    search_crops: PositiveInt = 4  # a window, shared by all unseen targets
    lost_spot_crops: PositiveInt = 2  # besides those, for the places where lost targets were
    shortest_trial_windows: PositiveInt = 2  # for which a candidate away from the target's spot is followed
    trial_after_break_windows: PositiveInt = 6  # then it may be anywhere, so every mover gets a turn first
    longest_trial_windows: PositiveInt = 12  # unless it is believed
    reach_sizes: PositiveFloat = 2.0  # what was moving this far from a target when it vanished is something else
    crowd_sizes: PositiveFloat = 2.0  # a mover so much larger than a target may be several things
    jerk_px_per_s: PositiveFloat = 600.0  # a picture that has moved faster than this was jerked
    jerk_memory_s: PositiveFloat = 0.4  # for this long the judge is told that a jerk has carried the box

    refresh_every_s: PositiveFloat = 0.2  # the template
    refresh_score: float = _chance(0.7)  # the network's own, from which a window may renew it
    refresh_share: float = _chance(0.5)  # of the way to the new look
    first_look_share: float = _chance(0.5)  # kept for ever, so that a box which drifts cannot redefine its target
    poor_density: PositiveFloat = 0.08  # support per pixel, below which a window shows too little for a template
