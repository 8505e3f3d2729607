"""The numbers and small pictures that go into the network beside the search crop."""

from typing import NamedTuple


class Hints(NamedTuple):
    """Lengths are shares of the crop's side, and ratios are logarithms."""

    # How to move the memory from the last crop into this one.
    memory_x: float
    memory_y: float
    memory_zoom: float
    # The motion that the crop already allows for, times ten.
    predicted_x: float
    predicted_y: float
    # The box's shape, and the crop's size on the sensor.
    width: float
    height: float
    scale: float
    searching: float
    first_step: float
    # Only a network with cues takes the rest.
    widened: float  # since the start
    heightened: float
    exposure: float  # the picture's span over a window's
    stride: float  # the time since the last picture over this one's span
    averaged: float  # how full the running means are, 0 to 1
    grey_freshness: float  # from 1 down to a half, or 0 for no grey cues
    grey_contrast: float


def span(first: str, last: str) -> slice:
    return slice(Hints._fields.index(first), Hints._fields.index(last) + 1)


BASIC = span("memory_x", "first_step")
MEMORY_SHIFT, MEMORY_ZOOM = span("memory_x", "memory_y"), span("memory_zoom", "memory_zoom")
SHAPE, SHAPE_AND_SCALE = span("width", "height"), span("width", "scale")

# The cue planes, each half as wide as the crop. A match is a correlation map, and peaks where the target is.
EVENT_MEANS, EVENT_MATCHES = slice(0, 2), slice(2, 4)  # of the signed picture and of its magnitude
GREY_PICTURE, GREY_SHADES, GREY_RECENT_MATCH, GREY_FIRST_MATCH = range(4, 8)
CUE_PLANES = 8
