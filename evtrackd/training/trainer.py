"""One optimisation step: go through a batch of roll-outs' windows again, and learn where their targets were."""

import torch
from torch import Tensor, distributed

from evtrackd.danet.network import DANet
from evtrackd.errors import EvtrackdError
from evtrackd.inference.cuda_graphs import captured
from evtrackd.training.loss import signature_loss, silhouette_loss, tracking_loss
from evtrackd.training.optimizer import build_optimizers
from evtrackd.training.precision import mixed_precision
from evtrackd.training.recipes import Recipe
from evtrackd.training.rollouts import IN_CROP
from evtrackd.training.samples import ONCE_A_ROUND, Samples, as_input


class Trainer:
    def __init__(self, network: DANet, recipe: Recipe) -> None:
        self.network, self.recipe = network, recipe
        network.train(not recipe.keep_statistics)
        self.optimizers = build_optimizers(network, recipe)
        self._device = next(network.parameters()).device
        self._graph: torch.cuda.CUDAGraph | None = None

    def step(self, batch: Samples, progress: float) -> tuple[float, float]:
        """Returns the loss, and the mean IoU where the target was in the crop."""
        scores = self._replay(batch) if self._device.type == "cuda" else self._find_gradients(batch)
        self._update(self.recipe.learning_rate_at(progress))
        loss, overlap = scores.tolist()
        return loss, overlap

    def _replay(self, batch: Samples) -> Tensor:
        """Launched one by one, a step's thousands of small kernels would leave the GPU mostly idle."""
        if self._graph is None:
            self._batch = {name: samples.clone() for name, samples in batch.items()}
            self._graph, self._scores = captured(lambda: self._find_gradients(self._batch))
        else:
            for name, samples in batch.items():
                self._batch[name].copy_(samples)
            self._graph.replay()
        return self._scores

    def _find_gradients(self, batch: Samples) -> Tensor:
        losses, overlaps = [], []
        with mixed_precision(self._device):
            kernel, memory = self.network.embed(as_input(batch["template"])), as_input(batch["memory"])
            for window in range(self.recipe.unroll):
                samples = {name: as_input(batch[name][:, window]) for name in batch if name not in ONCE_A_ROUND}
                loss, overlap, memory = self._one_window(samples, kernel, memory)
                losses.append(loss)
                overlaps.append(overlap)
        loss = torch.stack(losses).mean()
        self.network.zero_grad()
        loss.backward()
        return torch.stack([loss.detach(), torch.cat(overlaps).sum() / batch["truth"][..., IN_CROP].sum().clamp(min=1)])

    def _one_window(self, samples: Samples, kernel: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, each sample's IoU, and the next memory."""
        hints, truth = samples["hints"], samples["truth"]
        prediction = self.network(samples["search"], kernel, memory, hints, samples["cues"])
        loss, overlap = tracking_loss(self.network, self.recipe, prediction, truth, hints)
        if prediction.silhouette is not None:
            loss = loss + silhouette_loss(prediction.silhouette, samples["silhouette"], truth[:, IN_CROP])
            known = samples["references"], samples["kinship"]
            loss = loss + 0.5 * signature_loss(prediction.signature, *known, truth, overlap)
        return loss, overlap, prediction.memory

    def _update(self, learning_rate: float) -> None:
        gradients = [weight.grad for weight in self.network.parameters() if weight.grad is not None]
        # Not DistributedDataParallel: it expects one forward call to a backward pass, and a roll-out makes several.
        if distributed.is_initialized():
            flat = torch.cat([gradient.flatten() for gradient in gradients]) / distributed.get_world_size()
            distributed.all_reduce(flat)
            for gradient, mean in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(mean.view(gradient.shape))
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.step()
        if not norm.isfinite():  # last, since it waits for the GPU
            raise EvtrackdError("Training diverged; start again with a lower learning rate.")
