"""The console on a cluster of three processes."""

import re
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from driver import Console
from support import BINARY, Broker, Process, wait_until

# What Chromium says of requests that meet a change of leader.
INTERRUPTION = re.compile(r"Failed to load resource: (net::ERR_|the server responded with a status of 503)")


@dataclass(frozen=True)
class Node:
    address: str
    process: Process
    broker: Broker

    def serves(self) -> bool:
        with suppress(OSError), urlopen(f"{self.broker.http_url}/api/health/checks/ready-to-serve-clients"):
            return True
        return False


@pytest.fixture
def nodes(spawn: Callable[..., Process], tmp_path: Path) -> Iterator[dict[int, Node]]:
    with ExitStack() as stack:

        def reserve() -> str:
            """A port that a node can listen on, and that the system gives to nobody else."""
            holder = stack.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
            return f"127.0.0.1:{holder.getsockname()[1]}"

        addresses = {number: reserve() for number in (1, 2, 3)}
        peers = ",".join(f"{number}={address}" for number, address in addresses.items())

        def start(number: int) -> Node:
            amqp, http = reserve(), reserve()
            flags = ["--amqp", amqp, "--http", http, "--data-dir", str(tmp_path / f"data-{number}")]
            flags += ["--node-id", str(number), "--cluster", addresses[number], "--peers", peers]
            process = spawn(BINARY, "serve", *flags, HUTCHMQ_CLUSTER_SECRET="a secret for a test")
            return Node(
                addresses[number], process, Broker(f"amqp://guest:guest@{amqp}/%2f", f"http://{http}")
            )

        started = {number: start(number) for number in addresses}
        wait_until(lambda: all(node.serves() for node in started.values()), "the cluster to form")
        yield started


@pytest.fixture
def broker(nodes: dict[int, Node]) -> Broker:
    """The tab is on node 1, whatever its role."""
    return nodes[1].broker


def test_overview_shows_the_nodes_and_names_one_that_is_lost(
    console: Console, nodes: dict[int, Node]
) -> None:
    cluster = console.api("cluster")
    console.open("", "Overview")
    card, attention = console.card("Nodes"), console.card("Needs attention")
    roles = {number: "leader" if number == cluster["leader"] else "follower" for number in nodes}
    rows = [f"{number}{node.address}{roles[number]}reachable0" for number, node in nodes.items()]
    expect(card.locator("tbody tr")).to_have_text(rows)
    expect(card).to_contain_text(f"term {cluster['term']}")
    expect(attention).to_have_text("Nothing needs attention.")

    lost = 3 if cluster["leader"] == 2 else 2
    nodes[lost].process.kill()
    console.define(queues=["jobs"])
    expect(attention).to_have_text(
        f"Node {lost} at {nodes[lost].address} does not answer. The cluster stops if it loses another."
    )
    expect(card.locator("tbody tr").nth(lost - 1)).to_have_text(re.compile(r"followerunreachable[1-9]\d*$"))

    console.add_user("ada", "management")
    console.log_in("ada")
    console.page.reload()
    expect(attention).to_have_text("Nothing needs attention.")
    expect(card).to_have_count(0)


def test_change_of_leader_leads_to_the_login_and_back_to_the_page(console: Console) -> None:
    page = console.page
    console.define(queues=["jobs"])
    console.open("queues", "Queues")
    successor = console.api("cluster/transfer-leader", "POST", {})["to"]
    expect(page.get_by_text("Your session has ended. Log in to go on.")).to_be_visible()

    page.get_by_label("User name").fill("guest")
    page.get_by_label("Password").fill("guest")
    page.keyboard.press("Enter")
    expect(console.first_cells).to_have_text(["jobs"])
    console.open("", "Overview")
    expect(console.card("Nodes").locator("tbody tr").nth(successor - 1)).to_contain_text("leader")
    console.complaints[:] = [text for text in console.complaints if not INTERRUPTION.match(text)]
