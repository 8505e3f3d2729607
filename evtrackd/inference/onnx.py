"""The tuned CPU path. Once a model's graphs are cached, it runs without torch."""

import contextlib
import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import platformdirs

from evtrackd.bundled import PACKAGE
from evtrackd.danet.weights import Weights
from evtrackd.errors import EvtrackdError
from evtrackd.inference.backend import Answer, Question


class OnnxBackend:
    name = "onnx"
    device = "cpu"

    def __init__(self, weights: Weights, threads: int) -> None:
        self.weights = weights
        # A compact network's layers are too small to share, so its threads take a question each.
        self.lanes = threads if weights.config.backbone == "compact" else 1
        self._helpers = ThreadPoolExecutor(max(self.lanes - 1, 1), "lane")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads // self.lanes
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between windows
        self._embed, self._step = (
            onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"]) for graph in _graphs(weights)
        )

    def embed(self, template: np.ndarray) -> np.ndarray:
        return self._embed.run(None, {"template": template[None]})[0][0]

    def answer(self, questions: Sequence[Question]) -> list[Answer]:
        # Not as a batch: that is no faster on a CPU, and this way no target's box depends on the others.
        if self.lanes == 1 or len(questions) < 2:
            return [self._answer(question) for question in questions]
        futures = [self._helpers.submit(self._answer, question) for question in questions]
        # This thread is a lane too: it takes each question that no helper has begun.
        own = [self._answer(each) if future.cancel() else None for each, future in zip(questions, futures, strict=True)]
        return [answer or future.result() for answer, future in zip(own, futures, strict=True)]

    def prepare(self, height: int, width: int) -> None:
        """Nothing here depends on the frame's size or the number of targets."""

    def _answer(self, question: Question) -> Answer:
        config = self.weights.config
        search = question.crop.pixels(config, config.search_px)
        inputs = {"search": search, "kernel": question.kernel, "memory": question.memory, "hints": question.hints}
        answer, heat, memory = self._step.run(None, {name: value[None] for name, value in inputs.items()})
        return Answer.unpack(config, answer[0], heat, memory)


def _graphs(weights: Weights) -> list[bytes]:
    # The network's code is part of the key: an upgrade must not run graphs that older code exported.
    code = [*sorted(PACKAGE.glob("danet/*.py")), PACKAGE / "inference/graphs.py", PACKAGE / "inference/export.py"]
    key = hashlib.sha256(b"".join([weights.sha256.encode(), *(path.read_bytes() for path in code)])).hexdigest()[:32]
    cached = platformdirs.user_cache_path("evtrackd") / key
    names = ("embed.onnx", "step.onnx")
    with contextlib.suppress(OSError):
        return [(cached / name).read_bytes() for name in names]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "evtrackd.inference.export", str(weights.path.resolve()), folder]
        done = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True, check=False)
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2]
            raise EvtrackdError(f"The model could not be prepared for ONNX Runtime: {reason}")
        graphs = [Path(folder, name).read_bytes() for name in names]
    with contextlib.suppress(OSError):  # a read-only home only makes each start slower
        cached.mkdir(parents=True, exist_ok=True)
        for name, graph in zip(names, graphs, strict=True):
            with tempfile.NamedTemporaryFile(dir=cached, delete=False) as file:
                file.write(graph)
                file.flush()
                os.fsync(file.fileno())
            os.replace(file.name, cached / name)
    return graphs
