"""Runs jobs on an existing Ray cluster. Data and checkpoints travel through its object store."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from shoal.data.cache import MappedFile
from shoal.errors import ShoalError
from shoal.search.contract import Failure, Job, Trainer
from shoal.search.executors import Finished, attempt

CORES_PER_JOB = 4


@contextmanager
def connected(address: str) -> Iterator[None]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise ShoalError('--ray needs Ray. In Shoal\'s folder, run: pip install ".[ray]"') from None
    if address == "local":  # Ray would start a cluster, and open ports
        raise ShoalError("--ray joins a cluster that is running. For this machine alone, use --workers.")
    with ExitStack() as stack:
        if not ray.is_initialized():
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise ShoalError(f"No Ray cluster answers at {address}: {error}") from None
            stack.callback(ray.shutdown)
        yield


class RayWorkers:
    """Each job takes a GPU if the cluster has any, and otherwise a few cores of one node."""

    def __init__(self, trainer: Trainer, most: int | None, use_gpus: bool) -> None:
        import ray

        self._ray, self._most = ray, most
        cores = [resources["CPU"] for resources in self._nodes() if resources.get("CPU")]
        self._needs = {"CPU": min([CORES_PER_JOB, *cores])}
        if use_gpus and any(resources.get("GPU") for resources in self._nodes()):
            self._needs["GPU"] = 1
        # No node can open this machine's cache, so its bytes go along; nodes map them without a copy.
        ray.util.register_serializer(
            MappedFile,
            serializer=lambda file: (file.path.name, file.content),
            deserializer=MappedFile.of_bytes,
        )
        self._trainer = ray.put(trainer)
        self._attempt = ray.remote(
            num_cpus=self._needs["CPU"], num_gpus=self._needs.get("GPU", 0), max_retries=0, max_calls=0
        )(attempt)
        self._running: dict[Any, int] = {}

    @property
    def slots(self) -> int:
        """It follows the nodes that are alive."""
        fits = [min(node.get(kind, 0) // need for kind, need in self._needs.items()) for node in self._nodes()]
        return max(1, int(min(sum(fits), self._most or sum(fits))))

    def submit(self, ticket: int, job: Job) -> None:
        self._running[self._attempt.remote(self._trainer, job)] = ticket

    def wait(self, timeout: float) -> Finished | None:
        for reference in self._ray.wait(list(self._running), timeout=timeout)[0]:
            ticket = self._running.pop(reference)
            try:
                return ticket, self._ray.get(reference)
            except self._ray.exceptions.RayError as error:
                return ticket, Failure(f"its Ray worker was lost: {type(error).__name__}: {str(error)[-300:]}")
        return None

    def cancel(self) -> None:
        while self._running:
            self._ray.cancel(self._running.popitem()[0], force=True)

    def _nodes(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
