"""`train`, `fit` and `export`."""

import argparse
import os
import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from pydantic import ValidationError

from evtrackd.cli import options
from evtrackd.danet.config import ARCHITECTURES, ModelConfig
from evtrackd.errors import EvtrackdError
from evtrackd.inference.choice import choose_weights, resolve_device
from evtrackd.inference.export import export_onnx
from evtrackd.labels.datasets import Sequence, find_sequences
from evtrackd.protocol import explain
from evtrackd.training import loop
from evtrackd.training.averaging import average_weights
from evtrackd.training.clips import Clip, simulated_clip
from evtrackd.training.finishing import finish
from evtrackd.training.fitting import FEWEST_SCENES, fit_weights
from evtrackd.training.recipes import RECIPES, Recipe
from evtrackd.training.recorded import RecordedClips

Settings = TypeVar("Settings", Recipe, ModelConfig)


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", choices=RECIPES, help="fine-tune with --init, otherwise danet-s")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=", ".join(Recipe.model_fields))
    settings = ", ".join(ModelConfig.model_fields)
    parser.add_argument("--network", action="append", default=[], metavar="KEY=VALUE", help=settings)
    parser.add_argument("--init", metavar="MODEL", help="start from a shipped model or a weights file")
    parser.add_argument("--data", type=Path, nargs="+", default=[], metavar="DIR", help="by default, simulated scenes")
    parser.add_argument("--seed", type=options.whole, default=0)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--steps", type=options.count, help="in place of the recipe's")
    length.add_argument("--minutes", type=options.positive, help="fit the whole schedule into this time")
    parser.add_argument("--workers", type=options.whole, default=0, help="processes that make clips and crops (none)")
    parser.add_argument("--threads", type=options.count, help="CPU threads for the network")
    options.from_environment(parser, "--device", "auto", help="auto, cuda or cpu")


def run_from(arguments: argparse.Namespace) -> loop.Run:
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    device = resolve_device(arguments.device)
    init = choose_weights(arguments.init) if arguments.init else None
    steps = [f"steps={arguments.steps}"] if arguments.steps else []
    recipe = _changed(RECIPES[arguments.recipe or ("fine-tune" if init else "danet-s")], "--set", arguments.set + steps)
    other_backbone = any(re.match("backbone=(?!compact)", change) for change in arguments.network)
    changes = ["cues=false"] * other_backbone + arguments.network
    config = _changed(init.config if init else ARCHITECTURES[recipe.architecture], "--network", changes)
    start = str(init.path) if init else None
    return loop.Run(
        recipe, config, arguments.out, device, arguments.seed, start, arguments.minutes, workers=arguments.workers
    )


def _changed(settings: Settings, flag: str, changes: list[str]) -> Settings:
    try:
        return settings.model_validate(settings.model_dump() | dict(item.partition("=")[::2] for item in changes))
    except ValidationError as error:
        raise EvtrackdError(f"Bad {flag}: {explain(error)}.") from None


def training_sequences(arguments: argparse.Namespace, scratch: Path) -> list[Sequence]:
    return [sequence for folder in arguments.data for sequence in find_sequences(folder, scratch, "train")]


def clips_from(run: loop.Run, sequences: list[Sequence]) -> Callable[[ModelConfig, int], Clip]:
    if not sequences:
        return partial(simulated_clip, run.seed)
    return RecordedClips(sequences, run.seed, run.recipe.simulated_share)


def train_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.safetensors", help="again, it resumes")
    parser.add_argument("--slice-minutes", type=options.positive, help="save and leave after this long")
    add_training_options(parser)


def train(arguments: argparse.Namespace) -> None:
    run = replace(run_from(arguments), slice_minutes=arguments.slice_minutes)
    with tempfile.TemporaryDirectory() as scratch:
        sequences = training_sequences(arguments, Path(scratch))
        progress = loop.train(run, clips_from(run, sequences))
        if progress.share_of(run) >= 1 and os.environ.get("RANK", "0") == "0":
            finish(run, sequences)
    state = "Done" if progress.share_of(run) >= 1 else "Paused (the same command goes on)"
    print(f"{state} after {progress.step} steps. Use it with: --model {run.out}")


def fit_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.safetensors", help="a new file")
    parser.add_argument("--scenes", type=options.count, default=Recipe().judge_scenes, help="simulated (%(default)s)")
    parser.add_argument("--seed", type=options.whole, default=0)
    parser.add_argument("--workers", type=options.whole, default=0, help="processes that run them (none)")
    parser.add_argument("--average-with", metavar="MODEL", help="first take the mean with one that it was trained from")
    options.add_weights_option(parser)
    options.from_environment(parser, "--device", "auto", help="auto, cuda or cpu")


def fit(arguments: argparse.Namespace) -> None:
    if arguments.out.exists():
        raise EvtrackdError(f"{arguments.out} exists; choose another --out.")
    if arguments.scenes < FEWEST_SCENES:
        raise EvtrackdError(f"A fit needs at least {FEWEST_SCENES} scenes.")
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    weights = choose_weights(arguments.model)
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "mean.safetensors") if arguments.average_with else weights.path
        if arguments.average_with:
            average_weights(weights, choose_weights(arguments.average_with), model)
        fit_weights(model, arguments.out, arguments.scenes, arguments.seed, arguments.device, arguments.workers)
    print(f"Use it with: --model {arguments.out}")


def export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="for embed.onnx, step.onnx and config.json")
    options.add_weights_option(parser)


def export(arguments: argparse.Namespace) -> None:
    weights = choose_weights(arguments.model)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    files = {"config.json": (weights.config.model_dump_json(indent=2) + "\n").encode(), **export_onnx(weights)}
    for name, content in files.items():
        with (arguments.folder / name).open("xb") as file:
            file.write(content)
    print(f"Exported {weights.name} into {arguments.folder}")
