"""Which device, weights and runtime a tracker gets."""

import ctypes
import functools
import logging
import os

from evtrackd.danet.weights import Weights, open_weights
from evtrackd.errors import EvtrackdError
from evtrackd.inference.backend import Backend

log = logging.getLogger(__name__)

AUTO_MODEL = "danet-s"  # a fixed choice on every device: the shipped model that scores highest
RENAMED_RUNTIMES = {"torchscript": "torch"}  # stored settings and sessions hold the old name
NO_DRIVER = "there is no NVIDIA driver"


@functools.cache
def why_no_cuda() -> str | None:
    try:
        ctypes.CDLL("libcuda.so.1")  # importing torch costs seconds and hundreds of megabytes, so this comes first
    except OSError:
        return NO_DRIVER
    import torch

    if not torch.cuda.is_available():
        return "this torch sees no GPU"
    try:  # a card can be available to a torch that has no kernels for it
        torch.ones(8, device="cuda").sum().item()
    except (RuntimeError, AssertionError) as error:
        return f"this torch cannot run on the GPU ({_first_line(error)})"
    return None


def resolve_device(device: str) -> str:
    if device not in ("auto", "cuda", "cpu"):
        raise EvtrackdError(f"The device must be auto, cuda or cpu, not '{device}'.")
    if device == "cpu":
        return device
    if not (reason := why_no_cuda()):
        return "cuda"
    if device == "cuda":
        raise EvtrackdError(f"CUDA was asked for, but {reason}.")
    if reason != NO_DRIVER:
        log.warning("Using the CPU, since %s.", reason)
    return "cpu"


def choose_weights(model: str | os.PathLike[str]) -> Weights:
    return open_weights(AUTO_MODEL if model == "auto" else model)


def open_backend(model: str | os.PathLike[str], device: str, threads: int | None, runtime: str = "auto") -> Backend:
    runtime = RENAMED_RUNTIMES.get(runtime, runtime)
    if runtime not in ("auto", "onnx", "torch") or (runtime, device) == ("onnx", "cuda"):
        raise EvtrackdError(f"The runtime must be auto, torch or (on a CPU) onnx, not '{runtime}'.")
    if threads is not None and threads < 1:
        raise EvtrackdError(f"threads must be 1 or more, not {threads}.")
    weights, cores = choose_weights(model), min(len(os.sched_getaffinity(0)), 4)
    if resolve_device("cpu" if (runtime, device) == ("onnx", "auto") else device) == "cuda":
        try:
            return _torch(weights, "cuda", 1)  # it runs every graph once
        except RuntimeError as error:
            if device == "cuda":
                raise EvtrackdError(f"The model does not run on the GPU: {_first_line(error)}.") from None
            log.warning("Using the CPU, since the model does not run on the GPU (%s).", _first_line(error))
    if runtime == "torch":
        return _torch(weights, "cpu", threads or (1 if weights.config.backbone == "compact" else cores))
    from evtrackd.inference.onnx import OnnxBackend

    return OnnxBackend(weights, threads or cores)


def _torch(weights: Weights, device: str, threads: int) -> Backend:
    from evtrackd.inference.pytorch import TorchBackend

    return TorchBackend(weights, device, threads)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
