"""Runs a fit on a two-node Ray cluster on 127.0.0.1, and kills one node midway.

two_nodes.py sealed|open RUN COMMAND...
"""

import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import psutil


def raise_loopback():
    """A new network namespace has nothing but a loopback device, and that is down."""
    import fcntl

    set_flags, up = 0x8914, 0x1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def main(seal, run, *command):
    if seal == "sealed":
        raise_loopback()
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # use 127.0.0.1, and do not look for a route out
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with the dashboard and usage statistics off, this process asks cloud metadata addresses where
    # it is, and reports that reporting is off. Tasks do not need it.
    assert callable(Node.start_api_server)
    Node.start_api_server = lambda *_, **__: None

    cluster = Cluster()
    try:
        node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 200 * 2**20, "node_ip_address": "127.0.0.1"}
        cluster.add_node(include_dashboard=False, **node)
        second = cluster.add_node(**node)
        with subprocess.Popen([*command, "--ray", cluster.address]) as fit:
            deadline = time.monotonic() + 300
            while not list(Path(run, "checkpoints").glob("trial3-*")):
                assert fit.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.02)
            Path(run, "cache", "arrays").unlink()  # from here on, a node that read this disk would fail
            for worker in psutil.Process(second.all_processes["raylet"][0].process.pid).children():
                if worker.cmdline()[0].startswith("ray::"):
                    worker.suspend()  # so that the node holds a job when it dies
            time.sleep(3)
            assert fit.poll() is None
            cluster.remove_node(second, allow_graceful=False)
        return fit.returncode
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
