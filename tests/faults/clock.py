"""The history's clock, and waiting that gives up."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

# Seconds without progress that make a stall. It is far above any failover, so that a busy machine passes.
PATIENCE = 30.0

_START = time.monotonic()


class StallError(Exception):
    """The cluster did not do in time what it had to."""


def now() -> float:
    """Seconds since the start of the test."""
    return time.monotonic() - _START


@asynccontextmanager
async def waiting_for(what: str, patience: float = PATIENCE) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(patience):
            yield
    except TimeoutError:
        raise StallError(f"waited {patience:g} s for {what}") from None


async def wait_until(condition: Callable[[], object], what: str, patience: float = PATIENCE) -> None:
    async with waiting_for(what, patience):
        while not condition():
            await asyncio.sleep(0.01)
