"""Gives a trained network what goes with it: int8 ranges, and then a judge and thresholds.

Each round's runs are made with the last round's judge.
"""

import logging
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

from evtrackd.danet.weights import save_weights
from evtrackd.tracking.judge import Judge
from evtrackd.tracking.parameters import Parameters
from evtrackd.tracking.tracker import Tracker
from evtrackd.training.judge_runs import Chain, chains_of_scene
from evtrackd.training.judging import fit_judge, fit_thresholds
from evtrackd.training.ranges import ranges_of

log = logging.getLogger(__name__)

ROUNDS = (0, 0.12, 0.4, 1)  # shares of the scenes
FEWEST_SCENES = 12
HELD_OUT_EVERY = 6  # scenes
MOST_RANGE_SCENES = 24


def fit_weights(model: str | Path, out: Path, scenes: int, seed: int, device: str = "cpu", workers: int = 0) -> None:
    tracker = Tracker(model, device, threads=1)
    weights, ranges = tracker.backend.weights, ranges_of(tracker, min(scenes // 6, MOST_RANGE_SCENES), seed)
    with tempfile.TemporaryDirectory() as scratch:
        rounded = Path(scratch, out.name)
        save_weights(weights.load(), rounded, ranges=ranges)
        judge, parameters = _fit_in_rounds(rounded, tracker, scenes, seed, workers)
    history = weights.history | {"judge": {"scenes": scenes, "seed": seed}}
    save_weights(weights.load(), out, history, parameters.model_dump_json(), judge.tensors, ranges)


def _fit_in_rounds(model: Path, first: Tracker, scenes: int, seed: int, workers: int) -> tuple[Judge, Parameters]:
    judge, parameters, device = first.judge, Parameters(), first.backend.device
    fitting: list[Chain] = []
    held_out: list[Chain] = []
    with ProcessPoolExecutor(workers, get_context("spawn")) if workers else ThreadPoolExecutor(1) as pool:
        for begin, end in pairwise(round(share * scenes) for share in ROUNDS):
            runs = pool.map(partial(_chains, model, device, judge, parameters, seed), range(begin, end))
            for index, chains in enumerate(runs, begin):
                (held_out if index % HELD_OUT_EVERY == 1 else fitting).extend(chains)
            if fitting and held_out:
                judge = fit_judge(judge, fitting, held_out, seed)
                parameters = fit_thresholds(parameters, judge, fitting + held_out)
            log.info("Fitted the judge to %d of %d scenes", end, scenes)
    _tracker.cache_clear()
    return judge, parameters


@cache
def _tracker(model: Path, device: str) -> Tracker:
    return Tracker(model, device, threads=1)


def _chains(model: Path, device: str, judge: Judge, parameters: Parameters, seed: int, index: int) -> list[Chain]:
    tracker = _tracker(model, device).fresh()
    tracker.judge, tracker.parameters = judge, parameters
    return chains_of_scene(tracker, seed, index)
