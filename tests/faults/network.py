"""A network namespace for each node, and one for the test, which routes between them and drops packets.

The namespaces have no names and no link to the machine's own. Only this process and its children hold
them, so the kernel removes them however the test ends.
"""

import ctypes
import os
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

CLONE_NEWNET = 0x40000000

Nodes = Collection[int]


def address(node: int) -> str:
    return f"10.0.{node}.2"


class Network:
    """Moves the calling thread into the router's namespace. Make it before any other thread."""

    def __init__(self, nodes: Nodes) -> None:
        self._namespaces = {node: _enter_new_namespace() for node in nodes}
        _enter_new_namespace()
        settings = Path("/proc/sys/net/ipv4")
        (settings / "ip_forward").write_text("1")
        # A check of the way back would make each one-way cut drop both ways.
        for links in ("all", "default"):
            (settings / "conf" / links / "rp_filter").write_text("0")

        for node, namespace in self._namespaces.items():
            router = f"10.0.{node}.1"
            _ip(
                f"link add name node{node} up type veth peer name eth0 netns {namespace}",
                f"address add {router}/24 dev node{node}",
            )
            _ip(
                "link set lo up",
                "link set eth0 up",
                f"address add {address(node)}/24 dev eth0",
                f"route add default via {router}",
                prefix=self.inside(node),
            )

    def inside(self, node: int) -> tuple[str, ...]:
        """The start of a command that is to run in the node's namespace."""
        return ("nsenter", f"--net={self._namespaces[node]}")

    @contextmanager
    def drop(self, sources: Nodes, targets: Nodes, port: int | None = None) -> Iterator[None]:
        """Silently drops packets in one direction: all, or those to `port`. Clients are not cut off."""
        only = f"ipproto tcp dport {port}" if port else ""
        rules = [f"from {address(a)} to {address(b)} {only} blackhole" for a in sources for b in targets]
        _ip(*(f"rule add {rule}" for rule in rules))
        try:
            yield
        finally:
            _ip(*(f"rule delete {rule}" for rule in rules))

    @contextmanager
    def split(self, side: Nodes, other_side: Nodes) -> Iterator[None]:
        with self.drop(side, other_side), self.drop(other_side, side):
            yield


def _enter_new_namespace() -> str:
    """Returns a path that names the namespace for as long as this process lives."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        reason = os.strerror(ctypes.get_errno())
        raise SystemExit(f"cannot make a network namespace: {reason} (run as root, or under `unshare -r`)")
    return f"/proc/{os.getpid()}/fd/{os.open('/proc/thread-self/ns/net', os.O_RDONLY)}"


def _ip(*commands: str, prefix: tuple[str, ...] = ()) -> None:
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)
