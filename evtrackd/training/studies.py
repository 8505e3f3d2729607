"""The paper's studies, as changes to the one network and the one recipe."""

from typing import NamedTuple


class Variant(NamedTuple):
    name: str
    network: dict[str, object]
    recipe: dict[str, float]
    paper_millions: float = 7.46  # of parameters


def _weights(iou: int, l1: int) -> Variant:
    return Variant(f"IoU {iou}, L1 {l1}", {}, {"iou_weight": iou, "l1_weight": l1})


STUDIES = {
    "loss-weights": [_weights(1, 2), _weights(1, 1), _weights(2, 1), _weights(1, 5)],  # Table II
    # Table IV, without row H, whose fusion block belongs to another tracker.
    "ablations": [
        Variant("A: target-aware only, no decoder", {"motion_aware": False, "target_decoders": 0}, {}, 4.30),
        Variant("B: motion-aware only", {"target_aware": False}, {}, 3.71),
        Variant("C: no self-attention in target-aware", {"target_attention": False}, {}, 7.07),
        Variant("D: no self-attention in motion-aware", {"motion_attention": False}, {}, 7.33),
        Variant("E: no self-attention", {"target_attention": False, "motion_attention": False}, {}, 6.93),
        Variant("F: target-aware only", {"motion_aware": False}, {}, 6.28),
        Variant("G: added, no decoder", {"target_decoders": 0}, {}, 5.48),
        Variant("I: no shortcut", {"shortcut": False}, {}),
        Variant("Whole", {}, {}),
    ],
}
