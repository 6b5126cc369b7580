"""Synthetic joint angles of walking patients, for a demo that needs no data."""

from pathlib import Path

import numpy as np

PEOPLE, WALKS, RATE = 30, 5, 50


def write_demo(folder: Path) -> str:
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    rows = ["path,label,subject,age"]
    for person in range(PEOPLE):
        is_patient, pace, age = person % 2, rng.uniform(0.8, 1.1), rng.integers(50, 80)
        for walk in range(WALKS):
            seconds = np.arange(rng.integers(3 * RATE, 5 * RATE)) / RATE
            phase = 2 * np.pi * (pace * seconds + rng.random())
            knees = [30 + 28 * np.sin(phase + side * np.pi) * (0.75 if side and is_patient else 1) for side in (0, 1)]
            wrist = 8 * np.sin(phase) + is_patient * rng.uniform(0.5, 2) * np.sin(2 * np.pi * 5 * seconds)
            angles = np.column_stack([*knees, 20 * np.cos(phase), wrist]) + rng.normal(0, 1.5, (len(seconds), 4))
            name, header = f"person{person}_{walk}.csv", "time,knee_left,knee_right,hip_left,wrist_right"
            np.savetxt(folder / name, np.column_stack([seconds, angles]), "%.3f", ",", header=header, comments="")
            rows.append(f"{name},{'patient' if is_patient else 'control'},person{person},{age}")
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")
    return f"{len(rows) - 1} synthetic walks. They are not real, so the score says nothing about real patients."
