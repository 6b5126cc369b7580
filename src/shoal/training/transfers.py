"""Gets data to the device, without making the host wait for it inside a training step."""

import warnings
from math import prod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

DEVICE_SHARE = 0.4  # of a GPU's free memory, that training data may take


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
