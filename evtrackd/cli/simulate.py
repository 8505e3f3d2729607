"""`simulate`."""

import argparse
from pathlib import Path

import numpy as np
from tqdm import trange

from evtrackd.cli import options
from evtrackd.errors import EvtrackdError
from evtrackd.labels.tables import read_numbers
from evtrackd.simulation.datasets import write_footage, write_scene
from evtrackd.simulation.grey_camera import GreyModel
from evtrackd.simulation.sensor import SensorModel
from evtrackd.simulation.stories import STORIES, crowd
from evtrackd.simulation.video import open_footage

USER_STREAM = 3  # the first word of every seed; training and validation have others
WRITABLE_STORIES = ["plain", "leaves", "returns", "rests", "wall", "passer-by", "bounce", "several", "crowd"]


def simulate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, help="a folder for the sequences, or with --video the new sequence's own")
    parser.add_argument("--story", choices=WRITABLE_STORIES, default="plain")
    parser.add_argument("--sequences", type=options.count, default=1, metavar="N")
    parser.add_argument("--seconds", type=options.positive, help="by default, as long as the story")
    parser.add_argument("--seed", type=options.whole, default=0)
    parser.add_argument("--video", type=Path, metavar="PATH", help="turn a video or a folder of pictures into events")
    parser.add_argument("--boxes", type=Path, metavar="FILE", help="for --video: a row of x,y,w,h for each picture")
    parser.add_argument("--fps", type=options.positive, help="of --video; a folder needs it")


def simulate(arguments: argparse.Namespace) -> None:
    if arguments.video:
        pictures, rate = open_footage(arguments.video)
        if not (rate := arguments.fps or rate):
            raise EvtrackdError(f"{arguments.video} does not say its frame rate; give --fps.")
        boxes = read_numbers(arguments.boxes, 4) if arguments.boxes else None
        write_footage(arguments.out, pictures, rate, boxes, np.random.default_rng(arguments.seed))
    elif arguments.boxes or arguments.fps:
        raise EvtrackdError("--boxes and --fps go with --video.")
    else:
        for index in trange(arguments.sequences, leave=False, disable=None):
            rng = np.random.default_rng([USER_STREAM, arguments.seed, index])
            is_crowd = arguments.story == "crowd"
            scene, seconds, *_ = crowd(rng, arguments.seconds or 2.0) if is_crowd else STORIES[arguments.story](rng)
            low_light = "low-light" in scene.attributes
            sensor, grey = SensorModel.random(rng, low_light), GreyModel.random(rng, low_light)
            folder = arguments.out / f"{arguments.story}-{arguments.seed}-{index:03}"
            write_scene(folder, scene, arguments.seconds or seconds, sensor, grey, rng)
    print(f"Wrote {arguments.out}")
