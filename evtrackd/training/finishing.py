"""What follows a run's last step: its own judge, and a check that a fine-tune has done no harm."""

import logging
from pathlib import Path

from evtrackd.danet.weights import open_weights, save_weights
from evtrackd.evaluation.recorded import score_tracker
from evtrackd.evaluation.report import compare
from evtrackd.labels.datasets import Sequence
from evtrackd.tracking.tracker import Tracker
from evtrackd.training.fitting import FEWEST_SCENES, fit_weights
from evtrackd.training.loop import Run

log = logging.getLogger(__name__)

STEPS_PER_SCENE = 25  # so that fitting takes about a fifth as long as the training did
CHECKED_SEQUENCES, CHECKED_STARTS = 8, 6
TOLERATED_AUC = 1.0


def finish(run: Run, sequences: list[Sequence]) -> None:
    history = open_weights(run.out).history
    if history.get("finished"):
        return
    # After only a few steps the network is still the one that its inherited judge was fitted to.
    scenes = min(run.recipe.judge_scenes, history["steps"] * history["processes"] // STEPS_PER_SCENE)
    if scenes >= FEWEST_SCENES:
        fit_weights(run.out, run.out, scenes, run.seed, run.device, run.workers)
    kept = run.out
    if run.init and _has_done_harm(run, Path(run.init), sequences):
        log.warning(
            "The fine-tuned weights track your recordings worse, so %s keeps those that it began with.", run.out
        )
        kept = Path(run.init)
    weights = open_weights(kept)
    fitted = weights.parameters, weights.judge, weights.ranges
    save_weights(weights.load(), run.out, weights.history | {"finished": True}, *fitted)


def _has_done_harm(run: Run, init: Path, sequences: list[Sequence]) -> bool:
    scorable = [each for each in sequences if each.has_drawn_labels_to_score]
    if not scorable or open_weights(init).config != run.config:
        return False
    some = scorable[:: -(-len(scorable) // CHECKED_SEQUENCES)]
    reports = (score_tracker(Tracker(model, run.device), some, "present", CHECKED_STARTS) for model in (run.out, init))
    return compare(*reports).difference < -TOLERATED_AUC
