"""The nodes together, and what their HTTP API says of them."""

import asyncio
import json
import secrets
from base64 import b64encode
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, TypedDict, cast

from .clock import waiting_for
from .network import Network, address
from .node import Node

AMQP_PORT = 5672
HTTP_PORT = 15672
CLUSTER_PORT = 25672

# The clients are not on a node's loopback, so `guest` would be refused.
USER = "faults"
PASSWORD = secrets.token_hex(16)


class Member(TypedDict):
    id: int
    role: str
    reachable: bool
    lag: int


class Status(TypedDict):
    term: int
    leader: int
    committed: int
    nodes: list[Member]


class Cluster:
    def __init__(self, binary: Path, size: int, folder: Path) -> None:
        self.ids = list(range(1, size + 1))
        self.network = Network(self.ids)
        peers = ",".join(f"{node}={address(node)}:{CLUSTER_PORT}" for node in self.ids)
        env = {
            "HUTCHMQ_CLUSTER_SECRET": secrets.token_hex(16),
            "HUTCHMQ_DEFAULT_USER": USER,
            "HUTCHMQ_DEFAULT_PASS": PASSWORD,
            # Small, so that faults strike during checkpoints, and a short absence can take a snapshot.
            "HUTCHMQ_CHECKPOINT_INTERVAL_SIZE": "256KiB",
            "HUTCHMQ_CATCH_UP_SIZE": "0B",
        }

        def command(node: int) -> list[str]:
            return [
                *self.network.inside(node),
                *(str(binary), "serve", "--node-id", str(node), "--peers", peers),
                *("--amqp", f"{address(node)}:{AMQP_PORT}"),
                *("--http", f"{address(node)}:{HTTP_PORT}"),
                *("--cluster", f"{address(node)}:{CLUSTER_PORT}"),
            ]

        self.nodes = {node: Node(command(node), env, folder / f"node{node}") for node in self.ids}

    async def request(self, node: int, method: str, path: str, body: object = None) -> Any:
        """Asks until the node answers with a success."""
        async with waiting_for(f"{method} /api/{path} to succeed on node {node}"):
            while True:
                with suppress(OSError, HTTPException):
                    return await asyncio.to_thread(_request, node, method, path, body)
                await asyncio.sleep(0.02)

    async def status(self, node: int) -> Status:
        return cast(Status, await self.request(node, "GET", "cluster"))

    async def whole(self) -> Status:
        """Waits until each node is ready, votes, and has an entry that was committed after this call.

        That last tells a node from its former self, which stays on the list for a while after a wipe.
        """
        for node in self.ids:
            await self.request(node, "GET", "health/checks/ready-to-serve-clients")
        status = await self.status(self.ids[0])
        committed = status["committed"]

        def is_current(member: Member) -> bool:
            has_news = status["committed"] - member["lag"] > committed
            return has_news and member["reachable"] and member["role"] != "learner"

        async with waiting_for("every node to catch up and vote"):
            while len(status["nodes"]) != len(self.ids) or not all(map(is_current, status["nodes"])):
                await asyncio.sleep(0.02)
                status = await self.status(self.ids[0])
        return status


def _request(node: int, method: str, path: str, body: object) -> Any:
    login = b64encode(f"{USER}:{PASSWORD}".encode()).decode()
    headers = {"authorization": f"Basic {login}", "content-type": "application/json"}
    with closing(HTTPConnection(address(node), HTTP_PORT, timeout=5)) as connection:
        connection.request(method, f"/api/{path}", None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        answer = response.read()
    if response.status >= 300:
        raise HTTPException(response.status)
    return json.loads(answer) if answer else None
