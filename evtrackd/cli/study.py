"""`study`."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from evtrackd.cli import options
from evtrackd.cli.train import add_training_options, clips_from, run_from, training_sequences
from evtrackd.evaluation.recorded import MOST_STARTS, score_tracker
from evtrackd.evaluation.simulated import SEQUENCES, score_simulated
from evtrackd.labels.datasets import find_sequences
from evtrackd.tracking.tracker import Tracker
from evtrackd.training import loop
from evtrackd.training.finishing import finish
from evtrackd.training.studies import STUDIES


def study_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=STUDIES)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the weights; again, it resumes")
    parser.add_argument("--test", type=Path, metavar="DIR", help="to score on; by default the simulated validation set")
    parser.add_argument("--sequences", type=options.count, metavar="N", help="score on only the first N")
    add_training_options(parser)


def study(arguments: argparse.Namespace) -> None:
    plain, rows = run_from(arguments), []
    with tempfile.TemporaryDirectory() as scratch:
        clips = clips_from(plain, training_sequences(arguments, Path(scratch)))
        sequences = find_sequences(arguments.test, Path(scratch), "test") if arguments.test else None
        for number, variant in enumerate(STUDIES[arguments.name]):
            run = replace(
                plain,
                recipe=plain.recipe.model_copy(update=variant.recipe),
                config=variant.config(plain.config),
                out=arguments.out / f"{arguments.name}-{number}.safetensors",
            )
            loop.train(run, clips)
            finish(run, [])
            tracker = Tracker(run.out, run.device, arguments.threads, "torch")
            report = (
                score_tracker(tracker, sequences[: arguments.sequences], "present", MOST_STARTS)
                if sequences
                else score_simulated(tracker, range(arguments.sequences or SEQUENCES), "present")
            )
            millions = sum(weight.numel() for weight in tracker.backend.weights.load().parameters()) / 1e6
            rows.append((variant.name, report.scores() | {"Params/M": millions}))
    print(options.table("variant", rows))
