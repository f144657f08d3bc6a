"""The queues, a publisher and a consumer on every node, and waiting for them to get somewhere."""

import asyncio
from collections.abc import Iterable
from itertools import product

from .checker import lost
from .clients import FANOUT, Client, Consumer, Publisher
from .clock import PATIENCE, now, wait_until
from .cluster import Cluster
from .history import FINAL_READERS, LIVE_READERS, QUEUES, History, Reader
from .network import Nodes

PARTITIONS = 3
ARGUMENTS: dict[str, dict[str, object]] = {
    "quorum": {"x-queue-type": "quorum"},
    "stream": {"x-queue-type": "stream", "x-partitions": PARTITIONS},
}


class Workload:
    def __init__(self, cluster: Cluster, history: History) -> None:
        self._cluster = cluster
        self._history = history
        self._publishers = {node: Publisher(history, node) for node in cluster.ids}
        self._consumers = {node: Consumer(history, node, LIVE_READERS) for node in cluster.ids}
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        """Declares everything, once: the definitions have to last as the messages do."""
        request, node = self._cluster.request, self._cluster.ids[0]
        await request(node, "PUT", f"exchanges/%2f/{FANOUT}", {"type": "fanout", "durable": True})
        for queue in QUEUES:
            declaration = {"durable": True, "arguments": ARGUMENTS.get(queue, {})}
            await request(node, "PUT", f"queues/%2f/{queue}", declaration)
            await request(node, "POST", f"bindings/%2f/e/{FANOUT}/q/{queue}", {})
        self._run([*self._publishers.values(), *self._consumers.values()])

    async def confirmed_on_any(self) -> None:
        """Waits for the confirm of a message that is sent after this call."""
        since, publishers = now(), self._publishers.values()
        await wait_until(lambda: any(each.progress > since for each in publishers), "a confirm on any node")

    async def served_on(self, nodes: Nodes) -> None:
        """Waits until each of `nodes` confirms a new message, and each queue and partition delivers one."""
        since = now()

        def is_confirmed() -> bool:
            return all(self._publishers[node].progress > since for node in nodes)

        def is_delivered() -> bool:
            progress = (item for node in nodes for item in self._consumers[node].progress.items())
            return {source for source, sent in progress if sent > since} >= {
                *product(LIVE_READERS, [0]),
                *product([Reader.GROUP], range(PARTITIONS)),
            }

        await wait_until(is_confirmed, f"a confirm on each of the nodes {nodes}")
        await wait_until(is_delivered, f"a delivery from each queue and partition on the nodes {nodes}")

    async def closed_on(self, nodes: Nodes) -> None:
        clients = [client for node in nodes for client in (self._publishers[node], self._consumers[node])]
        await wait_until(
            lambda: not any(client.connection for client in clients),
            f"the nodes {nodes}, which have no majority, to close their clients",
        )

    async def drain(self) -> None:
        """Stops publishing, and reads until nothing is missing or nothing more comes."""
        publishers = self._publishers.values()
        for publisher in publishers:
            publisher.is_stopped = True
        await wait_until(lambda: not any(each.unconfirmed for each in publishers), "the last confirms")

        self._run([Consumer(self._history, self._cluster.ids[0], FINAL_READERS)])
        deliveries = self._history.deliveries
        # A reader can get each message only so often, unless the broker repeats itself without end.
        most = len(deliveries) + 10 * len(self._history.publishes)
        while (quiet := now() - deliveries[-1].time) < PATIENCE and len(deliveries) < most:
            if quiet > 0.5 and not any(lost(self._history)):
                return
            await asyncio.sleep(0.5)

    def _run(self, clients: Iterable[Client]) -> None:
        self._tasks += [asyncio.create_task(client.run()) for client in clients]
