"""Synthetic walks, for a demo that needs no data."""

from pathlib import Path

import numpy as np

from shoal.data.skeleton.recording import Frames

GAITS = ("normal", "limp_left", "limp_right", "stiff_knees", "slow")
PEOPLE, TAKES = 10, 4


def write_demo(folder: Path) -> str:
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    rows = ["path,label,subject"]
    for person in range(PEOPLE):
        build = rng.uniform(0.88, 1.12, 3)
        for gait in GAITS:
            for take in range(TAKES):
                name = f"person{person}_{gait}_{take}.npy"
                np.save(folder / name, walk(gait, rng, *build).astype(np.float32))
                rows.append(f"{name},{gait},person{person}")
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")
    return f"{len(rows) - 1} synthetic walks. They are not real, so the score says nothing about real gait."


def walk(gait: str, rng: np.random.Generator, height: float = 1.0, pace: float = 1.0, stride: float = 1.0) -> Frames:
    """(frames, 20, 3) in the Kinect v1 layout, in metres with y up, in a random direction."""
    pace *= 0.65 if gait == "slow" else 1.0
    seconds = np.arange(rng.integers(50, 90)) / 30
    phase = 2 * np.pi * (0.9 * pace * seconds + rng.random())

    def chain(start: Frames, *links: tuple[float, Frames]) -> list[Frames]:
        """Each link hangs from the last, swung forward by its angle."""
        joints = [start]
        for length, angle in links:
            joints.append(joints[-1] + length * np.column_stack([0 * angle, -np.cos(angle), np.sin(angle)]))
        return joints

    pelvis = np.column_stack([0.02 * np.sin(phase), 0.95 + 0.02 * np.cos(2 * phase), 1.2 * pace * stride * seconds])
    trunk = chain(pelvis, *((length, np.full_like(phase, np.pi)) for length in (0.25, 0.25, 0.2)))
    arms, legs = [], []
    for side, sign in (("left", 1), ("right", -1)):
        vigour = stride * (0.55 if gait == f"limp_{side}" else 1.0)
        thigh = 0.4 * vigour * sign * np.sin(phase)
        knee = (0.2 if gait == "stiff_knees" else 0.9 * vigour) * np.maximum(0, sign * np.cos(phase))
        swing = -0.35 * sign * np.sin(phase)
        arms += chain(trunk[2] + [0.18 * sign, -0.04, 0], (0.28, swing), (0.25, 1.5 * swing + 0.3), (0.08, swing + 0.3))
        legs += chain(
            pelvis + np.array([0.09 * sign, -0.05, 0]), (0.43, thigh), (0.42, thigh - knee), (0.14, thigh - knee + 1.4)
        )
    heading = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(heading), 0, np.sin(heading)], [0, 1, 0], [-np.sin(heading), 0, np.cos(heading)]])
    joints = height * np.stack([*trunk, *arms, *legs], axis=1) @ turn
    return np.asarray(joints + rng.normal(0, 0.008, joints.shape))
