"""The one judgement of whether a box is on its target: a small recurrent network over each window's evidence.

It remembers, because a box that has passed to another object looks wrong only at the moment of passing. It is fitted
to each tracking network in closed loop (see training.judging), and stored with that network's weights.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.tracking.evidence import FEATURES, feature_index

FEATURE_WIDTH, STATE_WIDTH = 48, 24
ON_TARGET, SHOWING, LOG_SIGMAS = 0, 1, slice(2, 4)  # its outputs; sigmas are in box sizes
OLDER_FEATURES = feature_index("braked"), feature_index("flare")  # all that weights formats 2 and 3 knew
EVIDENCE_WEIGHTS = "features.weight", "verdict.weight"


def _shapes(features: int) -> dict[str, tuple[int, ...]]:
    return {
        "features.weight": (FEATURE_WIDTH, features),
        "features.bias": (FEATURE_WIDTH,),
        "memory.weight_ih_l0": (3 * STATE_WIDTH, FEATURE_WIDTH),
        "memory.bias_ih_l0": (3 * STATE_WIDTH,),
        "memory.weight_hh_l0": (3 * STATE_WIDTH, STATE_WIDTH),
        "memory.bias_hh_l0": (3 * STATE_WIDTH,),
        "verdict.weight": (4, features + FEATURE_WIDTH + STATE_WIDTH),
        "verdict.bias": (4,),
    }


SHAPES = _shapes(len(FEATURES))


class Verdict(NamedTuple):
    belief: float  # that the box is on the target
    showing: float  # the chance that the target makes events in this window, if it is
    sigma: tuple[float, float]  # of the centre, in box sizes
    state: np.ndarray

    @classmethod
    def given(cls, showing: bool) -> "Verdict":
        """On a box that somebody drew."""
        return cls(1.0, float(showing), (0.04, 0.04), np.zeros(STATE_WIDTH, np.float32))


class Judge:
    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        shapes = {name: tensor.shape for name, tensor in tensors.items()}
        if known := next((count for count in OLDER_FEATURES if shapes == _shapes(count)), None):
            later = [known] * (len(FEATURES) - known)  # it gives no weight to the evidence that came after it
            tensors = {**tensors, **{name: np.insert(tensors[name], later, 0, 1) for name in EVIDENCE_WEIGHTS}}
        elif shapes != SHAPES:
            raise EvtrackdError("The weights' judge is damaged: its tensors have the wrong shapes.")
        self.tensors = {name: tensors[name].astype(np.float32) for name in SHAPES}

    @classmethod
    def unfitted(cls) -> "Judge":
        """It takes the network's own two scores at their word."""
        tensors = {name: np.zeros(shape, np.float32) for name, shape in SHAPES.items()}
        tensors["verdict.weight"][[ON_TARGET, SHOWING], [feature_index("held"), feature_index("seen")]] = 4
        tensors["verdict.bias"][LOG_SIGMAS] = math.log(0.08)
        return cls(tensors)

    def weigh(self, evidence: np.ndarray, state: np.ndarray) -> Verdict:
        """One step of a GRU, as torch defines it."""
        weights, biases, inputs, input_biases, loop, loop_biases, outputs, output_biases = self.tensors.values()
        features = np.maximum(weights @ evidence + biases, 0)
        new, old = (inputs @ features + input_biases).reshape(3, -1), (loop @ state + loop_biases).reshape(3, -1)
        reset, keep = 0.5 + 0.5 * np.tanh((new[:2] + old[:2]) / 2)
        proposal = np.tanh(new[2] + reset * old[2])
        state = proposal + keep * (state - proposal)
        on_target, showing, x, y = (outputs @ np.concatenate([evidence, features, state]) + output_biases).tolist()
        return Verdict(_sigmoid(on_target), _sigmoid(showing), (math.exp(min(x, 3)), math.exp(min(y, 3))), state)


def _sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
