"""One process's roll-outs, and the clips that they run on: a few dozen, the oldest giving way to a new one."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from evtrackd.danet.config import ModelConfig
from evtrackd.errors import EvtrackdError
from evtrackd.inference.backend import Answer
from evtrackd.threads import read_ahead
from evtrackd.tracking.estimate import SearchCrop
from evtrackd.training.clips import Clip
from evtrackd.training.recipes import Recipe
from evtrackd.training.rollouts import Rollout, start_rollout
from evtrackd.training.samples import SharedSamples

KEPT_CLIPS = 56


@dataclass(frozen=True)
class Orders:
    config: ModelConfig
    recipe: Recipe
    make_clip: Callable[[int], Clip]
    clip_numbers: range
    first_clips: int
    seed: int
    shared: SharedSamples
    rows: slice


class Squad:
    def __init__(self, orders: Orders) -> None:
        self._orders, self._samples = orders, orders.shared.rows(orders.rows)
        self._rng = np.random.default_rng([orders.seed, orders.clip_numbers.start])
        self._fresh = read_ahead(map(orders.make_clip, orders.clip_numbers))
        self._clips: deque[Clip] = deque(maxlen=KEPT_CLIPS)
        self._clips_made = self._windows = 0
        self._rollouts: dict[int, Rollout] = {}  # by row
        self._crops: dict[int, SearchCrop] = {}

    def step(self) -> None:
        """Take the network's answers to the last crops, and put the next crops in their place."""
        orders, answers = self._orders, self._samples["answer"].numpy().copy()
        while self._clips_made < orders.first_clips + self._windows * len(answers) // orders.recipe.samples_per_clip:
            self._clips.append(next(self._fresh))
            self._clips_made += 1
        for row, answer in enumerate(answers):
            if crop := self._crops.get(row):  # the memory stays with the network
                unread = np.zeros((orders.config.cells,) * 2), crop.estimate.memory
                self._rollouts[row].advance(crop, Answer.unpack(orders.config, answer, *unread))
            if self._windows % orders.recipe.unroll == 0:
                self._begin_round(row)
            self._crop(row)
        self._windows += 1

    def close(self) -> None:
        self._fresh.close()

    def _begin_round(self, row: int) -> None:
        if rollout := self._rollouts.get(row):
            if not rollout.is_over(self._rng, self._orders.recipe.unroll):
                return
            rollout.leave_signature()
        self._rollouts[row] = self._new_rollout()
        self._write(row, template=self._rollouts[row].template)

    def _new_rollout(self) -> Rollout:
        config, recipe = self._orders.config, self._orders.recipe
        for _ in range(1000):
            clip = self._clips[self._rng.integers(len(self._clips))]
            if rollout := start_rollout(config, self._rng, clip, recipe.search_share, recipe.unroll):
                return rollout
        raise EvtrackdError("The training data has no stretch in which a labelled target makes events.")

    def _crop(self, row: int) -> None:
        config, rollout = self._orders.config, self._rollouts[row]
        crop = self._crops[row] = rollout.next_crop(config, self._rng)
        inputs = crop.inputs()
        self._write(row, search=inputs.search, hints=inputs.hints, cues=inputs.cues)
        self._write(row, truth=np.array(rollout.truth(crop)))
        if config.signature_size:
            references, kinship = rollout.known_signatures(config.signature_size)
            silhouette = rollout.silhouette(crop, 2 * config.cells)
            self._write(row, references=references, kinship=kinship, silhouette=silhouette)

    def _write(self, row: int, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            self._samples[name][row] = torch.from_numpy(array)  # torch rounds to half precision faster than numpy
