"""Runs a table's network, in float64."""

import torch
from torch import nn

from shoal.data.table.numbers import Numbers
from shoal.training.hardware import Hardware

BATCH = 1024  # rows, whose units stay in the processor's cache


def hardware_for(device: str | None) -> Hardware:
    """bf16 is too coarse for amounts, and MPS has no float64."""
    chosen = Hardware.choose(device).device
    return Hardware(torch.device("cpu") if chosen.type == "mps" else chosen, bf16=False)


@torch.no_grad()
def outputs_of(network: nn.Module, raw: Numbers, hardware: Hardware) -> Numbers:
    return torch.cat([network(part.to(hardware.device)) for part in torch.tensor(raw).split(BATCH)]).cpu().numpy()
