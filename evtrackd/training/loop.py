"""A training run: seeded, resumable, on a time budget, in one process or under torchrun."""

import copy
import functools
import logging
import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed
from torch.optim.swa_utils import get_ema_multi_avg_fn

from evtrackd.danet.config import ModelConfig
from evtrackd.danet.network import DANet
from evtrackd.danet.weights import open_weights, parse_config, save_weights
from evtrackd.errors import EvtrackdError
from evtrackd.training.clips import Clip
from evtrackd.training.experience import Supply, batches
from evtrackd.training.first_weights import first_network
from evtrackd.training.recipes import Recipe
from evtrackd.training.trainer import Trainer

log = logging.getLogger(__name__)

CHECKPOINT_EVERY_S = 120
AVERAGE_SHARE = 0.004  # of each step in the running mean of the weights, which is what is kept


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    config: ModelConfig
    out: Path
    device: str = "cpu"
    seed: int = 0
    init: str | None = None  # weights to start from
    minutes: float | None = None  # the schedule is fitted into this time, in place of `recipe.steps`
    slice_minutes: float | None = None  # leave after this long; the same command goes on from there
    workers: int = 0

    @property
    def checkpoint(self) -> Path:
        return self.out.with_name(self.out.name + ".checkpoint")


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0

    def share_of(self, run: Run) -> float:
        return self.seconds / 60 / run.minutes if run.minutes else self.step / run.recipe.steps


def train(run: Run, make_clip: Callable[[ModelConfig, int], Clip]) -> Progress:
    """Train until the run is complete or its slice is over. `run.out` always holds usable weights."""
    slice_ends = time.monotonic() + 60 * (run.slice_minutes or np.inf)
    if run.out.exists() and not run.checkpoint.exists():
        raise EvtrackdError(f"{run.out} exists and has no checkpoint to resume from; choose another --out.")
    run.out.parent.mkdir(parents=True, exist_ok=True)
    rank, ranks, device = _join_ranks(run.device)
    torch.manual_seed(run.seed)
    torch.backends.cudnn.benchmark = True  # every step has the same shapes
    network = first_network(run.config, run.init, run.recipe.imagenet and not run.checkpoint.exists())
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    average = copy.deepcopy(network)
    saved = torch.load(run.checkpoint, device, weights_only=True) if run.checkpoint.exists() else None
    if saved and parse_config(saved["config"]) != run.config:
        raise EvtrackdError(f"{run.checkpoint} belongs to another network; choose another --out.")
    progress = Progress(saved["progress"]["step"], saved["progress"]["seconds"]) if saved else Progress()
    if progress.share_of(run) >= 1:
        log.info("%s is already trained", run.out)
        return progress

    trainer = Trainer(network, run.recipe)
    parts: list[torch.nn.Module | torch.optim.Optimizer] = [network, average, *trainer.optimizers]
    for part, state in zip(parts, saved["parts"], strict=True) if saved else ():
        part.load_state_dict(state)
    clip_numbers = range(progress.step * 2**32 + rank, 2**62, ranks)  # so a resumed run gets fresh ones
    supply = Supply(functools.partial(make_clip, run.config), clip_numbers, run.seed, run.workers)
    averages, weights = _floats(average), _floats(network)
    recent, last_tick, last_save = [], None, time.monotonic()
    with closing(batches(network, run.recipe, supply)) as stream:
        for batch in stream:
            recent.append(trainer.step(batch, progress.share_of(run)))
            progress.step += 1
            get_ema_multi_avg_fn(1 - max(AVERAGE_SHARE, 8 / (progress.step + 7)))(averages, weights, progress.step)
            now = time.monotonic()
            elapsed, slice_over = _as_rank_zero_sees([now - (last_tick or now), now > slice_ends], device)
            progress.seconds, last_tick = progress.seconds + elapsed, now
            leaving = bool(slice_over) or progress.share_of(run) >= 1
            if rank == 0 and (leaving or now - last_save > CHECKPOINT_EVERY_S):
                share = 100 * progress.share_of(run)
                log.info("%3.0f%%  step %d  loss %.3f  IoU %.3f", share, progress.step, *np.mean(recent, 0))
                _save(run, progress, average, [part.state_dict() for part in parts], ranks)
                last_save, recent = now, []
            if leaving:
                break
    if distributed.is_initialized():
        distributed.destroy_process_group()
    return progress


def _join_ranks(device: str) -> tuple[int, int, torch.device]:
    if "RANK" not in os.environ:
        return 0, 1, torch.device(device)
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device == "cuda" else "gloo")
    return distributed.get_rank(), distributed.get_world_size(), torch.device(device)


def _as_rank_zero_sees(values: list[float], device: torch.device) -> list[float]:
    """Ranks must agree on the time, or they would differ in learning rate and in when to stop."""
    if not distributed.is_initialized():
        return values
    shared = torch.tensor(values, device=device)
    distributed.broadcast(shared, 0)
    return shared.tolist()


def _floats(network: DANet) -> list[Tensor]:
    return [each for each in (*network.parameters(), *network.buffers()) if each.is_floating_point()]


def _save(run: Run, progress: Progress, average: DANet, parts: list[object], ranks: int) -> None:
    history = run.recipe.model_dump() | {"steps": progress.step, "seed": run.seed, "processes": ranks}
    partial = run.checkpoint.with_suffix(".partial")
    torch.save({"config": run.config.model_dump_json(), "progress": asdict(progress), "parts": parts}, partial)
    partial.replace(run.checkpoint)
    # Until the run ends and gets a judge of its own, it has that of the weights it began with.
    init = open_weights(run.init) if run.init else None
    inherited = (init.parameters, init.judge) if init else ()
    save_weights(average, run.out, history | {"began_with": init and init.history}, *inherited)
