"""What the tracker asks of a runtime, and the choice of one."""

import ctypes.util
import os
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from evtrackd.danet.config import ModelConfig
from evtrackd.danet.weights import Weights, open_weights
from evtrackd.errors import EvtrackdError
from evtrackd.inference.crops import Crop

# `auto` is a fixed choice: on CUDA it is whichever shipped model scores higher (see the cards in models/).
AUTO_MODEL = {"cpu": "danet-s", "cuda": "danet-s"}


class Question(NamedTuple):
    crop: Crop
    hints: np.ndarray
    kernel: np.ndarray
    memory: np.ndarray


class Answer(NamedTuple):
    box: list[float]
    held: float  # the chance that the box is on the target
    seen: float  # the chance that it is, and that the target shows in this window
    signature: np.ndarray
    heat: np.ndarray  # cells x cells, logits
    memory: np.ndarray

    @classmethod
    def unpack(cls, config: ModelConfig, row: np.ndarray, heat: np.ndarray, memory: np.ndarray) -> "Answer":
        *box, held, seen = row[:6].tolist()
        return cls(
            box, held, seen, row[6:], heat.reshape(config.cells, config.cells), memory.reshape(config.memory_shape)
        )


class Backend(Protocol):
    name: str
    device: str
    weights: Weights
    lanes: int  # CPU threads that answer questions side by side

    def embed(self, template: np.ndarray) -> np.ndarray:
        """A template's kernel."""

    def answer(self, questions: Sequence[Question]) -> list[Answer]: ...

    def prepare(self, height: int, width: int) -> None:
        """Do now whatever would otherwise stall the first frames of this size, for any number of targets."""


def resolve_device(device: str) -> str:
    if device not in ("auto", "cuda", "cpu"):
        raise EvtrackdError(f"The device must be auto, cuda or cpu, not '{device}'.")
    # Importing torch costs seconds and hundreds of megabytes, so look for a driver first.
    if device != "cpu" and ctypes.util.find_library("cuda"):
        import torch

        if torch.cuda.is_available():
            return "cuda"
    if device == "cuda":
        raise EvtrackdError("CUDA was asked for, but there is no NVIDIA driver or no GPU that this torch can use.")
    return "cpu"


def choose_weights(model: str | os.PathLike[str], device: str) -> Weights:
    return open_weights(AUTO_MODEL[resolve_device(device)] if model == "auto" else model)


def open_backend(model: str | os.PathLike[str], device: str, threads: int | None, runtime: str = "auto") -> Backend:
    device = resolve_device(device)
    weights = choose_weights(model, device)
    if threads is None:
        threads = min(len(os.sched_getaffinity(0)), 4)
    if threads < 1:
        raise EvtrackdError(f"threads must be 1 or more, not {threads}.")
    if runtime not in ("auto", "onnx", "torchscript") or (runtime, device) == ("onnx", "cuda"):
        raise EvtrackdError(f"The runtime must be auto, torchscript or (on a CPU) onnx, not '{runtime}'.")
    if runtime == "torchscript" or device == "cuda":
        from evtrackd.inference.torchscript import TorchScriptBackend

        return TorchScriptBackend(weights, device, 1 if weights.config.backbone == "compact" else threads)
    from evtrackd.inference.onnx import OnnxBackend

    return OnnxBackend(weights, threads)
