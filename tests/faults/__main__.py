"""The command line: one run, its report and its exit status."""

import argparse
import asyncio
import gc
import logging
import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from . import __doc__ as description
from .checker import check
from .clock import StallError, now
from .cluster import Cluster
from .faults import Faults
from .history import NEVER, History
from .timings import Timings
from .workload import Workload

SHOWN_OF_EACH_KIND = 5


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tests.faults", description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--faults", type=int, default=13, help="how many (default: 13, one of each kind)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="(default: a random one)")
    parser.add_argument("--nodes", type=int, choices=(3, 5), default=3, help="(default: 3)")
    parser.add_argument("--binary", type=Path, default="target/debug/hutchmq", help="(default: %(default)s)")
    parser.add_argument("--keep", action="store_true", help="keep logs and data even if the run passes")
    arguments = parser.parse_args()
    if not arguments.binary.is_file():
        parser.error(f"there is no {arguments.binary} (run `cargo build`, or give --binary)")
    return arguments


async def exercise(cluster: Cluster, history: History, timings: Timings, count: int, seed: int) -> None:
    workload = Workload(cluster, history)
    try:
        for node in cluster.nodes.values():
            node.start()
        await workload.start()
        async for _ in Faults(cluster, workload, history, timings).run(count, seed):
            # A collection that walked the whole history would show up in the timings.
            gc.collect()
            gc.freeze()
        await workload.drain()
    finally:
        for node in cluster.nodes.values():
            node.kill()


def run(arguments: argparse.Namespace, folder: Path) -> bool:
    cluster = Cluster(arguments.binary.resolve(), arguments.nodes, folder)
    history, timings, stalls = History(), Timings(), []
    try:
        asyncio.run(exercise(cluster, history, timings, arguments.faults, arguments.seed))
    except StallError as stall:
        stalls.append(f"{stall}, until {now():.3f}")
    end = now()
    history.errors += [error for node in cluster.nodes.values() for error in node.errors()]

    violations = check(history, end, drained=not stalls)
    if stalls:
        violations["stalled"] = stalls + violations.get("stalled", [])
    confirmed = sum(publish.confirmed != NEVER for publish in history.publishes)
    redelivered = sum(delivery.redelivered for delivery in history.deliveries)
    snapshots = sum(len(node.logged("receiving a snapshot")) for node in cluster.nodes.values())
    print(f"\n{end:.0f} s, {snapshots} snapshots", end=", ")
    print(f"{len(history.publishes):,} messages ({confirmed:,} confirmed)", end=", ")
    print(f"{len(history.deliveries):,} deliveries ({redelivered:,} marked redelivered)")
    print(*timings.report(history), sep="\n")
    for kind, lines in violations.items():
        print(f"\n{kind}: {len(lines):,}", *lines[:SHOWN_OF_EACH_KIND], sep="\n  ")
    if violations or arguments.keep:
        history.save(folder / "history.txt")
    return not violations


def main() -> int:
    arguments = parse_arguments()
    # pika logs each lost connection as an error.
    logging.getLogger("pika").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    folder = Path(tempfile.mkdtemp(prefix="hutchmq-faults-"))
    print(f"{arguments.faults} faults on {arguments.nodes} nodes with seed {arguments.seed}, in {folder}")
    try:
        has_passed = run(arguments, folder)
    except KeyboardInterrupt:
        print(f"\ninterrupted: logs and data are in {folder}")
        return 130
    if has_passed and not arguments.keep:
        shutil.rmtree(folder)
        print("\npassed")
    else:
        print(f"\n{'passed' if has_passed else 'FAILED'}: logs, data and history are in {folder}")
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
