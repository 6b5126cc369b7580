"""Several trained networks as one."""

from collections.abc import Sequence

from torch import Tensor, nn


class Ensemble(nn.Module):
    """The mean answer of its members."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, raw: Tensor) -> Tensor:
        total: Tensor = self.members[0](raw)
        for member in self.members[1:]:
            total = total + member(raw)
        return total / len(self.members) if len(self.members) > 1 else total
