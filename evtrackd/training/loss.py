"""The paper's box loss (equation 19), with terms for the heat map and the two scores."""

import torch
from torch import Tensor
from torch.nn import functional

from evtrackd.danet.hints import SHAPE
from evtrackd.danet.network import DANet, Prediction
from evtrackd.training.recipes import Recipe
from evtrackd.training.rollouts import ACTIVE, IN_CROP, SEEING_IOU


def overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes that hold cx, cy, w, h along dimension 1."""
    a_low, a_high, b_low, b_high = (box[:, :2] + sign * box[:, 2:] / 2 for box in (a, b) for sign in (-1, 1))
    shared = _area((torch.minimum(a_high, b_high) - torch.maximum(a_low, b_low)).relu())
    hull = _area(torch.maximum(a_high, b_high) - torch.minimum(a_low, b_low))
    union = _area(a[:, 2:]) + _area(b[:, 2:]) - shared
    return shared / union, shared / union - 1 + union / hull


def _area(sides: Tensor) -> Tensor:
    return sides[:, 0] * sides[:, 1]


def tracking_loss(
    network: DANet, recipe: Recipe, prediction: Prediction, truth: Tensor, hints: Tensor
) -> tuple[Tensor, Tensor]:
    """The loss, and each sample's IoU. `truth` has the rows of `Rollout.truth`."""
    in_crop, active = truth[:, IN_CROP], truth[:, ACTIVE]
    last_size = hints[:, SHAPE, None].exp() / network.config.context

    def in_crop_sides(answers: Tensor) -> Tensor:
        return torch.cat([answers[:, :2], last_size * answers[:, 2:].clamp(-3, 3).exp()], 1)

    wanted = in_crop_sides(truth[:, :4, None])
    boxes = in_crop_sides(torch.cat([prediction.box[..., None], prediction.cell_boxes], 2))  # the answer, then cells
    iou, generalised = overlaps(boxes, wanted)
    box_loss = recipe.iou_weight * (1 - generalised) + recipe.l1_weight * (boxes - wanted).abs().mean(1)

    distances = (network.head.anchors - wanted[:, :2]).square().sum(1) / network.config.cell_size**2
    near = (-distances / (2 * 0.6**2)).softmax(1)
    per_cell = recipe.heat_weight * -(near * prediction.heat.log_softmax(1)).sum(1) + (near * box_loss[:, 1:]).sum(1)
    placing = box_loss[:, 0] + (per_cell if recipe.heat_weight else 0)

    overlap = iou[:, 0].detach() * in_crop
    held = ((overlap - 0.1) / 0.3).clamp(0, 1)
    scoring = functional.binary_cross_entropy_with_logits(prediction.scores, torch.stack([held, held * active], 1))
    if network.head.errors:  # the likelihood under a Laplace distribution
        missed = (prediction.box[:, :2].detach() - truth[:, :2]).abs() + 0.002
        errors = prediction.errors.clamp(-7, 0)
        scoring = scoring + 0.1 * (held * (missed / errors.exp() + errors + 4).mean(1)).mean()
    return (placing * in_crop * (0.5 + 0.5 * active)).mean() + recipe.score_weight * scoring, overlap


def silhouette_loss(logits: Tensor, silhouettes: Tensor, in_crop: Tensor) -> Tensor:
    """Every pixel teaches what belongs to the target, where a box gives four numbers."""
    known = (silhouettes >= 0) * in_crop[:, None, None]
    return 8 * functional.binary_cross_entropy_with_logits(
        functional.pixel_shuffle(logits, 2)[:, 0].float(), silhouettes.relu(), known
    )


def signature_loss(signatures: Tensor, references: Tensor, kinship: Tensor, truth: Tensor, overlap: Tensor) -> Tensor:
    """`references` and `kinship` are those of `Rollout.known_signatures`."""
    logits = 10 * ((references * signatures[:, None]).sum(2) - 0.5)
    sees, astray = ((truth[:, ACTIVE] > 0) & (overlap > SEEING_IOU))[:, None], (overlap == 0)[:, None]
    same, different = sees & (kinship > 0), (sees & (kinship < 0)) | (astray & (kinship > 0))
    # Each sample's one true pair weighs as much as all its false ones.
    weights = same + different / different.sum(1, keepdim=True).clamp(min=1)
    return functional.binary_cross_entropy_with_logits(logits, same.float(), weights, reduction="sum") / len(same)
