"""How many altered copies are found among real samples, how many distinct samples are tied, and what that costs.

python benchmarks/copies.py
"""

import io
from dataclasses import replace
from itertools import product

import numpy as np
from harness import DATA, record
from PIL import Image

import shoal
from shoal.data.copies import near_copies
from shoal.data.samples import first_alike
from shoal.data.segmentation import sources as images
from shoal.data.skeleton import signatures as skeletons
from shoal.data.skeleton.formats import read_recording
from shoal.data.skeleton.recording import filled
from shoal.tasks.skeleton.model import normalised

RNG = np.random.default_rng(0)
COPIED = 50
WATER = (0xE2, 0xA9, 0x29)


def as_jpeg(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=50)
    return Image.open(buffer)


IMAGE_CHANGES = {
    "jpeg 50": as_jpeg,
    "half size": lambda image: image.reduce(2),
    "turned": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "noise 10": lambda image: (np.asarray(image) + RNG.normal(0, 10, np.shape(image))).clip(0, 255),
    "gain 1.3": lambda image: (1.3 * np.asarray(image)).clip(0, 255),
}
RECORDING_CHANGES = {  # on frames in units of ten bones
    "mirrored": lambda frames: -frames,
    "half rate": lambda frames: frames[::2],
    "noise 5% of a bone": lambda frames: frames + RNG.normal(0, 0.005, frames.shape),
}


def image_signature(image):
    pixels = np.asarray(image, dtype=np.float32)
    grey = images.brightness(pixels.reshape(-1, 3).T).reshape(pixels.shape[:2])
    return images.signature_of(images.waves_of(grey, 0, len(grey)))


def measure(name, like, originals, signature, changes, strata):
    """`like` are signatures of this kind, for their limits."""
    values = np.array([signature(one) for one in originals])
    rows = np.unique(first_alike([row.tobytes() for row in values]))
    found = {}
    for change, altered in changes.items():
        chosen = RNG.choice(rows, COPIED, replace=False)
        both = replace(like, values=np.vstack([values, [signature(altered(originals[row])) for row in chosen]]))
        copies = len(values) + np.arange(COPIED)
        pairs = near_copies(both, np.append(rows, copies), np.append(strata, strata[chosen])).tolist()
        found[change] = np.mean([[row, copy] in pairs for row, copy in zip(chosen, copies, strict=True)])
    tied = len(near_copies(replace(like, values=values), rows, strata))
    record("copies", data=name, samples=len(rows), tied_pairs=tied, found=found)


def open_water():
    for path in sorted((DATA / "dubai_aerial/images").iterdir()):
        image, mask = Image.open(path), Image.open(DATA / f"dubai_aerial/masks/{path.stem}.png").convert("RGB")
        for x, y in product(range(0, image.width - 63, 64), range(0, image.height - 63, 64)):
            if (np.asarray(mask.crop((x, y, x + 64, y + 64))) == WATER).all():
                yield image.crop((x, y, x + 64, y + 64))


def main():
    pictures = {name: sorted((DATA / name / "images").iterdir()) for name in ("ombria_s2", "camvid", "dubai_aerial")}
    pictures = {name: [Image.open(path).convert("RGB") for path in paths] for name, paths in pictures.items()}
    for name, originals in {**pictures, "open water": list(open_water())}.items():
        measure(name, images.image_signatures([]), originals, image_signature, IMAGE_CHANGES, np.zeros(len(originals)))
    for name in ("pathological_gait", "nw_ucla", "remap/turning", "remap/sit_to_stand"):
        task = shoal.inspect(DATA / name, quiet=True).task
        body = task.skeletons.body
        whole = (filled(body.positions(read_recording(file.path, ""), ""), body.bones) for file in task.files)
        frames = [normalised(one, body) for one in whole]
        measure(name, task.samples.signatures, frames, skeletons.signature_of, RECORDING_CHANGES, task.target.numbers)


if __name__ == "__main__":
    main()
