"""Batches to learn from. In a round every roll-out goes a few windows forward, steered by the network as it is now.

The network learns from one round while the workers crop the next, so that neither waits long for the other.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

import torch
from torch import Tensor

from evtrackd.danet.hints import Hints
from evtrackd.danet.network import DANet
from evtrackd.inference.graphs import outputs_of
from evtrackd.training.clips import Clip
from evtrackd.training.precision import mixed_precision
from evtrackd.training.recipes import Recipe
from evtrackd.training.samples import ONCE_A_ROUND, Samples, SharedSamples, as_input
from evtrackd.training.squad import Orders
from evtrackd.training.workers import NoWorkers, Workers

FEWEST_BATCHES, BATCHES_PER_WORKER = 6, 2  # in a round; with fewer, one step's samples would be like the last's
FIRST_CLIPS = 24
FIRST_STEP = Hints._fields.index("first_step")


class Supply(NamedTuple):
    make_clip: Callable[[int], Clip]
    clip_numbers: range
    seed: int
    workers: int = 0


def batches(network: DANet, recipe: Recipe, supply: Supply) -> Generator[Samples, None, None]:
    """Each has `ONCE_A_ROUND`'s samples for the first window, and the others as roll-outs x windows."""
    squads = max(supply.workers, 1)
    squad_size = -(-recipe.batch * max(FEWEST_BATCHES, BATCHES_PER_WORKER * squads) // squads)
    shared, first_clips = SharedSamples(network.config, squads * squad_size), FIRST_CLIPS // min(squads, 2)
    orders = [
        Orders(
            network.config,
            recipe,
            supply.make_clip,
            supply.clip_numbers[squad::squads],
            first_clips,
            supply.seed,
            shared,
            slice(squad * squad_size, (squad + 1) * squad_size),
        )
        for squad in range(squads)
    ]
    steering, shuffling = _Steering(network, shared.rows()), torch.Generator().manual_seed(supply.seed)
    learning, coming = (steering.empty_round(recipe.unroll) for _ in range(2))
    order = torch.zeros(0, recipe.batch, dtype=torch.long)
    with closing(Workers(orders) if supply.workers else NoWorkers(orders[0])) as workers:
        workers.begin_step()
        while True:
            for window, share in enumerate(order.tensor_split(recipe.unroll)):
                workers.finish_step()
                steering.answer(coming, window)
                workers.begin_step()
                for rows in share:
                    yield {name: samples[rows] for name, samples in learning.items()}
            learning, coming = coming, learning
            order = _shuffled(squads * squad_size, recipe, shuffling).to(steering.device)


def _shuffled(rollouts: int, recipe: Recipe, shuffling: torch.Generator) -> Tensor:
    """Batches x rows."""
    whole = rollouts - rollouts % recipe.batch
    passes = [torch.randperm(rollouts, generator=shuffling)[:whole] for _ in range(recipe.passes)]
    return torch.cat(passes).view(-1, recipe.batch)


class _Steering:
    """Answers the roll-outs' crops, and keeps those for learning."""

    def __init__(self, network: DANet, shared: Samples) -> None:
        self._network, self._answers, self._questions = network, shared.pop("answer"), shared
        self.device = next(network.parameters()).device
        self._memory = torch.zeros(len(self._answers), *network.config.memory_shape, device=self.device)
        self._kernel = torch.zeros(0)

    def empty_round(self, windows: int) -> Samples:
        def room_for(name: str, samples: Tensor) -> Tensor:
            shape = samples.shape if name in ONCE_A_ROUND else (len(samples), windows, *samples.shape[1:])
            return samples.new_zeros(shape, device=self.device)

        return {name: room_for(name, each) for name, each in (self._questions | {"memory": self._memory}).items()}

    @torch.no_grad()
    def answer(self, kept: Samples, window: int) -> None:
        for name, samples in self._questions.items():
            if name not in ONCE_A_ROUND:
                kept[name][:, window] = samples.to(self.device)
        search, hints, cues = (as_input(kept[name][:, window]) for name in ("search", "hints", "cues"))
        network, was_training = self._network, self._network.training
        network.eval()
        with mixed_precision(self.device):
            if window == 0:
                self._memory = kept["memory"].copy_(self._memory * (1 - hints[:, FIRST_STEP, None, None, None]))
                self._kernel = network.embed(as_input(kept["template"].copy_(self._questions["template"])))
            answers, _, self._memory = outputs_of(network(search, self._kernel, self._memory, hints, cues))
        network.train(was_training)
        self._answers.copy_(answers)
