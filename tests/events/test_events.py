import numpy as np
import pytest
from helpers import CAMERA, make_events
from hypothesis import given
from hypothesis import strategies as st

from evtrackd.daemon.clock import CameraClock
from evtrackd.errors import EvtrackdError
from evtrackd.events.binning import Binner, split
from evtrackd.events.frames import WINDOW_US, Camera, period_of
from evtrackd.events.ring import Ring
from evtrackd.events.strays import END, MORE, PAUSE
from evtrackd.events.timeline import Timeline

TINY = Camera("tiny", 7, 5)


def admit(timeline, events, camera=CAMERA, outlook=END):
    list(timeline.admit(events, camera, outlook))


def held(ring):
    return [int(t) for piece in ring.views(ring.oldest, ring.written) for t in piece["timestamp"]]


@given(st.integers(1, 50), st.lists(st.integers(0, 80), max_size=12), st.integers(-5, 400))
def test_the_ring_holds_the_newest_events_in_order(capacity, sizes, asked):
    ring, times = Ring(capacity), []
    for size in sizes:
        fresh = [(len(times) + i) // 2 for i in range(size)]
        ring.extend(make_events(fresh))
        times += fresh
    assert held(ring) == times[-capacity:]
    assert ring.index_at(asked) == max(ring.oldest, np.searchsorted(times, asked))
    assert all(t < ring.whole_from_us for t in times[:-capacity])


@given(st.integers(0, 999), st.sampled_from([40, 100, 200, 250]), st.integers(1, 400))
def test_a_frame_is_the_polarity_sum_of_its_window_at_any_rate(seed, rate, packet):
    rng, period = np.random.default_rng(seed), period_of(rate)
    times = np.sort(rng.integers(0, 80, 900) * 2500)
    events = make_events(times, rng.integers(0, 7, 900), rng.integers(0, 5, 900), rng.integers(0, 2, 900))
    ring = Ring(700)
    timeline, binner, t_us = Timeline(ring, period), Binner(ring, TINY), period * 20 // 5
    for start in range(0, 900, packet):
        admit(timeline, events[start : start + packet], TINY, PAUSE)
        while timeline.epoch and t_us <= timeline.epoch.closed_us:
            inside, expected = events[(times >= t_us - WINDOW_US) & (times < t_us)], np.zeros((5, 7), int)
            np.add.at(expected, (inside["y"], inside["x"]), inside["polarity"] * 2 - 1)
            assert (binner.frame(t_us).sums == expected).all()
            t_us += period
    assert t_us > 150_000


@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 10**6), st.integers(-9, 9)), max_size=40))
def test_time_in_the_ring_only_grows_and_every_event_is_accounted_for(events):
    ring = Ring(64)
    timeline = Timeline(ring, WINDOW_US)
    admit(timeline, make_events([t for t, _ in events], [x for _, x in events]), TINY)
    assert held(ring) == sorted(held(ring))
    assert ring.written + timeline.invalid_events == len(events)


def test_a_window_that_the_ring_has_lost_part_of_is_not_given_out():
    ring = Ring(10)
    ring.extend(make_events(range(0, 60_000, 4000)))
    assert Binner(ring, CAMERA).frame(25_000) is None
    assert Binner(ring, CAMERA).frame(50_000).sums.sum() == 6


def test_a_late_event_is_counted_and_kept_but_not_binned():
    ring = Ring(10)
    timeline = Timeline(ring, WINDOW_US)
    admit(timeline, make_events([0, 30_000, 26_000, 24_000, 50_000]))
    assert (timeline.late_events, ring.written) == (1, 5)
    assert Binner(ring, CAMERA).frame(50_000).sums.sum() == 2


def test_a_reset_shifts_time_by_whole_periods_into_a_new_epoch():
    timeline = Timeline(Ring(10), WINDOW_US)
    admit(timeline, make_events([10**9, 10**9 + 30_000, 7, 8]))
    assert (timeline.epoch.number, timeline.epoch.began_us) == (1, 10**9 + 75_007)


def test_a_jump_of_hours_begins_an_epoch_but_one_stray_timestamp_does_not():
    timeline, hour = Timeline(Ring(10), WINDOW_US), 3_600_000_000
    admit(timeline, make_events([0, hour, 5, 6]))
    assert (timeline.epoch.number, timeline.invalid_events) == (0, 1)
    admit(timeline, make_events([hour, hour + 1]))
    assert (timeline.epoch.number, timeline.epoch.shift_us) == (1, 0)


STRAY_JUMPS_US = [300_000_000, 200_000, 20_000, -1_000_000, 10**12, -(10**12), 2**62]


@given(
    st.integers(0, 999),
    st.dictionaries(st.integers(0, 9), st.tuples(st.sampled_from(STRAY_JUMPS_US), st.integers(1, 8)), max_size=5),
    st.lists(st.integers(0, 1100), max_size=25),
    st.booleans(),
)
def test_strays_change_nothing_wherever_they_and_the_packets_boundaries_fall(seed, strays, cuts, resets):
    """Runs of strays go in before every hundredth event, the very first among them."""
    steps = np.random.default_rng(seed).integers(0, 200, 1000)
    steps[450], steps[750] = 400_000, -3_000_000 * resets  # a silence and a reset, which are real
    clean = 10**9 + steps.cumsum()
    spoilt = [t for at, good in enumerate(clean.tolist()) for t in [*stray_run(strays, at, good), good]]
    outcomes = []
    for packets in ([clean], np.split(np.array(spoilt), sorted(cuts))):
        timeline = Timeline(ring := Ring(2000), WINDOW_US)
        for packet in packets:
            admit(timeline, make_events(packet), outlook=MORE)
        admit(timeline, make_events([]))
        outcomes.append((held(ring), timeline.late_events, timeline.epoch))
    assert outcomes[0] == outcomes[1] and len(outcomes[0][0]) == 1000 and outcomes[0][2].number == resets
    assert timeline.invalid_events == len(spoilt) - 1000


def stray_run(strays, at, t_us):
    jump_us, count = strays.get(at / 100, (0, 0))
    return [t_us + jump_us] * count


def test_a_window_is_cut_into_parts_that_add_up():
    ring = Ring(10)
    ring.extend(make_events([0, 8332, 8333, 20_000, 24_999, 25_000], polarity=[1, 1, 0, 1, 1, 1]))
    parts = split(Binner(ring, CAMERA).frame(25_000), 3)
    assert [(part.t_us, part.sums.sum()) for part in parts] == [(8333, 2), (16_667, -1), (25_000, 2)]


@pytest.mark.parametrize("drift", [-1e-4, 1e-4])
def test_the_clock_follows_drift_and_ignores_delays(drift):
    clock, rng = CameraClock(), np.random.default_rng(0)
    for t_us in range(0, 600_000_000, 20_000):
        clock.observe(t_us, round(5e6 + t_us * (1 + drift) + rng.exponential(3000)))
    assert clock.offset_us == pytest.approx(5e6 + 6e8 * drift, abs=400)


@pytest.mark.parametrize("rate", [0, 20, 60, 1000, float("nan")])
def test_a_rate_that_cannot_be_served_is_refused(rate):
    with pytest.raises(EvtrackdError, match="40 to 500"):
        period_of(rate)
