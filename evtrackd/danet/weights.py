"""Weights files: fp16 safetensors that carry their configuration and all that was fitted. Nothing here unpickles."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from evtrackd.bundled import bundled
from evtrackd.danet.config import ModelConfig
from evtrackd.errors import EvtrackdError

if TYPE_CHECKING:
    from evtrackd.danet.network import DANet

FORMAT_VERSION = "4"
JUDGE_PREFIX = "judge."
FORMAT_1_JUDGE = "judges/format-1.safetensors"  # fitted to the network that those files were made from

Range = tuple[Annotated[FiniteFloat, Field(le=0)], Annotated[FiniteFloat, Field(ge=0)]]


@dataclass(frozen=True)
class Weights:
    path: Path
    config: ModelConfig
    sha256: str
    parameters: str  # JSON, for the tracker
    judge: dict[str, np.ndarray]  # empty until one is fitted
    history: dict[str, Any]  # how it was trained
    ranges: list[Range]  # of the features that a CPU rounds to int8; without them it rounds nothing

    @property
    def name(self) -> str:
        return self.path.stem

    def load(self) -> "DANet":
        from safetensors.torch import load_file

        from evtrackd.danet.network import DANet

        network = DANet(self.config)
        tensors = {name: each for name, each in load_file(self.path).items() if not name.startswith(JUDGE_PREFIX)}
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise EvtrackdError(f"{self.path} is damaged: some of its weights are not finite.")
        try:
            network.load_state_dict(tensors)
        except RuntimeError:
            raise EvtrackdError(f"{self.path} is damaged: its tensors do not fit the network it describes.") from None
        return network.eval()


def open_weights(model: str | os.PathLike[str]) -> Weights:
    """`model` is the name of a shipped model or the path of a weights file."""
    shipped = {path.stem: path for path in sorted(bundled("models").glob("*.safetensors"))}
    path = shipped.get(str(model), Path(model).expanduser())
    if str(model) == "danet-s-grey" and not path.is_file():
        raise EvtrackdError("danet-s-grey is gone: the default model uses grey frames by itself, so leave --model out.")
    if not path.is_file():
        raise EvtrackdError(f"The model '{model}' is neither a file nor one of: {', '.join(['auto', *shipped])}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            names = [name for name in file.keys() if name.startswith(JUDGE_PREFIX)]  # noqa: SIM118
            judge = {name.removeprefix(JUDGE_PREFIX): file.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise EvtrackdError(f"{path} is not a whole safetensors file ({error}).") from None
    version = metadata.get("evtrackd_format")
    if version is None:
        raise EvtrackdError(f"{path} was not written by 'evtrackd train': it does not describe its network.")
    if version not in ("1", "2", "3", FORMAT_VERSION):
        raise EvtrackdError(f"{path} has weights format {version}, which needs a newer evtrackd.")
    try:
        config, history = parse_config(metadata.get("config", "")), json.loads(metadata.get("recipe") or "{}")
    except ValueError as error:
        cause = error.errors()[0]["loc"] if isinstance(error, ValidationError) else error
        raise EvtrackdError(f"{path} describes a network that this evtrackd lacks: {cause}.") from None
    if version == "1":
        judge = safetensors.numpy.load_file(bundled("models") / FORMAT_1_JUDGE)
    try:
        ranges = TypeAdapter(list[Range]).validate_json(metadata.get("ranges", "[]"))
    except ValidationError:
        raise EvtrackdError(f"{path} is damaged: its int8 ranges are not pairs of numbers round zero.") from None
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    return Weights(path, config, sha256, metadata.get("parameters", "{}"), judge, history, ranges)


def parse_config(text: str) -> ModelConfig:
    """Format 1 kept thresholds here, for scores that the judge weighs now."""
    fields = json.loads(text)
    if isinstance(fields, dict):
        fields.pop("thresholds", None)
    return ModelConfig.model_validate(fields)


def save_weights(
    network: "DANet",
    path: Path,
    history: dict[str, Any] | None = None,
    parameters: str = "{}",
    judge: dict[str, np.ndarray] | None = None,
    ranges: Sequence[Range] = (),
) -> None:
    tensors = {
        name: (tensor.clamp(-65504, 65504).half() if tensor.is_floating_point() else tensor).cpu().contiguous().numpy()
        for name, tensor in network.state_dict().items()
    }
    tensors |= {JUDGE_PREFIX + name: tensor.astype(np.float16) for name, tensor in (judge or {}).items()}
    config, recipe = network.config.model_dump_json(), json.dumps(history or {})
    metadata = {"evtrackd_format": FORMAT_VERSION, "config": config, "parameters": parameters, "recipe": recipe}
    metadata["ranges"] = json.dumps(list(ranges))
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(safetensors.numpy.save(tensors, metadata))
    partial.replace(path)
