"""The device and its fastest number format, and getting data there without making the host wait."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shoal.errors import ShoalError
from shoal.threads import on_all_cores

DEVICE_SHARE = 0.4  # of a GPU's free memory, that training data may take


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool

    @classmethod
    def choose(cls, name: str | None = None) -> Hardware:
        """The named device, or else CUDA, then MPS, then the CPU."""
        counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
        present = [kind for kind, count in counts.items() if count]
        kind, _, index = (present[0] if name in (None, "auto") else str(name)).partition(":")
        if kind not in present or not (index == "" or (index.isdecimal() and int(index) < counts[kind])):
            raise ShoalError(f"--device {name} is not available here. Choose from: {', '.join(present)}.")
        device = torch.device(f"{kind}:{int(index)}" if index else kind)
        if kind == "cuda":
            return cls(device, torch.cuda.get_device_capability(device)[0] >= 8)
        abilities = torch.cpu.get_capabilities()  # emulated bf16 is slower than fp32
        return cls(device, kind == "cpu" and bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16")))

    def place[Module: torch.nn.Module](self, module: Module) -> Module:
        return module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, dtype=torch.bfloat16, enabled=self.bf16)

    def __str__(self) -> str:
        return f"{self.device}{', which has bf16' if self.bf16 else ''}"


def a_core_each[Item, Answer](work: Callable[[Item], Answer], items: Sequence[Item]) -> Iterator[Answer]:
    """For work that runs a network: several side by side are faster than one after another on all cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, before // max(1, len(items))))  # which the threads that start now take on
    try:
        yield from on_all_cores(work, items) if before > 1 else map(work, items)
    finally:
        torch.set_num_threads(before)


def as_tensor(array: NDArray[Any]) -> Tensor:
    """Without a copy. The array may be a read-only map, so the tensor must only be read."""
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)


def resident(array: NDArray[Any], device: torch.device) -> Tensor:
    """On a GPU that has room for it. Otherwise it stays mapped, and may be larger than memory."""
    has_room = device.type == "cuda" and array.nbytes < DEVICE_SHARE * torch.cuda.mem_get_info(device)[0]
    return as_tensor(array).to(device) if has_room else as_tensor(array)


def sent(values: Tensor | NDArray[Any], device: torch.device) -> Tensor:
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(values)
    if tensor.is_cpu and device.type == "cuda":
        tensor = tensor.pin_memory()  # a copy from any other memory waits for the GPU's queue
    return tensor.to(device, non_blocking=device.type != "mps")  # MPS may read the source after it is freed


def view_of(content: Tensor, offset: int, shape: tuple[int, ...], dtype: str) -> Tensor:
    """An array that lies within a file's bytes."""
    return content[offset : offset + prod(shape) * np.dtype(dtype).itemsize].view(getattr(torch, dtype)).view(shape)
