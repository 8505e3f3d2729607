"""`eval` and `stats`."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from evtrackd.cli import options
from evtrackd.errors import EvtrackdError
from evtrackd.evaluation.datasets import find_sequences
from evtrackd.evaluation.metrics import PROTOCOLS
from evtrackd.evaluation.one_pass import Report, score_results, score_simulated, score_tracker
from evtrackd.evaluation.plots import plot_curves, plot_statistics
from evtrackd.evaluation.simulated import SEQUENCES
from evtrackd.tracking.tracker import Tracker


def evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", help="a dataset, a labelled folder, or 'sim' for the simulated validation set")
    parser.add_argument("--protocol", choices=PROTOCOLS, help="pytracking for public datasets, otherwise present")
    parser.add_argument("--results", type=Path, metavar="DIR", help="score these SEQUENCE.txt files, not a model")
    parser.add_argument("--sequences", type=options.count, metavar="N", help="only the first N")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write scores, plots and result files here")
    options.add_model_options(parser)
    options.add_json_option(parser)


def evaluate(arguments: argparse.Namespace) -> None:
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
    report = _score(arguments)
    summary: dict[str, Any] = {
        "protocol": report.protocol,
        "mean": report.mean().scores(),
        "sequences": {name: curves.scores() for name, curves in report.sequences.items()},
        "attributes": {name: report.mean(members).scores() for name, members in sorted(report.attributes.items())},
        "checks": {
            name: {"percent": 100 * float(np.mean(kept)), "of": len(kept)}
            for name, kept in sorted(report.checks.items())
        },
    }
    if arguments.out:
        (arguments.out / "scores.json").write_text(json.dumps(summary, indent=2) + "\n")
        plot_curves(report, arguments.out)
        if not arguments.results:
            (arguments.out / "results").mkdir(exist_ok=True)
            for name, boxes in report.boxes.items():
                np.savetxt(arguments.out / "results" / f"{name}.txt", boxes, "%.3f", "\t")
    if arguments.json:
        print(json.dumps(summary))
        return
    rows = [*summary["sequences"].items(), *((f"[{name}]", row) for name, row in summary["attributes"].items())]
    print(f"Protocol '{report.protocol}': {PROTOCOLS[report.protocol]}.")
    print(options.table("sequence", [*rows, (f"mean of {len(report.sequences)}", summary["mean"])]))
    for name, check in summary["checks"].items():
        print(f"{name}: {check['percent']:.1f}% of {check['of']}")


def _score(arguments: argparse.Namespace) -> Report:
    def tracker() -> Tracker:
        return Tracker(arguments.model, arguments.device, arguments.threads, arguments.runtime)

    if arguments.data == "sim":
        if arguments.results:
            raise EvtrackdError("--results needs a dataset's folder, not 'sim'.")
        indices = tqdm(range(arguments.sequences or SEQUENCES), leave=False, disable=None)
        return score_simulated(tracker(), indices, arguments.protocol or "present")
    with tempfile.TemporaryDirectory() as scratch:
        sequences = find_sequences(Path(arguments.data), Path(scratch), "test")[: arguments.sequences]
        protocol = arguments.protocol or ("present" if sequences[0].layout == "evtrackd" else "pytracking")
        if arguments.results:
            return score_results(arguments.results, sequences, protocol)
        return score_tracker(tracker(), tqdm(sequences, leave=False, disable=None), protocol)


def stats_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a dataset or a labelled folder")
    parser.add_argument("--out", type=Path, default=Path("statistics.png"), metavar="OUT.png")


def stats(arguments: argparse.Namespace) -> None:
    if arguments.out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise EvtrackdError(f"{arguments.out} must end in .png, .pdf or .svg.")
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(plot_statistics(find_sequences(arguments.data, Path(scratch)), arguments.out), indent=2))
