"""The device, and the fastest number format that it has natively."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from shoal.errors import ShoalError
from shoal.threads import Answer, Item, on_all_cores

Module = TypeVar("Module", bound=torch.nn.Module)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool

    @classmethod
    def choose(cls, name: str | None = None) -> "Hardware":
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

    def place(self, module: Module) -> Module:
        return module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, dtype=torch.bfloat16, enabled=self.bf16)

    def __str__(self) -> str:
        return f"{self.device}{', which has bf16' if self.bf16 else ''}"


def a_core_each(work: Callable[[Item], Answer], items: Sequence[Item]) -> Iterator[Answer]:
    """For work that runs a network: several side by side are faster than one after another on all cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, before // max(1, len(items))))  # which the threads that start now take on
    try:
        yield from on_all_cores(work, items)
    finally:
        torch.set_num_threads(before)
