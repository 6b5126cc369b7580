"""A trained model of series: from channels over time to a label or a number."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from shoal.data.labelled import Input
from shoal.data.sequences import Clip
from shoal.data.series.channels import Channels
from shoal.data.series.dataset import archives_in, recording_of
from shoal.data.series.formats import is_series, read_archive
from shoal.data.skeleton.rates import resampled
from shoal.data.skeleton.recording import Recording
from shoal.nets.preprocessing import with_gaps_bridged
from shoal.nets.series import SeriesClassifier
from shoal.tasks.model import Graph, Spec, TensorSpec
from shoal.tasks.sequence.model import TimedModel, head_of
from shoal.tasks.series.watcher import SeriesWatcher


class SeriesModel(TimedModel):
    """An array is (channels, time), and several are (cases, channels, time) or a list. A DataFrame is like a file."""

    ARRAY_AXES = 2

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        super().__init__(spec, tensors, device)
        self.channels = Channels(**spec["channels"])

    @staticmethod
    def build(spec: Spec, architecture: Spec) -> SeriesClassifier:
        channels = Channels(**spec["channels"])
        return SeriesClassifier(len(channels.names), channels.links, spec["hertz"], **head_of(spec), **architecture)

    @staticmethod
    def watcher_of(spec: Spec) -> SeriesWatcher:
        return SeriesWatcher(spec)

    @property
    def parts(self) -> Sequence[str]:
        return self.channels.names

    def is_input(self, path: Path) -> bool:
        return is_series(path)

    def listed(self, source: Path) -> list[Input]:
        return [
            Input(f"{path}:{number}", recording)
            for path in (archives_in(source) if source.exists() else [])
            for number, (recording, _) in enumerate(read_archive(path)[0], start=1)
        ] or super().listed(source)

    def clip_of(self, source: Any) -> Clip:
        is_file = isinstance(source, str | Path)
        name = str(source) if is_file else "the array"
        recording = recording_of(source, name, len(self.channels.names))
        rate = self.rates.taken_for(recording, name, self.given_rate, not is_file)
        return Clip(self.channels.values(recording, name), rate)

    def graph(self) -> Graph:
        meaning = f"the channels of `channels.names`, in the training units, at {self.rate:g} samples a second"
        offset, scale = (self.network.members[0].get_buffer(name).cpu().numpy() for name in ("offset", "scale"))
        series = TensorSpec(
            "series", "float32", ["batch", "frames", len(self.parts)], meaning, (offset - scale, offset + scale)
        )
        before = [f"Resample to {self.rate:g} samples a second, linearly. A missing value may be NaN."]
        return self._graph([series], before, with_gaps_bridged, self.rate)

    def _clip_inputs(self, source: Any) -> dict[str, Any]:
        values, rate = self.clip_of(source)
        return {
            "series": resampled(values[..., None].astype(np.float64), rate, self.rate)[None, ..., 0].astype(np.float32)
        }

    def _labels(self, numbers: Sequence[int]) -> Any:
        labels = super()._labels(numbers)
        return np.array(labels, dtype=object) if None in labels else self.classifier.typed()[numbers]

    def _is_many(self, source: Any) -> bool:
        is_list = isinstance(source, list | tuple) and len(source) > 0 and isinstance(source[0], Recording)
        return is_list or super()._is_many(source)
