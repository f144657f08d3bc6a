"""Publishes jobs that cannot get lost: persistent, mandatory and confirmed.

    pip install 'pika>=1.5'
    hutchmq serve &
    python producer.py 1 0.5 2    # three jobs, each a number of seconds for worker.py to spend

Set AMQP_URL for a broker elsewhere.
"""

import os
import sys
from queue import SimpleQueue

import pika
from pika.spec import Basic

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@127.0.0.1:5672/%2f")
QUEUE = "example.jobs"
PERSISTENT = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)


def main(jobs: list[str]) -> None:
    with pika.Connection(pika.URLParameters(URL)) as connection:
        channel = connection.channel()
        channel.queue_declare(QUEUE, durable=True)

        # The broker's answers arrive on another thread. A return comes before its message's ack.
        answers: SimpleQueue[Basic.Ack | Basic.Nack | Basic.Return] = SimpleQueue()
        channel.confirm_delivery(lambda frame: answers.put(frame.method))
        channel.add_on_return_callback(lambda _channel, method, *_: answers.put(method))

        for job in jobs:
            # The exchange with no name routes to the queue that the key names. Without `mandatory`,
            # a message that reaches no queue is confirmed and dropped.
            channel.basic_publish("", QUEUE, job.encode(), PERSISTENT, mandatory=True)

            # For speed, publish many before awaiting their confirms: one sync then covers them all.
            answer = answers.get(timeout=60)
            if not isinstance(answer, Basic.Ack):
                sys.exit(f"the broker did not take {job!r}: {answer}")
            print(f"{job!r} is on disk")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit("usage: producer.py SECONDS..."))
