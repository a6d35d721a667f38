"""Runs a command beside a Ray cluster of two nodes, each with one worker.

usage: unshare --map-root-user --net python ray_cluster.py COMMAND...

In that network namespace there is only the loopback address, so nothing can leave the machine.
"""

import fcntl
import os
import secrets
import socket
import struct
import subprocess
import sys
import tempfile
from unittest import mock


def start_loopback():
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS, IFF_UP
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sh22x", b"lo", up))


def run_with_cluster(command, folder):
    os.environ.update(
        HOME=folder,
        RAY_TMPDIR=folder,
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system, this means loopback only.
    )
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    bare = {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}
    try:
        # Even with the dashboard and usage reports off, their process would start, and ask the
        # clouds' metadata addresses where it is.
        with mock.patch.object(Node, "start_api_server"):
            for _ in range(2):
                cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", **bare)
        return subprocess.call(command, env=os.environ | {"RAY_ADDRESS": cluster.address})
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    start_loopback()
    # Its name is short, since it holds sockets.
    with tempfile.TemporaryDirectory(prefix="ray") as scratch:
        sys.exit(run_with_cluster(sys.argv[1:], scratch))
