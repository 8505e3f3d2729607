"""The CUDA path: the network in half precision, replayed as a CUDA graph from pinned buffers.

All but the graph and the pinning also runs on a CPU.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from evtrackd.danet.backbone import Residual
from evtrackd.danet.weights import Weights
from evtrackd.inference.backend import Answer, Question
from evtrackd.inference.cuda_graphs import captured
from evtrackd.inference.graphs import Embed, Step

CUDA_BATCHES = (1, 2, 4, 8, 16)


class TorchBackend:
    name = "torch"

    def __init__(
        self,
        weights: Weights,
        device: str,
        threads: int,
        dtype: torch.dtype | None = None,
        batches: Sequence[int] | None = None,
    ) -> None:
        self.weights, self.device, self._threads = weights, device, threads
        dtype = dtype or (torch.float16 if device == "cuda" else torch.float32)
        network = weights.load()
        network.apply(_fold_batch_norms)
        network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        embed, step = Embed(network), _RowStep(Step(network), dtype)
        self._template = embed.example()["template"].to(device, dtype)
        with self._own_threads():
            self._embed = _Bound(embed, self._template)
            sizes = batches or (CUDA_BATCHES if device == "cuda" else (1,))
            self._batches = [_Batch(step, size, device) for size in sizes]
        self.lanes, self.callers = self._batches[-1].size, 1

    def embed(self, template: np.ndarray) -> np.ndarray:
        with self._own_threads():
            self._template.copy_(torch.from_numpy(template))
            return self._embed(1)[0]

    def answer(self, questions: Sequence[Question]) -> list[Answer]:
        answers = []
        with self._own_threads():
            for start in range(0, len(questions), self.lanes):
                some = questions[start : start + self.lanes]
                answers += next(batch for batch in self._batches if batch.size >= len(some)).answer(some)
        return answers

    @contextlib.contextmanager
    def _own_threads(self) -> Iterator[None]:
        """torch has one setting for the whole process, and that belongs to the program."""
        theirs = torch.get_num_threads()
        if theirs != self._threads:
            torch.set_num_threads(self._threads)
        try:
            yield
        finally:
            if theirs != self._threads:
                torch.set_num_threads(theirs)


def _fold_batch_norms(module: nn.Module) -> None:
    if not isinstance(module, nn.Sequential | Residual):  # only these are known to run their layers in order
        return
    for (name, layer), (next_name, norm) in itertools.pairwise(list(module.named_children())):
        if type(layer) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
            module.add_module(name, fuse_conv_bn_eval(layer, norm))
            module.add_module(next_name, nn.Identity())


class _RowStep(nn.Module):
    """From one row of numbers per question to one row per answer, so that each way is one transfer."""

    def __init__(self, step: Step, dtype: torch.dtype) -> None:
        super().__init__()
        self.step, self.dtype, self.config = step, dtype, step.network.config
        self.shapes = [example.shape[1:] for example in step.example().values()]
        self.widths = [math.prod(shape) for shape in self.shapes]

    def forward(self, rows: Tensor) -> Tensor:
        parts = rows.to(self.dtype).split(self.widths, 1)
        outputs = self.step(*(part.unflatten(1, shape) for part, shape in zip(parts, self.shapes, strict=True)))
        return torch.cat([output.flatten(1).float() for output in outputs], 1)


class _Batch:
    """Fixed buffers and a graph for up to `size` questions."""

    def __init__(self, step: _RowStep, size: int, device: str) -> None:
        self.size, self._config = size, step.config
        self._host_rows = torch.zeros(size, sum(step.widths), pin_memory=device == "cuda")
        self._rows = self._host_rows.to(device)
        self._step = _Bound(step, self._rows)

    def answer(self, questions: Sequence[Question]) -> list[Answer]:
        for row, question in zip(self._host_rows.numpy(), questions, strict=False):
            np.concatenate([each.ravel() for each in question.inputs()], out=row)
        self._rows.copy_(self._host_rows, non_blocking=True)
        output = self._step(len(questions))
        memory_at = -math.prod(self._config.memory_shape)
        heat_at = memory_at - self._config.cells**2
        return [Answer.unpack(self._config, row[:heat_at], row[heat_at:memory_at], row[memory_at:]) for row in output]


class _Bound:
    """A module that reads a fixed buffer. On CUDA a call replays a captured graph."""

    @torch.no_grad()
    def __init__(self, module: nn.Module, buffer: Tensor) -> None:
        self._run = functools.partial(module.eval(), buffer)
        self._graph: torch.cuda.CUDAGraph | None
        self._graph, self._output = captured(self._run) if buffer.is_cuda else (None, self._run())
        self._host_output = torch.zeros(self._output.shape, pin_memory=buffer.is_cuda)

    @torch.no_grad()
    def __call__(self, rows: int) -> np.ndarray:
        """The first `rows` of the output, for what the buffer holds now."""
        if self._graph:
            self._graph.replay()
        else:
            self._output = self._run()
        return self._host_output.copy_(self._output).numpy()[:rows].copy()  # waits for the device
