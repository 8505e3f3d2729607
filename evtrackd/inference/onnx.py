"""The tuned CPU path. Once a model's graphs are cached, it runs without torch."""

import hashlib
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import onnxruntime

from evtrackd.bundled import PACKAGE
from evtrackd.caches import recall, remember
from evtrackd.danet.weights import Weights
from evtrackd.errors import EvtrackdError
from evtrackd.inference.backend import Answer, Question


class OnnxBackend:
    name = "onnx"
    device = "cpu"

    def __init__(self, weights: Weights, threads: int) -> None:
        onnxruntime.disable_telemetry_events()  # for a program that imported it before this package
        self.weights = weights
        # A compact network's layers are too small to share, so its threads take a question each.
        self.lanes = self.callers = threads if weights.config.backbone == "compact" else 1
        self._helpers = ThreadPoolExecutor(max(self.lanes - 1, 1), "lane")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads // self.lanes
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between windows
        self._embed, self._step = (
            onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"]) for graph in _graphs(weights)
        )
        self._inputs = [each.name for each in self._step.get_inputs()]  # the export leaves out those that are unused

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

    def _answer(self, question: Question) -> Answer:
        inputs = question.inputs()
        answer, heat, memory = self._step.run(None, {name: getattr(inputs, name)[None] for name in self._inputs})
        return Answer.unpack(self.weights.config, answer[0], heat, memory)


def _graphs(weights: Weights) -> list[bytes]:
    # The network's code is part of the key: an upgrade must not run graphs that older code exported.
    code = [
        *sorted(PACKAGE.glob("danet/*.py")),
        *(PACKAGE / f"inference/{name}.py" for name in ("graphs", "export", "int8")),
    ]
    key = hashlib.sha256(b"".join([weights.sha256.encode(), *(path.read_bytes() for path in code)])).hexdigest()[:32]
    names = ("embed.onnx", "step.onnx")
    cached = [graph for name in names if (graph := recall(f"{key}-{name}"))]
    if len(cached) == len(names):
        return cached
    # The graphs come through a pipe, so that a machine with nowhere to write can still start.
    command = [sys.executable, "-m", "evtrackd.inference.export", str(weights.path.resolve())]
    done = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, check=False)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise EvtrackdError(f"The model could not be prepared for ONNX Runtime: {reason}")
    graphs = msgpack.unpackb(done.stdout)
    for name in names:
        remember(f"{key}-{name}", graphs[name])
    return [graphs[name] for name in names]
