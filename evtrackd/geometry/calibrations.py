"""Calibration files as DV, Kalibr and ROS write them."""

import json
import time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml
from pydantic import ValidationError

from evtrackd.errors import EvtrackdError
from evtrackd.formats.aedat4.container import THE_ONLY_CAMERA
from evtrackd.geometry.lens import Lens
from evtrackd.protocol import explain
from evtrackd.text import read_text

MODELS = {
    "radial-tangential": ("radialtangential", "radtan", "plumb_bob", "rational_polynomial", "none"),
    "equidistant": ("equidistant", "equi", "fisheye"),
}


def read_calibration(path: Path, camera: str | None = None) -> Lens:
    cameras = _read_cameras(path)
    chosen = [lens for key, lens in cameras.items() if camera in (None, key, lens.name)]
    if len(chosen) != 1:
        raise EvtrackdError(f"{path} has the cameras {', '.join(cameras)}; choose one with --calibration-camera.")
    return chosen[0]


def camera_to_read(source_camera: str | None, calibration: Path | None, calibration_camera: str | None) -> str | None:
    """A recording's first camera is the default, but not beside another camera's calibration."""
    if source_camera or not calibration:
        return source_camera
    first, *_ = _read_cameras(calibration).values()
    return None if read_calibration(calibration, calibration_camera) == first else THE_ONLY_CAMERA


def _read_cameras(path: Path) -> dict[str, Lens]:
    text = read_text(path).lstrip()
    try:
        cameras = _dv_xml(text) if text.startswith("<") else _dv_json(text) if text.startswith("{") else _yaml(text)
    except ValidationError as error:
        raise EvtrackdError(f"{path} has an impossible value: {explain(error)}.") from None
    except KeyError as error:
        raise EvtrackdError(f"{path} is not a DV, Kalibr or ROS calibration: it lacks {error}.") from None
    except (ValueError, TypeError, AttributeError, IndexError, SyntaxError, yaml.YAMLError) as error:
        raise EvtrackdError(f"{path} cannot be read as a calibration: {' '.join(str(error).split())}.") from None
    if not cameras:
        raise EvtrackdError(f"{path} is not a DV, Kalibr or ROS calibration: it describes no camera.")
    return cameras


def write_dv_json(lens: Lens, path: Path, corners: tuple[int, int], error_px: float) -> None:
    metadata = {
        "patternShape": [count + 1 for count in corners],
        "internalPatternShape": corners,
        "patternType": "chessboard",
        "patternSize": -1,
        "patternSpacing": -1,
        "calibrationError": error_px,
        "calibrationTime": time.ctime(),
        "quality": "",
        "comment": "evtrackd calibrate",
    }
    camera = {
        "name": lens.name,
        "position": "unknown",
        "master": True,
        "resolution": [lens.width, lens.height],
        "principalPoint": [lens.cx, lens.cy],
        "focalLength": [lens.fx, lens.fy],
        "distortionCoefficients": lens.distortion,
        "distortionModel": "equidistant" if lens.model == "equidistant" else "radialTangential",
        "transformationToC0": [int(row == column) for row in range(4) for column in range(4)],
        "metadata": metadata,
    }
    with path.open("x") as file:
        json.dump({"version": "2.0", "cameras": {"C0": camera}}, file, indent=2)


def _lens(name: str, size: Any, intrinsics: Any, model: str, distortion: Any) -> Lens:
    known = next((ours for ours, theirs in MODELS.items() if model.lower() in theirs), None)
    if not known:
        raise ValueError(f"the distortion model '{model}' is neither radial-tangential nor equidistant")
    fields = dict(zip(("width", "height", "fx", "fy", "cx", "cy"), (*size, *intrinsics), strict=True))
    return Lens.model_validate(
        {"name": name, "model": known, "distortion": () if model.lower() == "none" else distortion, **fields}
    )


def _intrinsics(matrix: list[Any]) -> list[Any]:
    return [matrix[0], matrix[4], matrix[2], matrix[5]]


def _dv_xml(text: str) -> dict[str, Lens]:
    root = ElementTree.fromstring(text)
    fisheye = root.findtext("use_fisheye_model", "0").strip() != "0"

    def words(node: ElementTree.Element, path: str) -> list[str]:
        if not (found := node.findtext(path)):
            raise KeyError(path)
        return found.split()

    return {
        node.tag: _lens(
            node.tag,
            words(node, "image_width") + words(node, "image_height"),
            _intrinsics(words(node, "camera_matrix/data")),
            "equidistant" if fisheye else "radtan",
            words(node, "distortion_coefficients/data"),
        )
        for node in root.iterfind("*[camera_matrix]")
    }


def _dv_json(text: str) -> dict[str, Lens]:
    return {
        key: _lens(
            each["name"],
            each["resolution"],
            each["focalLength"] + each["principalPoint"],
            each["distortionModel"],
            each["distortionCoefficients"] or (),
        )
        for key, each in json.loads(text)["cameras"].items()
    }


def _yaml(text: str) -> dict[str, Lens]:
    document = yaml.safe_load(text.removeprefix("%YAML:1.0"))  # OpenCV's header is not valid YAML
    if not isinstance(document, dict):
        return {}
    if "camera_matrix" in document:
        name, size = str(document.get("camera_name", "camera")), (document["image_width"], document["image_height"])
        intrinsics, distortion = (
            _intrinsics(document["camera_matrix"]["data"]),
            document["distortion_coefficients"]["data"],
        )
        return {name: _lens(name, size, intrinsics, document.get("distortion_model", "plumb_bob"), distortion)}
    chain = {str(key): each for key, each in document.items() if isinstance(each, dict) and "intrinsics" in each}
    for each in chain.values():
        if each.get("camera_model", "pinhole") != "pinhole":
            raise ValueError(f"the camera model '{each['camera_model']}' is not pinhole")
    return {
        key: _lens(key, each["resolution"], each["intrinsics"], each["distortion_model"], each["distortion_coeffs"])
        for key, each in chain.items()
    }
