"""How a DAVIS is set up."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Bias = Literal["On", "Off", "Diff", "Refractory", "Photoreceptor", "PhotoreceptorSourceFollower"]
CoarseFine = tuple[Annotated[int, Field(ge=0, le=7)], Annotated[int, Field(ge=0, le=255)]]


class DavisSettings(BaseModel):
    """What is left unset keeps the driver's default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    packet_interval_ms: float = Field(1.0, ge=0.125, le=10)
    frames: bool = True
    trigger_edges: Literal["both", "rising", "falling", "none"] = "both"
    background_filter_ms: float | None = Field(None, ge=0, le=1000)
    refractory_filter_ms: float | None = Field(None, ge=0, le=1000)
    biases: dict[Bias, CoarseFine] = {}
