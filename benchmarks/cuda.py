"""Whole tracks on the CUDA path, from a frame in host memory to a box in host memory."""

from common import as_frames, busy_shots, report, side_by_side, track_of

from evtrackd import Tracker
from evtrackd.inference.choice import resolve_device


def measure(model: str, device: str, steps: int) -> None:
    import torch
    from eager import eager_twin

    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False  # the baseline is true fp32
    shots, tracker = busy_shots(steps), Tracker(model, device, runtime="torch")
    scene = as_frames(shots), shots[0].boxes[0]
    contenders = {"one": track_of(tracker, *scene), "eager": track_of(eager_twin(tracker), *scene)}
    ms = side_by_side(contenders | {"sixteen": track_of(tracker, *scene, targets=16)}, steps)
    card = torch.cuda.get_device_name() if device == "cuda" else device
    report(f"{model} step on {card}", ms=ms["one"], eager_ms=ms["eager"], speed_up=ms["eager"] / ms["one"])
    report(f"{model}, 16 targets on {card}", ms=ms["sixteen"], times_one_target=ms["sixteen"] / ms["one"])


if __name__ == "__main__":
    if resolve_device("auto") == "cuda":
        for model in ("danet", "danet-s"):
            measure(model, "cuda", 500)
    else:
        report("CUDA", result="not measured (no GPU)")
