"""Makes a model's two ONNX graphs. Run as a module, it does so without leaving torch in the caller's memory."""

import contextlib
import io
import sys
import warnings

import msgpack
import torch

from evtrackd.danet.weights import Weights, open_weights
from evtrackd.errors import EvtrackdError
from evtrackd.inference.graphs import Embed, Step
from evtrackd.inference.int8 import quantized


def export_onnx(weights: Weights) -> dict[str, bytes]:
    """By file name."""
    network, files = weights.load(), {}
    graphs: list[tuple[str, Embed | Step, list[str]]] = [
        ("embed", Embed(network), ["kernel"]),
        ("step", Step(network), ["answer", "heat", "next_memory"]),
    ]
    for name, graph, outputs in graphs:
        example, buffer = graph.example(), io.BytesIO()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # deprecated, but it keeps a first start short and needs no onnxscript
            names = {"input_names": list(example), "output_names": outputs}
            torch.onnx.export(graph.eval(), tuple(example.values()), buffer, opset_version=17, dynamo=False, **names)  # type: ignore[arg-type]
        files[f"{name}.onnx"] = buffer.getvalue()
    return files


def graphs_for_cpu(weights: Weights) -> dict[str, bytes]:
    files = export_onnx(weights)
    return files | {"step.onnx": quantized(files["step.onnx"], weights.ranges)} if weights.ranges else files


if __name__ == "__main__":
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exported = graphs_for_cpu(open_weights(sys.argv[1]))
        sys.stdout.buffer.write(msgpack.packb(exported))
    except EvtrackdError as error:
        sys.exit(str(error))
