"""Does the jobs that producer.py publishes. Start several workers to share them.

    pip install 'pika>=1.5'
    hutchmq serve &
    python worker.py    # Ctrl-C or SIGTERM finishes the job in hand, then stops

Set AMQP_URL for a broker elsewhere.
"""

import os
import signal
import sys
import time
from contextlib import suppress

import pika
from pika.adapters.thread_safe_connection import Channel
from pika.spec import Basic

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@127.0.0.1:5672/%2f")
QUEUE = "example.jobs"


def handle(channel: Channel, delivery: Basic.Deliver, _properties: pika.BasicProperties, job: bytes) -> None:
    """Runs on a thread of its own, so heartbeats go on however long the job takes."""
    assert delivery.delivery_tag is not None
    name = repr(job.decode(errors="replace"))
    print(f"starting {name}{' again' if delivery.redelivered else ''}", flush=True)
    try:
        time.sleep(float(job))
    except Exception as error:
        # It would fail again. A queue with an x-dead-letter-exchange keeps what is rejected.
        channel.basic_reject(delivery.delivery_tag, requeue=False)
        print(f"rejected {name}: {error}", flush=True)
    else:
        # Until this ack the broker keeps the job, and gives it to another worker if this one dies.
        channel.basic_ack(delivery.delivery_tag)
        print(f"finished {name}", flush=True)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with pika.Connection(pika.URLParameters(URL)) as connection:
        channel = connection.channel()
        channel.queue_declare(QUEUE, durable=True)
        # One job at a time, so that the next goes to whichever worker is free.
        channel.basic_qos(prefetch_count=1)
        # The broker cancels the consumers of a queue that is deleted.
        channel.add_on_cancel_callback(lambda _frame: connection.close())

        with suppress(KeyboardInterrupt):
            channel.basic_consume(QUEUE, handle)
            while channel.is_open:
                time.sleep(0.5)
            sys.exit("the connection was lost or the queue was deleted")
        connection.close(timeout=None)


if __name__ == "__main__":
    main()
