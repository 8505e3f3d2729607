"""Everything that a weights file says about itself."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from evtrackd.danet.hints import BASIC, CUE_PLANES, Hints
from evtrackd.events.frames import WINDOW_US, Binning, Representation

KERNEL_CELLS = 5

Input = Literal["events", "frames", "both"]
Layers = Annotated[int, Field(ge=0, le=12)]
Size = Annotated[int, Field(ge=0, le=512)]


class ModelConfig(BaseModel):
    """The defaults are the paper's network."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    window_us: int = Field(WINDOW_US, ge=2000, le=50_000)
    representation: Representation = "polarity-sum"
    target_input: Input = "events"  # the target-aware network's; "frames" are the camera's grey ones
    motion_input: Input = "events"
    clip: int = Field(4, ge=1, le=127)  # the input is the signed root of the sum, which saturates here
    template_px: int = Field(127, ge=40, le=512)
    search_px: int = Field(303, ge=64, le=1024)
    context: float = Field(4.0, ge=2, le=8)  # the search crop's side over the box's geometric mean

    backbone: str = Field("resnet18", pattern=r"^(resnet18|compact|timm/\w+)$")
    width: int = Field(128, ge=8, le=1024)
    neck_layers: int = Field(3, ge=1, le=8)
    neck_stride: int = Field(2, ge=1, le=2)
    heads: int = Field(4, ge=1)
    feed_forward: int = Field(2048, ge=1, le=8192)
    dropout: float = Field(0.1, ge=0, lt=1)
    token_pooling: int = Field(1, ge=1)  # attention runs on cells pooled by this factor
    target_encoders: Layers = 3
    target_decoders: Layers = 3
    motion_encoders: Layers = 2
    # What the paper's ablations leave out.
    target_aware: bool = True
    motion_aware: bool = True
    target_attention: bool = True
    motion_attention: bool = True
    shortcut: bool = True
    cross_attention: bool = False  # TransT's fusion in the target-aware network's place

    head_channels: tuple[PositiveInt, ...] = (128, 64, 32, 16)
    memory_channels: Size = 0  # carried from window to window; the paper has none
    match_reach: Layers = 0  # shifts each way at which a window is matched with the last; the paper has none
    match_pooling: int = Field(2, ge=2, le=4, multiple_of=2)  # crop pixels to such a shift
    signature_size: Size = 0  # of the vector that tells one object from another; the paper has none
    cues: bool = False  # running means and grey frames' correlation maps go in too; the paper has none
    short_steps: bool = False  # it was trained on parts of windows too, and gets them when things move fast

    @model_validator(mode="after")
    def _can_be_built(self) -> "ModelConfig":
        shrinks = self.neck_stride == 2
        rules = {
            "window_us must divide a second": not 1_000_000 % self.window_us,
            "one of target_aware and motion_aware is needed": self.target_aware or self.motion_aware,
            "heads must divide width": not self.width % self.heads,
            "neck_stride 2 needs two or more neck_layers": not shrinks or self.neck_layers > 1,
            "neck_stride 2 needs a template_px of 97 or more": not shrinks or self.template_px >= 97,
            "memory and a signature need neck_stride 1": not (
                shrinks and (self.memory_channels or self.signature_size)
            ),
            "cues need the compact backbone": not self.cues or self.backbone == "compact",
            f"token_pooling must divide the {self.cells} cells": not self.cells % self.token_pooling,
            "matching and cues need a search_px of a multiple of 8, or 1 less": -self.search_px % 8 < 2
            or not (self.match_reach or self.cues),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise ValueError("; ".join(broken))
        return self

    @property
    def binning(self) -> Binning:
        return Binning(self.window_us, self.representation)

    @property
    def uses_grey(self) -> bool:
        return self.cues or self.fuses_grey

    @property
    def fuses_grey(self) -> bool:
        """Whether grey frames have a backbone of their own, as in the paper."""
        return (self.target_input, self.motion_input) != ("events", "events")

    @property
    def event_channels(self) -> int:
        """Each plane of this window and of the one before, signed and unsigned, and then the guide."""
        return 4 * self.binning.planes + 1

    @property
    def channels(self) -> int:
        """Of a crop. The grey frame and its freshness come last."""
        return self.event_channels + 2 * self.fuses_grey

    @property
    def hint_count(self) -> int:
        return len(Hints._fields) if self.cues else BASIC.stop

    @property
    def cue_shape(self) -> tuple[int, int, int]:
        return (CUE_PLANES, 4 * self.feature_cells, 4 * self.feature_cells) if self.cues else (1, 1, 1)

    @property
    def feature_cells(self) -> int:
        """The side of the backbone's output."""
        return -(-self.search_px // 8)

    @property
    def cells(self) -> int:
        """The heat map's side."""
        return self.feature_cells if self.neck_stride == 1 else -(-self.feature_cells // 2) - 2

    @property
    def cell_size(self) -> float:
        """A cell's side as a share of the search crop's."""
        return 8 * self.neck_stride / self.search_px

    @property
    def kernel_shape(self) -> tuple[int, int, int]:
        # With grey frames there are two kernels: the first is for windows that lack one.
        return self.width * (1 + self.fuses_grey), KERNEL_CELLS, KERNEL_CELLS

    @property
    def memory_shape(self) -> tuple[int, int, int]:
        # A network with no memory passes one idle channel along, so that all have the same inputs.
        return max(self.memory_channels, 1), self.cells, self.cells


ARCHITECTURES = {
    "paper": ModelConfig(),
    "danet": ModelConfig(match_reach=4, match_pooling=4),
    "danet-s": ModelConfig(
        template_px=56,
        search_px=96,
        context=3.4,
        backbone="compact",
        width=64,
        neck_layers=1,
        neck_stride=1,
        heads=2,
        feed_forward=128,
        dropout=0.0,
        token_pooling=2,
        target_encoders=1,
        target_decoders=1,
        motion_encoders=1,
        head_channels=(32, 32),
        memory_channels=32,
        match_reach=4,
        signature_size=32,
        cues=True,
        short_steps=True,
    ),
}
