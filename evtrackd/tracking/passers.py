"""Takes a box back from a passer-by.

Events cannot tell whether a resting target has left with what came by, as it does in a hand. The grey frame can, once
the spot is uncovered. So the box goes along, and its target is remembered for a while as it rested.
"""

from evtrackd.events.frames import EventFrame
from evtrackd.tracking.parameters import Parameters
from evtrackd.tracking.target import Search, Target

FADING = 0.15  # of `spot_in_grey`, by noise and exposure alone


def taken_back(parameters: Parameters, target: Target, frame: EventFrame) -> Target:
    if not (rested := target.as_it_rested):
        return target
    assert rested.search
    if frame.t_us - rested.frame.t_us > parameters.rest_memory_s * 1e6:
        return target._replace(as_it_rested=None)
    shown = rested.search.quiet_spot_in_grey
    if target.hypothesis.box.shared_area(rested.anchor.box) or rested.spot_in_grey(frame) < shown - FADING:
        return target
    search = Search(target.frame, quiet_spot_in_grey=shown)
    return rested._replace(frame=target.frame, glance=target.glance, believed_us=target.frame.t_us, search=search)
