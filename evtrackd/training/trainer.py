"""One optimisation step: roll a batch of targets a few windows forward, and learn from where they went."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, distributed

from evtrackd.danet.network import DANet
from evtrackd.errors import EvtrackdError
from evtrackd.inference.backend import SIGNATURE, Answer
from evtrackd.inference.graphs import outputs_of
from evtrackd.training.clips import Clip
from evtrackd.training.loss import ACTIVE, IN_CROP, signature_loss, silhouette_loss, tracking_loss
from evtrackd.training.optimizer import build_optimizers
from evtrackd.training.recipes import Recipe
from evtrackd.training.rollouts import Rollout, start_rollout

ROLLOUTS_PER_SLOT = 6  # more run than fit in a batch, so that one step's samples are unlike the last's


class Trainer:
    def __init__(self, network: DANet, recipe: Recipe, draw_clip: Callable[[], Clip], rng: Generator) -> None:
        self.network, self.recipe, self._draw_clip, self._rng = network, recipe, draw_clip, rng
        network.train(not recipe.keep_statistics)
        self.optimizers = build_optimizers(network, recipe)
        self._device = next(network.parameters()).device
        self._rollouts = [self._new_rollout() for _ in range(recipe.batch * ROLLOUTS_PER_SLOT)]
        # Emulated bfloat16 is many times slower than float32.
        on_gpu = self._device.type == "cuda"
        self._mixed = torch.cuda.is_bf16_supported(False) if on_gpu else _cpu_has_bfloat16()

    def step(self, progress: float) -> tuple[float, float]:
        """Returns the loss, and the mean IoU of the roll-outs that were not searches."""
        slots = self._rng.choice(len(self._rollouts), self.recipe.batch, replace=False)
        batch = [self._rollouts[slot] for slot in slots]
        loss = self._roll_out(batch)
        self.network.zero_grad()
        loss.backward()
        self._update(self.recipe.learning_rate_at(progress))
        for slot, rollout in zip(slots, batch, strict=True):
            if rollout.is_over(self._rng, self.recipe.unroll):
                rollout.leave_signature()
                self._rollouts[slot] = self._new_rollout()
        return loss.item(), float(np.mean([rollout.overlap for rollout in batch if not rollout.searching] or [0]))

    def _new_rollout(self) -> Rollout:
        for _ in range(1000):
            clip, recipe = self._draw_clip(), self.recipe
            if rollout := start_rollout(self.network.config, self._rng, clip, recipe.search_share, recipe.unroll):
                return rollout
        raise EvtrackdError("The training data has no stretch in which a labelled target makes events.")

    def _roll_out(self, batch: list[Rollout]) -> Tensor:
        losses = []
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._mixed):
            kernel = self.network.embed(self._tensor(np.stack([rollout.template for rollout in batch])))
            memory = self._tensor(np.stack([rollout.estimate.memory for rollout in batch]))
            for _ in range(self.recipe.unroll):
                loss, memory = self._one_step(batch, kernel, memory)
                losses.append(loss)
        return torch.stack(losses).mean()

    def _one_step(self, batch: list[Rollout], kernel: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The loss and the next memory."""
        config = self.network.config
        crops = [rollout.next_crop(config, self._rng) for rollout in batch]
        inputs = [crop.inputs() for crop in crops]
        search, hints, cues = (
            self._tensor(np.stack([getattr(each, name) for each in inputs])) for name in ("search", "hints", "cues")
        )
        truth = np.array([rollout.truth(crop) for rollout, crop in zip(batch, crops, strict=True)], np.float32)
        shapes = np.stack([each.silhouette(crop, 2 * config.cells) for each, crop in zip(batch, crops, strict=True)])
        loss, ious, *outputs = self._predict_and_score(
            search, kernel, memory, hints, cues, *map(self._tensor, (truth, shapes))
        )
        answers = [Answer.unpack(config, *row) for row in zip(*map(_array, outputs), strict=True)]
        for rollout, crop, answer, iou in zip(batch, crops, answers, ious.tolist(), strict=True):
            rollout.advance(crop, answer, iou)
        row, _, memory = outputs
        if config.signature_size:
            active = truth[:, ACTIVE]
            pairs = [each.compare(one.signature, on) for each, one, on in zip(batch, answers, active, strict=True)]
            references, same = (self._tensor(np.stack(part)) for part in zip(*pairs, strict=True))
            loss = loss + 0.5 * signature_loss(row[:, SIGNATURE], references, same)
        return loss, memory

    def _predict_and_score(
        self, search: Tensor, kernel: Tensor, memory: Tensor, hints: Tensor, cues: Tensor, truth: Tensor, shapes: Tensor
    ) -> tuple[Tensor, ...]:
        """The loss, each sample's IoU, and the network's outputs."""
        prediction = self.network(search, kernel, memory, hints, cues)
        loss, ious = tracking_loss(self.network, self.recipe, prediction, truth, hints)
        if prediction.silhouette is not None:
            loss = loss + silhouette_loss(prediction.silhouette, shapes, truth[:, IN_CROP])
        return loss, ious, *outputs_of(prediction)

    def _tensor(self, array: np.ndarray) -> Tensor:
        layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
        return torch.from_numpy(array).to(self._device).contiguous(memory_format=layout)

    def _update(self, learning_rate: float) -> None:
        gradients = [weight.grad for weight in self.network.parameters() if weight.grad is not None]
        # Not DistributedDataParallel: it expects one forward call to a backward pass, and a roll-out makes several.
        if distributed.is_initialized():
            flat = torch.cat([gradient.flatten() for gradient in gradients]) / distributed.get_world_size()
            distributed.all_reduce(flat)
            for gradient, mean in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(mean.view(gradient.shape))
        if not torch.nn.utils.clip_grad_norm_(self.network.parameters(), 2.0).isfinite():
            raise EvtrackdError("Training diverged; start again with a lower learning rate.")
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.step()


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()


def _cpu_has_bfloat16() -> bool:
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()
