"""The paper's other settings: each trains and exports, and those that change the input work all the way through."""

import functools
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from helpers import (
    CAMERA,
    QUICK,
    STORED,
    box_of,
    boxes_until,
    make_events,
    missed_windows,
    refused,
    rows_of,
    succeeds,
    trained,
    until,
    write_packets,
)

from evtrackd import EvtrackdError, Tracker, read_frames
from evtrackd.danet.config import ARCHITECTURES
from evtrackd.danet.network import DANet
from evtrackd.danet.weights import open_weights, save_weights
from evtrackd.evaluation.metrics import iou
from evtrackd.events.frames import Binning
from evtrackd.formats.aedat4.packets import EVENTS, FRAMES, pack_frame
from evtrackd.inference.export import export_onnx
from evtrackd.inference.graphs import Step
from evtrackd.labels.boxes import read_boxes
from evtrackd.training.clips import simulated_clip
from evtrackd.training.recipes import RECIPES
from evtrackd.training.studies import STUDIES

if version("torch").endswith("+cpu") and not version("torchvision").endswith("+cpu"):
    # PyPI's torchvision, which timm imports, cannot load its operators into a CPU-only torch. timm uses none of them.
    OPERATORS = torch.library.Library("torchvision", "FRAGMENT")
    for name in ("nms", "qnms"):
        OPERATORS.define(f"{name}(Tensor boxes, Tensor scores, float overlap) -> Tensor")

VARIANTS = {variant.name: variant for study in STUDIES.values() for variant in study if variant.network}


@functools.cache
def clip_for(binning, uses_grey):
    settings = binning._asdict() | {"cues": uses_grey}
    return simulated_clip(0, ARCHITECTURES["danet-s"].model_copy(update=settings), 1)


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_trains_and_exports(tmp_path, name):
    config = VARIANTS[name].config(ARCHITECTURES["danet-s"])
    recipe = RECIPES["danet-s"].model_copy(update={"batch": 2, "unroll": 1})
    network, [loss] = trained(config, recipe, [clip_for(config.binning, config.uses_grey)], steps=1)
    assert np.isfinite(loss)
    save_weights(network, tmp_path / "weights")
    weights = open_weights(tmp_path / "weights")
    step, session = Step(weights.load()).eval(), onnxruntime.InferenceSession(export_onnx(weights)["step.onnx"])
    inputs = {key: torch.rand_like(zeros) for key, zeros in step.example().items()}
    exported = session.run(None, {each.name: inputs[each.name].numpy() for each in session.get_inputs()})
    assert exported[0] == pytest.approx(step(**inputs)[0].detach().numpy(), abs=1e-3)


def millions(variant):
    network = DANet(ARCHITECTURES["paper"].model_copy(update=variant.network))
    return sum(weight.numel() for weight in network.parameters()) / 1e6


@pytest.mark.parametrize("variant", STUDIES["ablations"], ids=lambda variant: variant.name[0])
def test_each_ablation_has_about_the_papers_parameters(variant):
    # The paper's counts still include the 0.44 M convolutions in front of a network that is left out.
    left_out = 2 * ("target_aware" in variant.network) + ("motion_aware" in variant.network)
    assert millions(variant) + 0.443 * left_out == pytest.approx(variant.paper_millions, rel=0.01)


def test_the_resnets_that_need_no_narrowing_have_the_papers_parameters():
    for name in ("resnet18", "timm/resnet34"):
        assert millions(VARIANTS[name]) == pytest.approx(VARIANTS[name].paper_millions, rel=0.01)


def test_a_study_trains_each_variant_as_set_and_prints_its_table(scene, tmp_path, monkeypatch):
    monkeypatch.setitem(STUDIES, "short", [STUDIES["loss-weights"][2], VARIANTS["event-count"]])
    output = succeeds("study", "short", "--out", tmp_path, "--data", scene, "--test", scene, "--steps", 1, *QUICK)
    assert [line.split("  ")[0] for line in output.splitlines()[1:]] == ["IoU 2, L1 1", "event-count"]
    assert b'iou_weight\\": 2,' in (tmp_path / "short-0.safetensors").read_bytes()
    assert open_weights(tmp_path / "short-1.safetensors").config.representation == "event-count"


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("window_us=3000", "divide a second"),
        ("backbone=timm/no_such_net", "no_such_net"),
        ("backbone=timm/hf-hub:someone/net", "backbone"),
        ("motion_input=grey", "'frames'"),
        ("width=0", "width"),
        ("heads=3", "heads"),
        ("search_px=100", "token_pooling"),
        ("template_px=40 neck_stride=2 neck_layers=2 token_pooling=1", "template_px"),
        ("neck_stride=2", "neck_layers"),
    ],
)
def test_a_network_that_cannot_be_built_is_refused(tmp_path, setting, cause):
    flags = [f"--network={each}" for each in setting.split()]
    assert cause in refused("train", "--out", tmp_path / "a", *flags, "--steps", 1, *QUICK)


def test_counts_and_voxels_are_binned_as_defined(tmp_path):
    times, polarities = [0, 10_000, 12_500, 15_000, 17_500, 20_000], [1, 1, 1, 0, 0, 1]
    path = write_packets(tmp_path / "a.aedat4", [make_events(times, polarity=polarities)])
    counts, voxels = (
        list(read_frames(path, binning=Binning(10_000, each)))[1] for each in ("event-count", "voxel-grid")
    )
    assert (counts.t_us, counts.sums[2, 1], counts.planes[:, 2, 1].tolist()) == (20_000, 0, [4 * 16])
    assert voxels.planes[:, 2, 1].tolist() == [16 + 8, 8 - 16 - 8, -8]


def test_a_window_gets_the_newest_grey_frame_that_a_camera_could_have_delivered(tmp_path):
    def take(shade):
        greys = [pack_frame(t, np.full((260, 346), shade + t // 1000, np.uint8), 4000) for t in (0, 40_000, 80_000)]
        return [make_events(range(0, 260_000, 1000)), *greys]

    path = write_packets(tmp_path / "a.aedat4", take(0) + take(100), CAMERA, (EVENTS, FRAMES))  # with a reset between
    shades = [frame.grey and int(frame.grey.image[0, 0]) for frame in read_frames(path)]
    first_pass = [0, 0, 40, 80, 80, 80, 80, 80, None, None, None]
    assert shades == first_pass + [shade if shade is None else shade + 100 for shade in first_pass]


@pytest.fixture(scope="module")
def unusual(scene, tmp_path_factory):
    """The shipped model, briefly tuned to voxels in 20 ms windows, with grey frames."""
    path = tmp_path_factory.mktemp("models") / "unusual.safetensors"
    settings = [f"--network={each}" for each in ("window_us=20000", "representation=voxel-grid", "motion_input=both")]
    succeeds("train", "--init", "danet-s", *settings, "--data", scene, "--steps", 2, "--out", path, *QUICK)
    return path


def test_the_daemon_track_and_replay_agree_on_a_model_with_other_inputs(launch, scene, unusual):
    labels = read_boxes(scene / "labels.csv")["target1"]
    box = labels[2].box
    _, daemon = launch(scene / "events.aedat4", "--model", unusual)
    until(lambda: (daemon.status().t_us or 0) > 400_000)
    daemon.subscribe()
    daemon.start(box, "target1", 100_000)
    boxes_until(daemon, lambda box: box.seq > 2)
    folder = Path(daemon.record_start())
    status = daemon.status()
    assert (status.rates.wanted_hz, status.model.window_us, status.model.fusing) == (50, 20_000, True)
    live = boxes_until(daemon, lambda box: box.t_us >= 2_000_000)
    daemon.record_stop()
    assert succeeds("replay", folder) == (folder / "boxes.csv").read_text()
    assert "evtrackd track" in refused("replay", folder, "--model", "danet-s")

    text = succeeds("track", scene, "--model", unusual, "--at", 0.09, "--box", ",".join(map(str, box)))
    offline = {int(row["t_us"]): box_of(row) for row in rows_of(text)}
    strides = np.diff([each.t_us for each in live])
    assert min(offline) == 100_000 and min(strides) == 20_000
    assert {row["state"] for row in rows_of(text)} == {"tracking"}  # two steps after its inputs changed
    truth = next(row.box for row in labels if row.t_us == 2_000_000)
    assert iou(np.array([truth]), np.array([offline[2_000_000]]))[0] > 0.5
    if not missed_windows(status):  # a starved daemon skips, and rightly differs from then on
        unbroken = live[: 1 + np.cumprod(strides == 20_000).sum()]
        assert np.abs([np.subtract(each.box, offline[each.t_us]) for each in unbroken]).max() < 0.01


@pytest.mark.parametrize(
    "spoil", [lambda image: image // 40, lambda image: cv2.blur(image, (31, 31))], ids=["dark", "blurred"]
)
def test_poor_grey_frames_are_no_worse_than_none(tracker, scene, spoil):
    frames = list(read_frames(scene))[:80]
    truth = np.array([row.box for row in read_boxes(scene / "labels.csv")["target1"][:80]])

    def overlap(greys):
        tracker.start("a", truth[0], frames[0]._replace(grey=None))
        boxes = [tracker.update(frame._replace(grey=greys(frame.grey)))[0].box for frame in frames[1:]]
        return iou(truth[1:], np.array(boxes)).mean()

    assert overlap(lambda grey: grey and grey._replace(image=spoil(grey.image))) > overlap(lambda grey: None) - 0.03


def test_frames_of_the_wrong_kind_are_refused(scene, unusual):
    with pytest.raises(EvtrackdError, match="20 ms windows of voxel-grid, not 25 ms"):
        Tracker(unusual, "cpu").start("a", (9, 9, 20, 20), next(read_frames(scene)))
    assert "50 to 500 Hz" in refused("track", scene, "--model", unusual, "--rate", 40, "--box", "9,9,20,20")


@pytest.mark.parametrize("model", ["auto", STORED / "weights-1/danet-s-grey.safetensors"])
def test_grey_frames_are_used_and_tracking_goes_on_without_them(scene, model):
    tracker, frames = Tracker(model, "cpu"), list(read_frames(scene))[:80]
    truth = np.array([row.box for row in read_boxes(scene / "labels.csv")["target1"][:80]])

    def boxes(frames):
        tracker.start("a", truth[0], frames[0])
        return np.array([truth[0], *(tracker.update(frame)[0].box for frame in frames[1:])])

    fused = boxes(frames)
    stale = boxes(frames[:40] + [frame._replace(grey=frames[30].grey) for frame in frames[40:]])
    absent = boxes(frames[:40] + [frame._replace(grey=None) for frame in frames[40:]])
    assert np.array_equal(stale, absent) and not np.allclose(fused[40:], absent[40:], atol=0.1)
    assert min(iou(truth, each).mean() for each in (fused, absent)) > 0.75
