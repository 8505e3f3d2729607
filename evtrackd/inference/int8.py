"""Turns a step's heavy convolutions to 8-bit integers, over ranges that were measured for its weights.

ONNX Runtime's own quantiser must measure as it converts, which would put the simulator into every first start.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from evtrackd.danet.weights import Range
from evtrackd.errors import EvtrackdError
from evtrackd.inference.backend import Inputs

FEWEST_CHANNELS = 16  # so the crop itself is never rounded
LARGEST_WEIGHT = 63  # without VNNI, pairs of products are summed in 16 bits, and larger weights would saturate them
CLIPPED_SHARE = 0.005  # of the windows may have a feature beyond its range


def measure_ranges(step: bytes, windows: Iterable[Inputs]) -> list[Range]:
    import onnxruntime

    model = onnx.load_from_string(step)
    names = _rounded_features(model.graph)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    feeds = ({each.name: getattr(window, each.name)[None] for each in session.get_inputs()} for window in windows)
    extremes = np.array([[(-each.min(), each.max()) for each in session.run(names, feed)] for feed in feeds])
    return [(-below, above) for below, above in np.quantile(extremes, 1 - CLIPPED_SHARE, 0).clip(0).tolist()]


def quantized(step: bytes, ranges: list[Range]) -> bytes:
    """Each heavy convolution becomes an integer one, between a rounding and a restoring of its features."""
    model = onnx.load_from_string(step)
    graph, names = model.graph, _rounded_features(model.graph)
    if len(names) != len(ranges):
        raise EvtrackdError("The weights are damaged: their int8 ranges do not fit their network.")
    scales = {name: np.float32(max(high - low, 1e-3) / 255) for name, (low, high) in zip(names, ranges, strict=True)}
    grids = {
        name: _constants(graph, name, scale=scales[name], zero=np.uint8(round(-low / scales[name])))
        for name, (low, _) in zip(names, ranges, strict=True)
    }
    results, nodes = _results(graph), []
    for node in graph.node:
        if result := results.get(node.name):
            source, (filters, bias) = node.input[0], _integer_weights(graph, node, scales[node.input[0]])
            inputs = [f"{source}/int8", *grids[source], *filters, *grids[result], bias]
            nodes.append(helper.make_node("QLinearConv", inputs, [f"{result}/int8"], node.name))
            nodes[-1].attribute.extend(node.attribute)
            nodes.append(helper.make_node("DequantizeLinear", [f"{result}/int8", *grids[result]], [result]))
        elif (name := node.output[0]) not in results.values():  # a range that begins at zero does a ReLU's work
            nodes.append(node)
            if name in grids:
                nodes.append(helper.make_node("QuantizeLinear", [name, *grids[name]], [f"{name}/int8"]))
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return model.SerializeToString()


def _heavy_convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    shapes = {each.name: each.dims for each in graph.initializer}
    convolutions = [(node, shapes.get(node.input[1])) for node in graph.node if node.op_type == "Conv"]
    return [node for node, shape in convolutions if shape and shape[1] >= FEWEST_CHANNELS and shape[2] == 3]


def _results(graph: onnx.GraphProto) -> dict[str, str]:
    """By the name of each heavy convolution, what comes out of it; or of its ReLU, if nothing else reads it."""
    readers = Counter(name for node in graph.node for name in node.input)
    rectified = {
        node.input[0]: node.output[0] for node in graph.node if node.op_type == "Relu" and readers[node.input[0]] == 1
    }
    return {node.name: rectified.get(node.output[0], node.output[0]) for node in _heavy_convolutions(graph)}


def _rounded_features(graph: onnx.GraphProto) -> list[str]:
    """Each heavy convolution's input and result. Stored ranges have this order."""
    results = _results(graph)
    pairs = ((node.input[0], results[node.name]) for node in _heavy_convolutions(graph))
    return list(dict.fromkeys(name for pair in pairs for name in pair))


def _integer_weights(
    graph: onnx.GraphProto, convolution: onnx.NodeProto, input_scale: np.float32
) -> tuple[list[str], str]:
    """The names of new constants: the filters, with a scale and a zero to each; and the biases."""
    stored = {each.name: each for each in graph.initializer}
    filters, *given = (numpy_helper.to_array(stored[name]) for name in convolution.input[1:])
    biases = given[0] if given else np.zeros(len(filters))
    scale = np.abs(filters).max((1, 2, 3)).clip(1e-4) / LARGEST_WEIGHT
    *rounded, bias = _constants(
        graph,
        convolution.name,
        filters=(filters.T / scale).T.round().astype(np.int8),
        scale=scale,
        zero=np.zeros(len(scale), np.int8),
        biases=(biases / (scale * input_scale)).round().astype(np.int32),
    )
    return rounded, bias


def _constants(graph: onnx.GraphProto, owner: str, **arrays: np.ndarray | np.generic) -> list[str]:
    tensors = [numpy_helper.from_array(np.asarray(array), f"{owner}/{name}") for name, array in arrays.items()]
    graph.initializer.extend(tensors)
    return [tensor.name for tensor in tensors]
