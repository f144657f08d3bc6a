"""HutchMQ and RabbitMQ answer random sequences of operations alike.

    RABBITMQ_URL=amqp://guest:guest@127.0.0.1:5672/%2f pytest tests/clients/differential

RABBITMQ_URL           a RabbitMQ 4.2 with its consistent hash plugin, and the vhost `/`
DIFFERENTIAL_SEED      the first seed (0)
DIFFERENTIAL_SEQUENCES how many seeds to try from there (30)
DIFFERENTIAL_LENGTH    the random steps in a sequence (60)
"""

import os
from collections import Counter

import pytest

from .compare import Brokers
from .generate import sequence
from .intended import INTENDED
from support import ROOT, Broker

RABBITMQ_URL = os.environ.get("RABBITMQ_URL", "")
FIRST_SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))
SEQUENCES = int(os.environ.get("DIFFERENTIAL_SEQUENCES", "30"))
LENGTH = int(os.environ.get("DIFFERENTIAL_LENGTH", "60"))


def test_every_excuse_has_its_row_in_the_docs() -> None:
    rows = (line.split(" | ") for line in (ROOT / "docs/compatibility.md").read_text().splitlines())
    topics_with_a_reason = {row[0].removeprefix("| ") for row in rows if len(row) == 4}
    assert {entry.topic for entry in INTENDED} - topics_with_a_reason == set()


@pytest.mark.skipif(not RABBITMQ_URL, reason="RABBITMQ_URL is not set")
@pytest.mark.timeout(0)  # The run is as long as it is asked to be, and each read has its own limit.
def test_brokers_agree(broker: Broker, capsys: pytest.CaptureFixture[str]) -> None:
    brokers = Brokers(broker.amqp_url, RABBITMQ_URL)
    agreed = 0
    excused: Counter[str] = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + SEQUENCES):
        try:
            result = brokers.check(sequence(seed, LENGTH))
        except OSError as error:
            error.add_note(f"DIFFERENTIAL_SEED={seed} DIFFERENTIAL_LENGTH={LENGTH}")
            raise
        if result.fault:
            pytest.fail(
                f"the brokers differ with DIFFERENTIAL_SEED={seed} DIFFERENTIAL_LENGTH={LENGTH}, "
                f"which shrinks to\n{brokers.shrink(result.fault)}",
                pytrace=False,
            )
        agreed += result.agreed
        if result.excuse:
            excused[result.excuse] += 1
    with capsys.disabled():
        print(f"\n{agreed} operations agreed in {SEQUENCES} sequences, {excused.total()} of them cut short:")
        for topic, count in excused.most_common():
            print(f"{count:6}  {topic}")
