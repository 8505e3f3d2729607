"""The paper's studies, as changes to the one network and the one recipe."""

from typing import NamedTuple

from evtrackd.danet.config import ModelConfig


class Variant(NamedTuple):
    name: str
    network: dict[str, object]
    recipe: dict[str, float]
    paper_millions: float | None = 7.46  # of parameters, where the paper says

    def config(self, plain: ModelConfig) -> ModelConfig:
        """Cues are ours, and bring grey frames in by another door, so a study of inputs or backbones goes without."""
        keeps_cues = plain.cues and not {"backbone", "target_input"} & set(self.network)
        return plain.model_copy(update={"cues": keeps_cues} | self.network)


def _weights(iou: int, l1: int) -> Variant:
    return Variant(f"IoU {iou}, L1 {l1}", {}, {"iou_weight": iou, "l1_weight": l1})


def _backbone(name: str, millions: float) -> Variant:
    return Variant(name, {"backbone": name}, {}, millions)


def _inputs(target: str, motion: str) -> Variant:
    return Variant(f"target: {target}, motion: {motion}", {"target_input": target, "motion_input": motion}, {}, None)


STUDIES = {
    "loss-weights": [_weights(1, 2), _weights(1, 1), _weights(2, 1), _weights(1, 5)],  # Table II
    "ablations": [  # Table IV
        Variant("A: target-aware only, no decoder", {"motion_aware": False, "target_decoders": 0}, {}, 4.30),
        Variant("B: motion-aware only", {"target_aware": False}, {}, 3.71),
        Variant("C: no self-attention in target-aware", {"target_attention": False}, {}, 7.07),
        Variant("D: no self-attention in motion-aware", {"motion_attention": False}, {}, 7.33),
        Variant("E: no self-attention", {"target_attention": False, "motion_attention": False}, {}, 6.93),
        Variant("F: target-aware only", {"motion_aware": False}, {}, 6.28),
        Variant("G: added, no decoder", {"target_decoders": 0}, {}, 5.48),
        Variant("H: TransT's ECA and CFA", {"cross_attention": True, "motion_aware": False}, {}, 5.75),
        Variant("I: no shortcut", {"shortcut": False}, {}),
        Variant("Whole", {}, {}),
    ],
    "backbones": [  # Table V, without AlexNet, which timm lacks
        _backbone("timm/vgg19", 25.19),
        _backbone("timm/resnet34", 8.13),
        _backbone("timm/resnet50", 18.81),
        _backbone("timm/resnext50_32x4d", 18.78),
        _backbone("resnet18", 7.46),
    ],
    "representations": [  # Table VI
        Variant(name, {"representation": name}, {}) for name in ("event-count", "voxel-grid", "polarity-sum")
    ],
    "windows": [  # Figure 12
        Variant(f"{hertz} Hz", {"window_us": 1_000_000 // hertz}, {}) for hertz in (20, 40, 80, 125, 250)
    ],
    "fusion": [  # Table VII
        _inputs("frames", "frames"),
        Variant("events alone", {"target_input": "events", "motion_input": "events"}, {}),
        _inputs("both", "both"),
        _inputs("both", "events"),
        _inputs("frames", "both"),
    ],
}
