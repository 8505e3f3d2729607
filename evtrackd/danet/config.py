"""Everything that a weights file says about itself."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

INPUT_CHANNELS = 5  # this window and the one before, each signed and unsigned, and the guide
HINTS = 10  # see tracking.follower
KERNEL_CELLS = 5


class Thresholds(BaseModel):
    """How the network's two scores become states; chosen on the simulated validation set."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    seen: float = Field(0.25, ge=0, le=1)  # from here a target is `tracking`
    held: float = Field(0.2, ge=0, le=1)  # below this the box is doubted, and soon `lost`
    found: float = Field(0.5, ge=0, le=1)  # what a candidate must score to end a search
    same: float = Field(0.62, ge=-1, le=1)  # and how like the target's its signature must be
    surely_same: float = Field(0.88, ge=-1, le=1)  # or this, where the target is not to be expected
    stranger: float = Field(0.7, ge=-1, le=1)  # what carries off a resting target's box is below this a passer-by


class ModelConfig(BaseModel):
    """The defaults are the paper's network."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    window_us: Literal[25000] = 25000
    representation: Literal["polarity-sum"] = "polarity-sum"
    clip: int = Field(4, ge=1, le=127)  # the input is the signed root of the sum, which saturates here
    template_px: int = Field(127, ge=40, le=512)
    search_px: int = Field(303, ge=64, le=1024)
    context: float = Field(4.0, ge=2, le=8)  # the search crop's side over the box's geometric mean

    backbone: Literal["resnet18", "compact"] = "resnet18"
    width: int = 128
    neck_layers: int = 3
    neck_stride: Literal[1, 2] = 2
    heads: int = 4
    feed_forward: int = 2048
    dropout: float = 0.1
    token_pooling: int = 1  # attention runs on cells pooled by this factor
    target_encoders: int = 3
    target_decoders: int = 3
    motion_encoders: int = 2
    # What the paper's ablations leave out.
    target_aware: bool = True
    motion_aware: bool = True
    target_attention: bool = True
    motion_attention: bool = True
    shortcut: bool = True

    head_channels: tuple[int, ...] = (128, 64, 32, 16)
    memory_channels: int = 0  # carried from window to window; the paper has none
    match_reach: int = 0  # shifts each way at which a window is matched with the last; the paper has none
    match_pooling: Literal[2, 4] = 2  # crop pixels to such a shift
    signature_size: int = 0  # of the vector that tells one object from another; the paper has none

    thresholds: Thresholds = Thresholds()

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
        return self.width, KERNEL_CELLS, KERNEL_CELLS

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
    ),
}
