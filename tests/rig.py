"""A simulated lab: a distorted camera, a chessboard, a wand and a marked target. OpenCV does the projecting."""

import c3d
import cv2
import numpy as np
from helpers import CAMERA, write_packets

from evtrackd.formats.aedat4.packets import EVENTS, FRAMES, TRIGGERS, pack_frame, pack_samples
from evtrackd.simulation.sensor import Sensor, SensorModel, list_events

MATRIX = np.array([[262.0, 0, 176], [0, 261, 127], [0, 0, 1]])
DISTORTION = np.array([-0.38, 0.16, 0.001, -0.0007, 0])
ORIGIN_US, OFFSET_S, RATE, SECONDS = 1_700_000_000_000_000, -0.731, 240, 6
WAND = np.array([[-0.16, 0, 0], [0, 0, 0], [0.08, 0, 0], [0, 0.12, 0], [0, 0.24, 0]])
CUBE = np.array([[-1, -1, 0.5], [1, -1, -0.5], [1, 1, 0.4], [-1, 1, -0.3], [0, 0.2, 1]]) * 0.09
MOUNT = np.array([[0.1, 0, 0], [0, 0.12, 0], [-0.08, 0, -0.1], [0, -0.1, 0.05]])


def write_calibration(path):
    matrix, distortion = MATRIX.ravel().tolist(), DISTORTION.tolist()
    path.write_text(
        f"image_width: 346\nimage_height: 260\ncamera_matrix: {{data: {matrix}}}\n"
        f"distortion_coefficients: {{data: {distortion}}}\n"
    )
    return path


def write_chessboard(path, count, tilt=0.5, spread=1.0):
    rng, fine = np.random.default_rng(0), np.mgrid[: 2 * 346, : 2 * 260].T.reshape(-1, 1, 2) / 2 - 0.25
    rays = cv2.undistortImagePoints(fine, MATRIX, DISTORTION, None, (cv2.TERM_CRITERIA_COUNT, 60, 0)).reshape(-1, 2)
    rays = np.column_stack([rays, np.ones(len(rays))]) @ np.linalg.inv(MATRIX).T
    frames = []
    for number in range(count):
        rotation, depth = cv2.Rodrigues(rng.uniform(-tilt, tilt, 3))[0], rng.uniform(15, 21)
        centre = np.array([*(rng.uniform(-1, 1, 2) * spread * (0.42, 0.29) * depth), depth])
        x, y, _ = ((rays * (centre @ rotation[:, 2] / (rays @ rotation[:, 2]))[:, None] - centre) @ rotation).T
        black = (abs(x) < 5) & (abs(y) < 3.5) & ((np.floor(x) + np.floor(y + 0.5)) % 2 == 0)
        image = cv2.resize(cv2.GaussianBlur(np.where(black, 30.0, 200).reshape(520, 692), (0, 0), 1), (346, 260))
        frames.append(pack_frame(200_000 * number, (image + rng.normal(0, 2, image.shape)).astype(np.uint8)))
    return write_packets(path, frames, kinds=(EVENTS, FRAMES))


def turned(points, *angles):
    return points @ cv2.Rodrigues(np.array(angles, float))[0].T


class Rig:
    def __init__(self, camera_moves):
        self.sway = 0.1 * camera_moves

    def camera(self, t):
        """Its rotation and position in the room."""
        return turned(np.eye(3), 0.1, self.sway * np.sin(2 * t), 0.05).T, np.array([0.2, self.sway * np.cos(t), -1.6])

    def bodies(self, t):
        rotation, position = self.camera(t)
        wand = turned(WAND, 0.5 * np.sin(t), 0.6 * np.cos(1.3 * t), t) + np.array(
            [0.2 + 0.4 * np.sin(1.1 * t), 0.3 * np.sin(1.9 * t) - 0.2, 0.3 * np.cos(0.7 * t)]
        )
        cube = turned(CUBE, t, 0.5 * t, 0) + np.array(
            [0.2 + 0.5 * np.sin(1.7 * t + 0.2 * t * t), 0.3 * np.cos(2.3 * t) - 0.1, 0]
        )
        if t > 5.5:  # carried behind the camera
            cube[:, 2] -= 3
        return {"Wand": wand, "Cube": cube, "Head": MOUNT @ rotation.T + position}

    def pixels(self, subject, t):
        rotation, position = self.camera(t)
        points = (self.bodies(t)[subject] - position) @ rotation
        return cv2.projectPoints(points, np.zeros(3), np.zeros(3), MATRIX, DISTORTION)[0].reshape(-1, 2) + 0.5

    def box(self, t_us):
        pixels = self.pixels("Cube", (t_us - ORIGIN_US) / 1e6)
        return [*pixels.min(0), *np.ptp(pixels, axis=0)]

    def write_recording(self, path):
        rng, (y, x) = np.random.default_rng(0), np.mgrid[:260, :346] + 0.5

        def light(t):
            mask = np.zeros((260, 346), np.uint8)
            if t <= 5.5:
                corners = ((self.pixels("Cube", t) - 0.5) * 16).astype(np.int32)
                cv2.fillConvexPoly(mask, cv2.convexHull(corners), 255, cv2.LINE_AA, 4)
            return mask.astype(np.float32) / 200

        sensor, packets = (
            Sensor(SensorModel(), light(0), rng),
            [pack_samples(TRIGGERS, [(ORIGIN_US + round(OFFSET_S * 1e6), 1)])],
        )
        for window in range(SECONDS * 40):
            t = window / 40
            steps = [sensor.expose(light(t + step / 120), 1 / 120) for step in (1, 2, 3)]
            packets.append(list_events(steps, ORIGIN_US + 25_000 * window, 25_000, rng))
            if window % 2 == 0:
                spots = sum(
                    np.exp(-((x - u) ** 2) / 3) * np.exp(-((y - v) ** 2) / 3) for u, v in self.pixels("Wand", t)
                )
                packets.append(
                    pack_frame(ORIGIN_US + 25_000 * window, (40 + x / 9 + 170 * spots).clip(0, 255).astype(np.uint8))
                )
        return write_packets(path, packets, CAMERA, (EVENTS, FRAMES, TRIGGERS))

    def write_take(self, path):
        names = [f"{subject}:M{i}" for subject, points in self.bodies(0).items() for i in range(len(points))]
        take = 1000 * np.array(
            [np.vstack(list(self.bodies(OFFSET_S + frame / RATE).values())) for frame in range(7 * RATE)]
        )
        take[400:500, 5] = np.nan  # one of the cube's markers is hidden
        take[700:720, 5:9] = np.nan  # and then too many are
        if path.suffix == ".csv":
            rows = [
                f"{frame + 1},0," + ",".join(f"{value:.3f}" for value in points.ravel()).replace("nan", "")
                for frame, points in enumerate(take)
            ]
            header = [
                "\ufeffTrajectories",
                str(RATE),
                ",," + ",,,".join(names) + ",,",
                "Frame,Sub Frame" + ",X,Y,Z" * len(names),
                "," + ",mm" * 3 * len(names),
            ]
            path.write_text("\r\n".join([*header, *rows, "", ""]))
            return path
        writer = c3d.Writer(point_rate=RATE)
        for points in take:
            residual = -np.isnan(points[:, :1]).astype(float)
            writer.add_frames(
                [(np.hstack([np.nan_to_num(points), residual, residual]).astype(np.float32), np.zeros((0, 0)))]
            )
        writer.set_point_labels(names)
        with path.open("wb") as file:
            writer.write(file)
        return path
