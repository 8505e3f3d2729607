"""Records a piece of GPU work once, so that it can be run again without Python launching each kernel."""

from collections.abc import Callable

import torch


def captured[Result](work: Callable[[], Result]) -> tuple[torch.cuda.CUDAGraph, Result]:
    """Each replay reads the tensors that `work` read, and refills those of the result."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # cuDNN and cuBLAS allocate on first use, which a capture forbids
            work()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    graph.replay()
    return graph, result
