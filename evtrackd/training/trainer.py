"""One optimisation step: roll a batch of targets a few windows forward, and learn from where they went."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, distributed

from evtrackd.danet.network import DANet, Prediction
from evtrackd.errors import EvtrackdError
from evtrackd.tracking.follower import Look
from evtrackd.training.clips import Clip
from evtrackd.training.loss import signature_loss, silhouette_loss, tracking_loss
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
        self._mixed = torch.cuda.is_bf16_supported(False) if on_gpu else torch.cpu._is_avx512_bf16_supported()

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
        config = self.network.config
        precision = torch.autocast(self._device.type, torch.bfloat16, enabled=self._mixed)
        losses = []
        with precision:
            kernel = self.network.embed(self._tensor(np.stack([rollout.template for rollout in batch])))
            memory = self._tensor(np.stack([rollout.memory for rollout in batch]))
            for _ in range(self.recipe.unroll):
                looks = [rollout.look(config, self._rng) for rollout in batch]
                crops = np.stack([look.crop.pixels(config, config.search_px) for look in looks])
                hints = np.stack([look.hints for look in looks])
                truth = np.array([rollout.truth(look) for rollout, look in zip(batch, looks, strict=True)], np.float32)
                prediction = self.network(self._tensor(crops), kernel, memory, self._tensor(hints))
                memory = prediction.memory
                loss, ious = tracking_loss(self.network, self.recipe, prediction, *map(self._tensor, (truth, hints)))
                for rollout, look, box, iou in zip(batch, looks, prediction.box.tolist(), ious.tolist(), strict=True):
                    rollout.advance(look, box, iou)
                losses.append(loss + self._identity_loss(batch, looks, prediction, truth))
        for rollout, kept in zip(batch, memory.detach().float().cpu().numpy(), strict=True):
            rollout.memory = kept
        return torch.stack(losses).mean()

    def _identity_loss(
        self, batch: list[Rollout], looks: list[Look], prediction: Prediction, truth: np.ndarray
    ) -> Tensor | float:
        if prediction.silhouette is None:
            return 0.0
        size, signatures = 2 * self.network.config.cells, prediction.signature.detach().cpu().numpy()
        shapes = np.stack([rollout.silhouette(look, size) for rollout, look in zip(batch, looks, strict=True)])
        pairs = [
            each.compare(signature, active)
            for each, signature, active in zip(batch, signatures, truth[:, 5], strict=True)
        ]
        references, same = (self._tensor(np.stack(part)) for part in zip(*pairs, strict=True))
        outline = silhouette_loss(prediction.silhouette, self._tensor(shapes), self._tensor(truth[:, 4]))
        return outline + 0.7 * signature_loss(prediction.signature, references, same)

    def _tensor(self, array: np.ndarray) -> Tensor:
        layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
        return torch.from_numpy(array).to(self._device).contiguous(memory_format=layout)

    def _update(self, learning_rate: float) -> None:
        gradients = [weight.grad for weight in self.network.parameters() if weight.grad is not None]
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
