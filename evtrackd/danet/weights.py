"""Weights files: fp16 safetensors that carry their own configuration. Nothing here unpickles."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors
from pydantic import ValidationError

from evtrackd.bundled import bundled
from evtrackd.danet.config import ModelConfig
from evtrackd.errors import EvtrackdError

if TYPE_CHECKING:
    from evtrackd.danet.network import DANet

FORMAT_VERSION = "1"


@dataclass(frozen=True)
class Weights:
    path: Path
    config: ModelConfig
    sha256: str

    @property
    def name(self) -> str:
        return self.path.stem

    def load(self) -> "DANet":
        from safetensors.torch import load_file

        from evtrackd.danet.network import DANet

        network = DANet(self.config)
        tensors = load_file(self.path)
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
    if not path.is_file():
        raise EvtrackdError(f"The model '{model}' is neither a file nor one of: {', '.join(['auto', *shipped])}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise EvtrackdError(f"{path} is not a whole safetensors file ({error}).") from None
    version = metadata.get("evtrackd_format")
    if version is None:
        raise EvtrackdError(f"{path} was not written by 'evtrackd train': it does not describe its network.")
    if version != FORMAT_VERSION:
        raise EvtrackdError(f"{path} has weights format {version}, which needs a newer evtrackd.")
    try:
        config = ModelConfig.model_validate_json(metadata.get("config", ""))
    except ValidationError as error:
        raise EvtrackdError(
            f"{path} describes a network that this evtrackd lacks: {error.errors()[0]['loc']}."
        ) from None
    return Weights(path, config, hashlib.sha256(path.read_bytes()).hexdigest())


def save_weights(network: "DANet", path: Path, recipe: str = "") -> None:
    from safetensors.torch import save

    tensors = {
        name: (tensor.clamp(-65504, 65504).half() if tensor.is_floating_point() else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    metadata = {"evtrackd_format": FORMAT_VERSION, "config": network.config.model_dump_json(), "recipe": recipe}
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(save(tensors, metadata))
    partial.replace(path)
