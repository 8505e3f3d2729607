"""Success and precision plots, and a dataset's statistics."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from evtrackd.evaluation.metrics import NORMALISED, OVERLAPS, PIXELS
from evtrackd.evaluation.report import Report
from evtrackd.formats.playback import Playback
from evtrackd.labels.datasets import Sequence


def plot_curves(report: Report, folder: Path) -> None:
    groups = {"all": report.curves()} | {
        name: report.curves(members) for name, members in sorted(report.attributes.items())
    }
    kinds = [
        ("success", OVERLAPS, "Overlap threshold", "AUC"),
        ("precision", PIXELS, "Centre error threshold (px)", "P20"),
        ("normalised", NORMALISED, "Normalised centre error threshold", "NP"),
    ]
    for kind, thresholds, label, score in kinds:
        figure = Figure((6, 4.5), layout="constrained")
        axes = figure.subplots()
        for name, curves in groups.items():
            style = {"color": "black", "linewidth": 2.5} if name == "all" else {"linewidth": 1}
            axes.plot(
                thresholds,
                getattr(curves, kind),
                label=f"{name} [{curves.scores()[score]:.1f}]".replace("$", r"\$"),
                **style,
            )  # type: ignore[arg-type]
        axes.set(xlabel=label, ylabel="Share of frames", ylim=(0, 1), title=f"{score}, protocol '{report.protocol}'")
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
        figure.savefig(folder / f"{kind}.png", dpi=130)


def plot_statistics(sequences: list[Sequence], path: Path) -> dict[str, float]:
    """Box centres, aspect ratios and event rates. Returns their medians."""
    boxes = np.vstack([sequence.boxes[sequence.present] for sequence in sequences])
    centres, aspects = boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 3] / boxes[:, 2]
    rates = [_events_per_ms(recording) for recording in {each.recording for each in sequences} if recording]
    figure = Figure((13, 3.8), layout="constrained")
    where, shape, rate = figure.subplots(1, 3)
    where.hist2d(*centres.T, bins=40, cmap="magma")
    where.invert_yaxis()
    where.set(title="Box centres", xlabel="x (px)", ylabel="y (px)")
    shape.hist(aspects, bins=40)
    shape.set(title="Aspect ratios", xlabel="height / width", ylabel="Labels")
    rate.hist(rates, bins=20)
    rate.set(title="Event rates", xlabel="events / ms", ylabel="Recordings")
    figure.savefig(path, dpi=130)
    medians = {"centre_x": centres[:, 0], "centre_y": centres[:, 1], "aspect": aspects, "events_per_ms": rates}
    return {"labels": len(boxes)} | {
        f"median_{name}": float(np.median(each)) for name, each in medians.items() if len(each)
    }


def _events_per_ms(recording: Path) -> float:
    playback, count, last_us = Playback(recording), 0, 0
    for chunk in playback.chunks():
        count, last_us = count + len(chunk), int(chunk["timestamp"][-1])
    return 1000 * count / max(last_us - playback.first_event_us(), 1000)
