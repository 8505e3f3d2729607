"""Fits a judge and its thresholds to the evidence and the truth of whole runs."""

import copy
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from evtrackd.tracking.evidence import FEATURES, feature_index
from evtrackd.tracking.judge import FEATURE_WIDTH, LOG_SIGMAS, ON_TARGET, SHOWING, STATE_WIDTH, Judge
from evtrackd.tracking.parameters import Parameters
from evtrackd.training import judge_runs
from evtrackd.training.judge_runs import Chain

LENGTHS = (0, 2, 12, 60, 400)  # chains of like length are padded together
WINDOWS_PER_STEP = 4000
EPOCHS = 25
OFF, ON = 0.1, 0.35  # IoU; between them a box is partly on its target
WITHIN_TWO_SIGMAS = 0.955  # of the errors along one axis
STRAYED_WEIGHT = 0.03  # a slight doubt that the box is on its target is for `confidence` to tell, and not for sigma
CENTRE_DOUBT = 0.03  # box sizes; two people's boxes differ by so much
EVIDENCE_NOISE = 0.12  # real scenes are not the simulator's, so no fine point of the evidence may decide
MISSED_SHARE = 0.03  # of the windows with a good box, which may be doubted so that fewer bad ones pass


class _Network(nn.Module):
    """`tracking.judge.Judge`, over whole chains."""

    def __init__(self, judge: Judge) -> None:
        super().__init__()
        self.features = nn.Linear(len(FEATURES), FEATURE_WIDTH)
        self.memory = nn.GRU(FEATURE_WIDTH, STATE_WIDTH)
        self.verdict = nn.Linear(len(FEATURES) + FEATURE_WIDTH + STATE_WIDTH, 4)
        known = {
            name: torch.from_numpy(each) for name, each in judge.tensors.items() if "verdict" in name or each.any()
        }
        self.load_state_dict(known, strict=False)  # an unfitted judge's zeros would never learn

    def forward(self, evidence: Tensor) -> Tensor:
        features = self.features(evidence).relu()
        states, _ = self.memory(functional.dropout(features, 0.1, self.training))
        return self.verdict(torch.cat([evidence, features, states], 2))


def fit_judge(judge: Judge, fitting: list[Chain], held_out: list[Chain], seed: int) -> Judge:
    """The epoch that does best on `held_out`; that may be the judge as it came."""
    torch.manual_seed(seed)
    rng, network = np.random.default_rng(seed), _Network(judge)
    groups, checks = _padded(fitting), _padded(held_out)
    steps = max(sum(len(chain.truth) for chain in fitting) // WINDOWS_PER_STEP, 1)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, EPOCHS * steps, pct_start=0.1)

    def check() -> tuple[float, dict[str, Tensor]]:
        with torch.no_grad():
            loss = sum(float(_loss(network.eval()(evidence), evidence, truth)) for evidence, truth in checks)
        return loss, copy.deepcopy(network.state_dict())

    best = check()
    for _ in range(EPOCHS):
        network.train()
        for _ in range(steps):
            optimizer.zero_grad()
            for evidence, truth in groups:
                some = rng.integers(truth.shape[1], size=-(-truth.shape[1] // steps))
                noise = EVIDENCE_NOISE * (torch.randn_like(evidence[:, some]) + torch.randn_like(evidence[:1, some]))
                verdicts = network(evidence[:, some] + noise)
                (_loss(verdicts, evidence[:, some], truth[:, some]) / WINDOWS_PER_STEP).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            schedule.step()
        best = min(best, check(), key=lambda each: each[0])
    return Judge({name: tensor.numpy() for name, tensor in best[1].items()})


def fit_thresholds(parameters: Parameters, judge: Judge, chains: list[Chain]) -> Parameters:
    network, beliefs, showings = _Network(judge).eval(), [], []
    for evidence, truth in _padded(chains):
        with torch.no_grad():
            chances = network(evidence).sigmoid()
        followed = evidence[..., feature_index("candidate")] == 0
        good = chances[followed & (truth[..., judge_runs.OVERLAP] > 0.5) & (truth[..., judge_runs.SHOWING] > 0)]
        beliefs += good[:, ON_TARGET].tolist()
        showings += good[:, SHOWING].tolist()
    if not beliefs:
        return parameters
    fitted = {
        "tracking_belief": np.clip(np.quantile(beliefs, MISSED_SHARE), 0.3, parameters.trusted_belief),
        "showing_chance": np.clip(np.quantile(showings, MISSED_SHARE / 100), 0.05, 0.3),
    }
    return parameters.model_copy(update={name: round(float(value), 3) for name, value in fitted.items()})


def _padded(chains: list[Chain]) -> list[tuple[Tensor, Tensor]]:
    """Evidence and truth as windows x chains x columns. The truth's padding is NaN."""
    groups = [[chain for chain in chains if low < len(chain.truth) <= high] for low, high in pairwise(LENGTHS)]
    return [
        (
            pad_sequence([torch.from_numpy(chain.evidence) for chain in group]),
            pad_sequence([torch.from_numpy(chain.truth) for chain in group], padding_value=np.nan),
        )
        for group in groups
        if group
    ]


def _loss(verdicts: Tensor, evidence: Tensor, truth: Tensor) -> Tensor:
    """Summed over the windows."""
    real = ~truth[..., judge_runs.OVERLAP].isnan()
    verdicts, evidence, truth = verdicts[real], evidence[real], truth[real]
    on_target = ((truth[:, judge_runs.OVERLAP] - OFF) / (ON - OFF)).clamp(0, 1)
    entropy = functional.binary_cross_entropy_with_logits
    loss = entropy(verdicts[:, ON_TARGET], on_target, reduction="sum")
    loss = loss + 0.3 * entropy(verdicts[:, SHOWING], truth[:, judge_runs.SHOWING], on_target, reduction="sum")

    # Errors have heavy tails, so sigma is fitted as half of a quantile, and not as a root mean square.
    errors = truth[:, judge_runs.ERRORS]
    published = ~errors[:, 0].isnan() & ((evidence[:, feature_index("candidate")] == 0) | (on_target > 0.5))
    weights = on_target[published, None].clamp(min=STRAYED_WEIGHT)
    errors = errors[published] + CENTRE_DOUBT * torch.randn_like(errors[published])
    excess = (errors.abs() / 2 + 1e-3).log() - verdicts[published, LOG_SIGMAS]
    return loss + (weights * torch.maximum(WITHIN_TWO_SIGMAS * excess, (WITHIN_TWO_SIGMAS - 1) * excess)).sum()
