"""How a network is trained."""

import math
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    architecture: Literal["danet-s", "danet", "paper"] = "danet-s"
    imagenet: bool = False  # start the backbone from timm/resnet18.a1_in1k
    steps: int = Field(29_000, ge=1)
    batch: int = Field(16, ge=2)  # roll-outs in a step, per process
    unroll: int = Field(4, ge=1, le=8)  # windows of each; gradients flow back through the memory
    passes: int = Field(2, ge=1)  # times that each of those windows is learnt from
    optimizer: Literal["muon", "sgd"] = "muon"
    learning_rate: float = Field(3e-3, gt=0)
    weight_decay: float = Field(0.03, ge=0)
    warm_up: float = Field(0.005, ge=0, lt=1)  # shares of the run
    cool_down: float = Field(0.5, gt=0, le=1)
    iou_weight: float = Field(3.0, ge=0)
    l1_weight: float = Field(5.0, ge=0)
    heat_weight: float = Field(0.5, ge=0)  # 0 leaves only the paper's loss on the final box
    score_weight: float = Field(1.0, ge=0)
    search_share: float = Field(0.3, ge=0, le=1)  # of roll-outs, which are much the shorter kind
    simulated_share: float = Field(0.25, ge=0, le=1)  # of the clips, when there are recordings too
    keep_statistics: bool = False  # of batch normalisation, which a few recordings would pull far off
    samples_per_clip: int = Field(300, ge=1)
    judge_scenes: int = Field(900, ge=0)  # the most that the judge is fitted to at the end

    def learning_rate_at(self, progress: float) -> float:
        warming = min(1.0, 1e-4 + progress / self.warm_up) if self.warm_up else 1.0
        cooling = max(0.0, 1 - (1 - progress) / self.cool_down)
        return self.learning_rate * warming * (1 + math.cos(math.pi * cooling)) / 2


RECIPES = {
    "danet-s": Recipe(),
    "danet": Recipe(
        architecture="danet",
        imagenet=True,
        steps=3000,
        batch=12,
        unroll=1,
        learning_rate=1e-3,
        warm_up=0.02,
        cool_down=0.8,
        search_share=0.3,
        samples_per_clip=60,
        judge_scenes=120,
    ),
    "fine-tune": Recipe(steps=1500, learning_rate=2e-4, warm_up=0.05, cool_down=0.95, keep_statistics=True),
    # 20 epochs of 300,000 pairs, the first of them a warm-up.
    "paper": Recipe(
        architecture="paper",
        imagenet=True,
        steps=46_875,
        batch=128,
        unroll=1,
        passes=1,
        optimizer="sgd",
        learning_rate=8e-2,
        weight_decay=1e-4,
        warm_up=0.05,
        cool_down=0.95,
        iou_weight=1.0,
        heat_weight=0.0,
        simulated_share=0.0,
    ),
}
