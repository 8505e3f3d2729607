import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from helpers import QUICK, STORED, cli, refused, succeeds, trained
from safetensors.torch import load_file

from evtrackd import EvtrackdError, Tracker
from evtrackd.danet.config import ARCHITECTURES
from evtrackd.danet.network import DANet
from evtrackd.danet.weights import open_weights, save_weights
from evtrackd.tracking.judge import Verdict
from evtrackd.training.averaging import average_weights
from evtrackd.training.clips import simulated_clip
from evtrackd.training.experience import Supply, batches
from evtrackd.training.judge_runs import chains_of_scene
from evtrackd.training.recipes import RECIPES


@pytest.fixture(scope="module")
def clips():
    return [simulated_clip(0, ARCHITECTURES["danet-s"], index) for index in range(4)]


def test_a_new_network_learns(clips):
    recipe = RECIPES["danet-s"].model_copy(update={"batch": 8, "unroll": 1, "search_share": 0})
    _, losses = trained(ARCHITECTURES["danet-s"], recipe, clips, steps=60)
    assert np.mean(losses[-20:]) < 0.8 * np.mean(losses[:3])


def test_the_papers_recipe_takes_a_step(clips):
    recipe = RECIPES["paper"].model_copy(update={"batch": 2})
    assert [recipe.learning_rate_at(at) for at in (0, 0.05, 1)] == pytest.approx([1e-5, 8e-2, 0], abs=3e-6)
    network, _ = trained(ARCHITECTURES["paper"], recipe, clips, steps=1, progress=0.05)
    assert network.head.size[-1].weight.abs().sum() > 0  # it starts at zero


def test_a_run_is_seeded_resumes_and_overwrites_nothing(scene, tmp_path):
    def train(name, *flags):
        return succeeds(
            "train", "--init", "danet-s", "--data", scene, "--steps", 3, "--out", tmp_path / name, *QUICK, *flags
        )

    assert "Done after 3" in train("a") and "Done after 3" in train("b")
    first, second, shipped = (
        load_file(path) for path in (tmp_path / "a", tmp_path / "b", open_weights("danet-s").path)
    )
    assert all(first[name].equal(second[name]) for name in first)
    assert not all(first[name].equal(shipped[name]) for name in first)
    assert "Paused (the same command goes on) after 1 steps" in train("c", "--slice-minutes", 1e-6)
    assert "after 2 steps" in train("c", "--slice-minutes", 1e-6)
    (tmp_path / "a.checkpoint").unlink()
    assert "exists" in refused("train", "--out", tmp_path / "a", *QUICK)
    assert "'bacth': no such key" in refused("train", "--out", tmp_path / "d", "--set", "bacth=2")


def test_workers_give_the_same_run_each_time_and_pass_on_their_errors(scene, tmp_path, clips):
    for name in "ab":
        flags = "--data", scene, "--steps", 3, "--workers", 2, *QUICK
        succeeds("train", *flags, "--out", tmp_path / name)
    first, second = load_file(tmp_path / "a"), load_file(tmp_path / "b")
    assert all(first[name].equal(second[name]) for name in first) and first["head.size.2.weight"].any()

    blank = replace(clips[0], active=clips[0].active & False, unhidden=clips[0].unhidden & False)
    supply = Supply(([blank] * 99).__getitem__, range(99), seed=0, workers=1)
    with pytest.raises(EvtrackdError, match="no stretch"):
        next(batches(DANet(ARCHITECTURES["danet-s"]), RECIPES["danet-s"], supply))


def test_two_ranks_train_on_a_time_budget(scene, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "evtrackd", "train"]
    flags = ["--data", scene, "--minutes", "0.02", "--out", tmp_path / "a", *QUICK]
    done = subprocess.run(
        [*launcher, *flags], env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    first, second = done.stdout.splitlines()
    assert first == second and first.startswith("Done")
    assert open_weights(tmp_path / "a").config == ARCHITECTURES["danet-s"]


def test_export_writes_graphs_and_their_configuration(tmp_path):
    succeeds("export", tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["template_px"] == 56
    assert onnxruntime.InferenceSession(tmp_path / "embed.onnx").get_outputs()[0].shape == [1, 64, 5, 5]


def test_a_fine_tune_that_does_harm_is_not_kept(scene, tmp_path):
    flags = "--init", "danet-s", "--data", scene, "--steps", 6, "--set", "learning_rate=0.03", *QUICK
    outcome = cli("train", *flags, "--out", tmp_path / "a")
    kept, shipped = load_file(tmp_path / "a"), load_file(open_weights("danet-s").path)
    assert "track your recordings worse" in outcome.err and all(kept[name].equal(shipped[name]) for name in shipped)


def test_a_model_is_averaged_with_its_ancestor_and_with_no_other(tmp_path):
    later, earlier = open_weights("danet-s"), open_weights(STORED / "weights-2/danet-s.safetensors")
    average_weights(later, earlier, tmp_path / "mean")
    mean, first, second = (load_file(path) for path in (tmp_path / "mean", later.path, earlier.path))
    for name in ("backbone.0.0.weight", "backbone.0.1.running_var"):
        assert not first[name].equal(second[name])
        assert mean[name].equal(((first[name].float() + second[name].float()) / 2).half())
    assert open_weights(tmp_path / "mean").parameters == later.parameters

    save_weights(DANet(later.config), tmp_path / "stranger")
    for stranger in (tmp_path / "stranger", "danet"):
        assert "was not trained from" in refused("fit", "--average-with", stranger, "--out", tmp_path / "a")


def test_a_model_gets_a_judge_and_thresholds_of_its_own(tmp_path):
    save_weights(open_weights("danet-s").load(), tmp_path / "bare")
    succeeds("fit", "--model", tmp_path / "bare", "--scenes", 12, "--device", "cpu", "--out", tmp_path / "a")
    bare, fitted = (Tracker(tmp_path / name, "cpu") for name in ("bare", "a"))
    assert fitted.parameters != bare.parameters and fitted.backend.weights.ranges
    chains = [chain for index in range(3) for chain in chains_of_scene(bare, 1, index)]

    def brier(judge):
        errors = []
        for evidence, truth in chains:
            verdict = Verdict.given(True)
            for features, (overlap, *_) in zip(evidence, truth, strict=True):
                verdict = judge.weigh(features, verdict.state)
                errors.append((verdict.belief - (overlap > 0.2)) ** 2)
        return np.mean(errors)

    assert brier(Tracker(device="cpu").judge) < 0.8 * brier(bare.judge) and brier(fitted.judge) < brier(bare.judge)
