"""Every runtime against eager torch. `make gpu-check` runs this file, so it needs no dv-processing."""

import numpy as np
import pytest
import torch
from common import as_frames, busy_shots
from eager import eager_twin
from safetensors.torch import load_file, save_file

from evtrackd import EvtrackdError, Tracker
from evtrackd.danet.config import ARCHITECTURES
from evtrackd.danet.network import DANet
from evtrackd.danet.weights import open_weights, save_weights
from evtrackd.inference import choice, pytorch
from evtrackd.inference.crops import Crop, Geometry
from evtrackd.inference.export import graphs_for_cpu
from evtrackd.inference.pytorch import TorchBackend
from evtrackd.training.first_weights import first_network

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(scope="module")
def shots():
    return busy_shots(12)[8:]


def disagreement(tracker, shots, targets):
    """The largest difference from eager torch in pixels and in confidence, over three windows."""
    frames, results = as_frames(shots), []
    for each in (tracker, eager_twin(tracker)):
        for number in range(targets):
            each.start(f"t{number}", shots[0].boxes[0] + 0.2 * number, frames[0])
        results.append([(*update.box, update.confidence) for frame in frames[1:] for update in each.update(frame)])
    difference = np.abs(np.subtract(*results))
    return difference[:, :4].max(), difference[:, 4].max()


def with_ranges(model, ranges, path):
    weights = open_weights(model)
    save_weights(weights.load(), path, weights.history, weights.parameters, weights.judge, ranges)
    return path


@pytest.mark.parametrize("model", ["danet-s", "danet"])
@pytest.mark.parametrize("runtime", ["onnx", "torch"])
def test_cpu_runtimes_agree_with_eager(shots, model, runtime, tmp_path):
    unrounded = with_ranges(model, [], tmp_path / "weights")
    pixels, confidence = disagreement(Tracker(unrounded, "cpu", 1, runtime), shots, targets=1)
    assert pixels < 0.01 and confidence < 0.001


def test_the_default_model_runs_in_int8_and_stays_within_a_pixel(shots):
    pixels, confidence = disagreement(Tracker(device="cpu", threads=1), shots, targets=1)
    assert 0.01 < pixels < 1 and confidence < 0.02


def test_onnx_runtime_fuses_every_heavy_convolution(tmp_path):
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fused.onnx"), 3
    onnxruntime.InferenceSession(graphs_for_cpu(open_weights("danet-s"))["step.onnx"], options)
    assert [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node].count("QLinearConv") == 12


def test_a_convolution_with_no_bias_and_a_second_reader_is_rounded_too():
    import onnxruntime
    from onnx import numpy_helper, parser

    from evtrackd.inference.int8 import quantized

    model = parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        block (float[1, 16, 5, 5] given) => (float[1, 4, 3, 3] sum)
        { features = Abs(given)  raw = Conv(features, filters)  rectified = Relu(raw)  sum = Add(raw, rectified) }""")
    model.graph.node[1].name, rng = "heavy", np.random.default_rng(0)
    model.graph.initializer.append(numpy_helper.from_array(rng.normal(0, 0.1, (4, 16, 3, 3)).astype("f"), "filters"))
    exact, feed = model.SerializeToString(), {"given": rng.random((1, 16, 5, 5), np.float32)}
    [wanted], [got] = (
        onnxruntime.InferenceSession(graph).run(None, feed) for graph in (exact, quantized(exact, [(0, 1), (-3, 3)]))
    )
    assert 0 < np.abs(wanted - got).max() < 0.1


@pytest.mark.parametrize("ranges", [[(0, 1)], [(0, float("nan"))], [(5, 9)] * 18, [(0, -1)] * 18])
def test_ranges_that_cannot_be_right_are_refused(tmp_path, ranges):
    with pytest.raises(EvtrackdError, match="int8 ranges"):
        Tracker(with_ranges("danet-s", ranges, tmp_path / "weights"), "cpu")


def test_the_runtimes_earlier_name_still_chooses_it():
    assert Tracker(device="cpu", runtime="torchscript").backend.name == "torch"


def test_the_cuda_path_agrees_as_far_as_a_cpu_can_run_it(shots):
    """Half precision, padded batches and more targets than the largest batch."""
    tracker = Tracker(device="cpu", threads=1, runtime="torch")
    tracker.backend = TorchBackend(tracker.backend.weights, "cpu", 1, torch.float16, batches=(1, 4))
    pixels, confidence = disagreement(tracker, shots, targets=7)
    assert pixels < 0.5 and confidence < 0.02


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_half_precision_agrees_on_voxels_and_grey_frames(tmp_path, device):
    settings = {"representation": "voxel-grid", "motion_input": "both"}
    config = ARCHITECTURES["danet-s"].model_copy(update=settings)
    torch.manual_seed(0)
    save_weights(first_network(config, "danet-s", imagenet=False), tmp_path / "weights")
    tracker, shots = Tracker(tmp_path / "weights", device, 1, "torch"), busy_shots(12, binning=config.binning)[8:]
    tracker.backend = TorchBackend(tracker.backend.weights, device, 1, torch.float16, batches=(2,))
    for each in (tracker, twin := eager_twin(tracker)):
        each.start("moving", shots[0].boxes[0], shots[0].frame)
        target = each.targets["moving"]
        each.targets["moving"] = target._replace(template=target.template._replace(grey=True))
    [ours], [eager] = (each.update(shots[1].frame) for each in (tracker, twin))
    assert (*ours.box, 25 * ours.confidence) == pytest.approx((*eager.box, 25 * eager.confidence), abs=0.5)
    assert tracker.measurements[0].crop.with_grey and tracker.measurements[0].crop.frame.grey


@needs_gpu
@pytest.mark.parametrize("model", ["danet-s", "danet"])
@pytest.mark.parametrize("targets", [1, 3, 19])
def test_cuda_agrees_with_eager(shots, model, targets):
    pixels, confidence = disagreement(Tracker(model, "cuda"), shots, targets)
    assert pixels < 0.5 and confidence < 0.02


@pytest.mark.parametrize("side", [48, 96, 133.3, 700])
@pytest.mark.parametrize("centre", [(100.3, 90.7), (0, 260), (340, 3)])
def test_a_crop_is_a_tent_filter_over_the_signed_roots(side, centre):
    rng, zoom = np.random.default_rng(0), 96 / side
    sums = (rng.integers(-7, 7, (1, 260, 346)) * (rng.random((260, 346)) < 0.3)).astype(np.int16)
    across, down = (
        (1 - np.abs((np.arange(extent) + 0.5 - at) * zoom - (np.arange(96)[:, None] - 47.5)) / max(zoom, 1)).clip(0)
        for at, extent in zip(centre, (346, 260), strict=True)
    )
    expected = down @ (np.sign(sums[0]) * np.sqrt(np.abs(sums[0]).clip(0, 4))) @ across.T * min(zoom, 1) ** 2
    at = Geometry(*map(float, (*centre, *centre, 20, 11, side)))
    assert Crop(sums, sums, None, at).pixels(ARCHITECTURES["danet-s"], 96)[0] == pytest.approx(expected, abs=1e-3)


def test_a_tracker_leaves_the_programs_torch_threads_alone(shots):
    before = torch.get_num_threads()
    disagreement(Tracker(device="cpu", threads=before + 1, runtime="torch"), shots, targets=1)
    assert torch.get_num_threads() == before


def test_a_gpu_that_cannot_run_the_model_gives_way_to_the_cpu(monkeypatch):
    def no_kernels(*_):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")

    monkeypatch.setattr(choice, "why_no_cuda", lambda: None)
    monkeypatch.setattr(pytorch, "TorchBackend", no_kernels)
    monkeypatch.setattr(choice.log, "warning", lambda *words: said.append(words[0] % words[1:]))
    said = []
    assert Tracker(runtime="onnx").backend.device == "cpu" and not said
    assert Tracker().backend.device == "cpu" and "no kernel image" in said[0]
    with pytest.raises(EvtrackdError, match="no kernel image"):
        Tracker(device="cuda")


def test_a_crop_at_sensor_scale_is_the_signed_root_of_the_sums():
    sums = np.zeros((1, 260, 346), np.int16)
    sums[0, 100, 200:202] = -9, 2
    at = Geometry(200.0, 100.0, 200.0, 100.0, 4.0, 2.0, 96.0)
    pixels = Crop(sums, sums, None, at).pixels(ARCHITECTURES["danet-s"], 96)
    assert pixels[:2, 48, 48:50].ravel() == pytest.approx([-2, 2**0.5, 2, 2**0.5])
    assert (np.count_nonzero(pixels[0]), pixels[4].sum()) == (2, 8)


@pytest.mark.parametrize("name", ["paper", "danet"])
def test_the_large_network_has_the_papers_size(name):
    assert sum(weight.numel() for weight in DANet(ARCHITECTURES[name]).parameters()) == pytest.approx(7.46e6, rel=0.01)


def test_only_our_own_whole_safetensors_load(tmp_path):
    shipped = open_weights("danet-s")
    tensors, metadata = load_file(shipped.path), {"evtrackd_format": "2", "config": shipped.config.model_dump_json()}
    torch.save(tensors, tmp_path / "pickle")
    save_file(tensors, tmp_path / "bare")
    save_file(tensors, tmp_path / "newer", metadata | {"evtrackd_format": "99"})
    save_file({name: each for name, each in tensors.items() if "head" not in name}, tmp_path / "partial", metadata)
    causes = {"pickle": "safetensors", "bare": "describe", "newer": "newer", "partial": "do not fit", "none": "neither"}
    for name, cause in causes.items():
        with pytest.raises(EvtrackdError, match=cause):
            Tracker(tmp_path / name, "cpu")
