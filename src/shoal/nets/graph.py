"""A skeleton as the matrices that graph networks need."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components, shortest_path
from torch import Tensor


class Graph:
    """Joints and bones, oriented from the body's centre: the joint that is nearest to all others."""

    def __init__(self, joints: int, bones: Sequence[Sequence[int]]) -> None:
        self.joints = joints
        self.links = np.zeros((joints, joints))
        for a, b in bones:
            self.links[a, b] = self.links[b, a] = 1
        hops = np.minimum(shortest_path(self.links, unweighted=True), joints)
        self.centre = int(hops.sum(axis=1).argmin())
        self.depths = hops[self.centre]

    def subsets(self) -> Tensor:
        """A_k, (3, joints, joints): the joint, its neighbours nearer the centre, and the others.

        All three are normalised by the full graph's degrees.
        """
        nearer = self.depths[None] < self.depths[:, None]
        scale = (self.links.sum(axis=1) + 1) ** -0.5
        subsets = np.stack([np.eye(self.joints), self.links * nearer, self.links * ~nearer])
        return torch.tensor(scale[:, None] * subsets * scale, dtype=torch.float32)

    def parents(self) -> Tensor:
        """Each joint's neighbour towards the centre; itself if it has none."""
        depths = np.where(self.links > 0, self.depths, np.inf)
        return torch.tensor(np.where(depths.min(axis=1) < self.depths, depths.argmin(axis=1), np.arange(self.joints)))

    def part_means(self) -> Tensor:
        """(joints, joints), which averages over each joint's body part: a chain between forks, such as a limb."""
        plain = self.links.sum(axis=1) <= 2
        parts = connected_components(self.links * (plain[:, None] == plain))[1]
        together = parts[:, None] == parts
        return torch.tensor(together / together.sum(axis=1, keepdims=True), dtype=torch.float32)
