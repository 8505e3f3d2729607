"""The CUDA path: frozen TorchScript in half precision, replayed as a CUDA graph from pinned buffers.

All but the graph and the pinning also runs on a CPU. This is the only file that touches TorchScript.
"""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from evtrackd.danet.config import HINTS, ModelConfig
from evtrackd.danet.weights import Weights
from evtrackd.inference.backend import Answer, Question
from evtrackd.inference.crops import Geometry
from evtrackd.inference.device_crops import crop_pixels
from evtrackd.inference.graphs import Embed, Step

CUDA_BATCHES = (1, 2, 4, 8, 16)
GREY, NOW, LAST = range(3)  # slots in the buffer of frames; last frames may take several


class TorchScriptBackend:
    name = "torchscript"
    lanes = 1

    def __init__(
        self,
        weights: Weights,
        device: str,
        threads: int,
        dtype: torch.dtype | None = None,
        batches: Sequence[int] | None = None,
    ) -> None:
        torch.set_num_threads(threads)
        self.weights, self.device = weights, device
        self._dtype = dtype or (torch.float16 if device == "cuda" else torch.float32)
        self._sizes = batches or (CUDA_BATCHES if device == "cuda" else (1,))
        self._network = weights.load().to(device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        embed = Embed(self._network)
        self._template = embed.example()["template"].to(device, self._dtype)
        self._embed = _Frozen(embed, self._template)
        self._shape = (0, 0)
        self._batches: list[_Batch] = []

    def embed(self, template: np.ndarray) -> np.ndarray:
        self._template.copy_(torch.from_numpy(template))
        return self._embed(1)[0]

    def answer(self, questions: Sequence[Question]) -> list[Answer]:
        answers = []
        for start in range(0, len(questions), self._sizes[-1]):
            some = questions[start : start + self._sizes[-1]]
            self.prepare(*some[0].crop.planes.shape[1:])
            answers += next(batch for batch in self._batches if batch.size >= len(some)).answer(some)
        return answers

    def prepare(self, height: int, width: int) -> None:
        if self._shape != (height, width):
            self._shape = (height, width)
            step = _CropAndStep(Step(self._network), self._dtype)
            self._batches = [_Batch(step, size, self._shape, self.device) for size in self._sizes]


class _CropAndStep(nn.Module):
    """From frames and one row of numbers per question to one row per answer, so that each way is one transfer."""

    def __init__(self, step: Step, dtype: torch.dtype) -> None:
        super().__init__()
        self.step, self.dtype = step, dtype
        self.config: ModelConfig = step.network.config
        # The slot of the last frame, the crop's geometry, the hints, the kernel and the memory.
        shapes = self.config.kernel_shape, self.config.memory_shape
        self.widths = [1, len(Geometry._fields), HINTS, *map(math.prod, shapes)]

    def forward(self, frames: Tensor, rows: Tensor) -> Tensor:
        config = self.config
        slots, geometry, hints, kernel, memory = rows.split(self.widths, 1)
        search = crop_pixels(config, frames[NOW:LAST], frames[slots[:, 0].long()], frames[GREY:NOW, :1], geometry)
        inputs = search, kernel.unflatten(1, config.kernel_shape), memory.unflatten(1, config.memory_shape), hints
        return torch.cat([part.flatten(1).float() for part in self.step(*(x.to(self.dtype) for x in inputs))], 1)


class _Batch:
    """Fixed buffers and a frozen graph for up to `size` questions about one frame."""

    def __init__(self, step: _CropAndStep, size: int, shape: tuple[int, int], device: str) -> None:
        self.size, self._config, cuda = size, step.config, device == "cuda"
        self._host_frames = torch.zeros(
            LAST + size, step.config.binning.planes, *shape, dtype=torch.int16, pin_memory=cuda
        )
        self._host_rows = torch.zeros(size, sum(step.widths), pin_memory=cuda)
        self._host_rows[:, 1:8] = 64  # unused rows still need a crop with a size
        self._frames, self._rows = self._host_frames.to(device), self._host_rows.to(device)
        self._step = _Frozen(step, self._frames, self._rows)

    def answer(self, questions: Sequence[Question]) -> list[Answer]:
        frames, rows = self._host_frames.numpy(), self._host_rows.numpy()
        frames[NOW] = questions[0].crop.planes
        grey = next((question.crop.grey for question in questions if question.crop.grey is not None), None)
        if grey is not None:
            frames[GREY, 0] = grey
        slots: dict[int, int] = {}  # targets nearly always share their last frame, which then crosses the bus once
        for row, (crop, hints, kernel, memory) in zip(rows, questions, strict=False):
            address = crop.last_planes.ctypes.data
            if address not in slots:
                slots[address] = LAST + len(slots)
                frames[slots[address]] = crop.last_planes
            np.concatenate([[slots[address], *crop.at], hints, kernel.ravel(), memory.ravel()], out=row)
        used = slice(NOW if grey is None else GREY, LAST + len(slots))
        self._frames[used].copy_(self._host_frames[used], non_blocking=True)
        self._rows.copy_(self._host_rows, non_blocking=True)
        output = self._step(len(questions))
        memory_at = -math.prod(self._config.memory_shape)
        heat_at = memory_at - self._config.cells**2
        return [Answer.unpack(self._config, row[:heat_at], row[heat_at:memory_at], row[memory_at:]) for row in output]


class _Frozen:
    """A module as frozen TorchScript that reads fixed buffers. On CUDA a call replays a captured graph."""

    @torch.no_grad()
    def __init__(self, module: nn.Module, *inputs: Tensor) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # TorchScript is deprecated, which users can do nothing about
            self._module = torch.jit.freeze(torch.jit.trace(module.eval(), inputs, check_trace=False))
        self._inputs, cuda = inputs, inputs[0].is_cuda
        self._output = self._run()
        self._host_output = torch.zeros(self._output.shape, pin_memory=cuda)
        self._graph = self._capture() if cuda else None

    @torch.no_grad()
    def __call__(self, rows: int) -> np.ndarray:
        """The first `rows` of the output, for what the buffers hold now."""
        if self._graph:
            self._graph.replay()
        else:
            self._output = self._run()
        return self._host_output.copy_(self._output).numpy()[:rows].copy()  # waits for the device

    def _run(self) -> Tensor:
        # The profiling executor would recompile during the first few calls, which a robot feels as stalls.
        with torch.jit.optimized_execution(False):
            return self._module(*self._inputs)

    def _capture(self) -> torch.cuda.CUDAGraph:
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):  # cuDNN and cuBLAS allocate on first use, which a capture forbids
                self._run()
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self._output = self._run()
        graph.replay()
        return graph
