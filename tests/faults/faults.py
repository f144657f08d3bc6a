"""The faults. Each harms the cluster, waits for what must go on all the same, and undoes the harm."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from datetime import UTC, datetime
from random import Random

from .clock import now, waiting_for
from .cluster import CLUSTER_PORT, Cluster
from .history import History, Outage
from .network import Nodes
from .timings import Timings
from .workload import Workload

BLOWS = ("kill", "stop", "pause", "isolate")
# The share of faults that end at a random moment of the failover, with the next one close behind.
HASTY = 0.2


class Faults:
    def __init__(self, cluster: Cluster, workload: Workload, history: History, timings: Timings) -> None:
        self._cluster = cluster
        self._workload = workload
        self._history = history
        self._timings = timings
        self._minority = len(cluster.ids) // 2
        self._random = Random()
        self._is_hasty = False
        self._is_settled = False
        # As of when the cluster was last settled.
        self._leader = 0
        self._term = 0

    async def run(self, count: int, seed: int) -> AsyncIterator[None]:
        """Yields after each fault. They come in shuffled rounds, so even a short run has every kind."""
        kinds: list[Callable[[], Awaitable[None]]] = [
            self._kill_leader,
            self._isolate_leader,
            self._strike_minority,
            self._pause,
            self._partition,
            self._drop_one_way,
            self._block_dialling,
            self._cut_link,
            self._wipe,
            self._leave_behind,
            self._transfer,
            self._restart_in_turn,
            self._lose_majority,
        ]
        await self._settle()
        for number in range(count):
            # A generator for each fault, so that the course of one does not change the later ones.
            self._random = Random(f"{seed}/{number}")
            if number % len(kinds) == 0:
                self._random.shuffle(kinds)
            self._is_hasty = self._random.random() < HASTY
            fault = kinds[number % len(kinds)]
            print(f"{number + 1:4} {now():8.3f} {datetime.now(UTC):%T.%f}", end=" ")
            await fault()
            yield
        await self._settle()

    async def _kill_leader(self) -> None:
        await self._settle()
        self._announce("kill the leader", [self._leader])
        self._timings.note("the leader's death")
        async with self._struck(self._leader, "kill"):
            await self._workload.served_on(self._others([self._leader]))
            await self._linger()
        await self._settle()

    async def _isolate_leader(self) -> None:
        await self._settle()
        self._announce("isolate the leader", side := [self._leader])
        self._timings.note("the leader's isolation")
        async with self._struck(self._leader, "isolate"):
            with self._outage(side):
                await self._workload.served_on(self._others(side))
                await self._workload.closed_on(side)
        await self._settle()

    async def _strike_minority(self) -> None:
        blows = {node: self._random.choice(BLOWS) for node in self._victims()}
        self._announce("strike a minority", blows)
        async with self._all_struck(blows):
            await self._endure(list(blows))
        await self._recover()

    async def _pause(self) -> None:
        self._announce("pause", victims := self._victims())
        async with self._all_struck(dict.fromkeys(victims, "pause")):
            await self._endure(victims)
        await self._recover()

    async def _partition(self) -> None:
        self._announce("partition off", side := self._victims())
        with self._cluster.network.split(side, self._others(side)), self._outage(side):
            await self._endure(side)
            if not self._is_hasty:
                await self._workload.closed_on(side)
        await self._recover()

    async def _drop_one_way(self) -> None:
        side = self._victims()
        sources, targets = self._random.sample([side, self._others(side)], 2)
        self._announce(f"drop packets from {sources} to", targets)
        with self._cluster.network.drop(sources, targets), self._outage(side):
            await self._endure(side)
        await self._recover()

    async def _block_dialling(self) -> None:
        """TCP soon stops both ways if packets go only one. Here one side's requests still get answers."""
        side = self._victims()
        sources, targets = self._random.sample([side, self._others(side)], 2)
        self._announce(f"block connections from {sources} to", targets)
        with self._cluster.network.drop(sources, targets, CLUSTER_PORT):
            await self._endure(None)
        await self._recover()

    async def _cut_link(self) -> None:
        """Two nodes lose each other, and the rest reach both."""
        self._announce("cut the link between", ends := self._choose(2))
        with self._cluster.network.split(ends[:1], ends[1:]):
            await self._endure(None)
        await self._recover()

    async def _wipe(self) -> None:
        # A disk may be lost only while the others hold all that was on it, so nothing overlaps this.
        await self._settle()
        self._announce("return with an empty disk", victims := self._victims())
        async with self._all_struck(dict.fromkeys(victims, "kill")):
            for node in victims:
                await asyncio.to_thread(self._cluster.nodes[node].wipe)
            await self._endure(victims)
        await self._settle()

    async def _leave_behind(self) -> None:
        """The others restart, and so let go of their old journal. The victims then need a snapshot."""
        self._announce("leave behind", victims := self._victims())
        others = self._others(victims)
        async with self._all_struck(dict.fromkeys(victims, self._random.choice(["kill", "isolate"]))):
            await self._workload.confirmed_on_any()
            async with self._all_struck(dict.fromkeys(others, "kill")):
                pass
            await self._workload.served_on(others)
            await self._linger()
        await self._recover()

    async def _transfer(self) -> None:
        await self._settle()
        followers = self._others([self._leader])
        body = self._random.choice([{}, {"to": self._random.choice(followers)}])
        node = self._random.choice(self._cluster.ids)
        self._announce("transfer the lead", body)
        self._timings.note("a planned transfer")
        self._is_settled = False
        await self._cluster.request(node, "POST", "cluster/transfer-leader", body)
        async with waiting_for("the transfer"):
            while (await self._cluster.status(node))["term"] == self._term:
                await asyncio.sleep(0.05)
        await self._settle()

    async def _restart_in_turn(self) -> None:
        await self._settle()
        self._announce("restart in turn", order := self._choose(len(self._cluster.ids)))
        for node in order:
            if node == self._leader:
                self._timings.note("the leader's SIGTERM")
            async with self._struck(node, "stop"):
                await self._workload.served_on(self._others([node]))
            await self._settle()

    async def _lose_majority(self) -> None:
        victims = self._choose(self._random.randint(self._minority + 1, len(self._cluster.ids)))
        choices = self._random.choice([BLOWS, BLOWS, ["kill"]])
        blows = {node: self._random.choice(choices) for node in victims}
        self._announce("strike a majority", blows)
        async with self._all_struck(blows):
            with self._outage(self._cluster.ids):
                await self._linger()
                if not self._is_hasty:
                    awake = [node for node in self._cluster.ids if blows.get(node) != "pause"]
                    await self._workload.closed_on(awake)
        await self._recover()

    @asynccontextmanager
    async def _struck(self, victim: int, blow: str) -> AsyncIterator[None]:
        """After a stall a process stays as it is, since the test ends there."""
        self._is_settled = False
        node = self._cluster.nodes[victim]
        match blow:
            case "kill":
                node.kill()
                yield
                node.start()
            case "stop":
                await node.stop()
                yield
                node.start()
            case "pause":
                node.pause()
                yield
                node.resume()
            case _:
                with self._cluster.network.split([victim], self._others([victim])):
                    yield

    @asynccontextmanager
    async def _all_struck(self, blows: dict[int, str]) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for victim, blow in blows.items():
                await stack.enter_async_context(self._struck(victim, blow))
            yield

    @contextmanager
    def _outage(self, nodes: Nodes) -> Iterator[None]:
        start = now()
        try:
            yield
        finally:
            self._history.outages.append(Outage(nodes, start, now()))

    async def _endure(self, victims: Nodes | None) -> None:
        """Service goes on at all nodes but `victims`, or at some node if it is open which side loses."""
        self._is_settled = False
        if self._is_hasty:
            await asyncio.sleep(self._random.uniform(0, 1.2))
        elif victims is None:
            # Long enough for a node that hears no leader to stand for election.
            await asyncio.sleep(self._random.uniform(1, 2))
            await self._workload.confirmed_on_any()
        else:
            await self._workload.served_on(self._others(victims))
            await self._linger()

    async def _linger(self) -> None:
        await asyncio.sleep(min(self._random.expovariate(3), 3))

    async def _recover(self) -> None:
        if not self._is_hasty:
            await self._settle()

    async def _settle(self) -> None:
        """Waits until all nodes have caught up and serve their clients."""
        if not self._is_settled:
            status = await self._cluster.whole()
            await self._workload.served_on(self._cluster.ids)
            self._leader, self._term, self._is_settled = status["leader"], status["term"], True

    def _victims(self) -> list[int]:
        return self._choose(self._random.randint(1, self._minority))

    def _choose(self, count: int) -> list[int]:
        """Nodes in random order. The leader is moved to the front half of the time."""
        nodes = [self._leader, *self._others([self._leader])]
        kept = self._random.randint(0, 1)
        return (nodes[:kept] + self._random.sample(nodes[kept:], len(nodes) - kept))[:count]

    def _others(self, nodes: Nodes) -> list[int]:
        return [node for node in self._cluster.ids if node not in nodes]

    def _announce(self, what: str, whom: object) -> None:
        leader = f"node {self._leader} leads in term {self._term}" if self._is_settled else "still recovering"
        print(f"{what} {whom} ({leader})", flush=True)
