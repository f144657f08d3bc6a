"""Dramatiq actors that print what they do. `dramatiq dramatiq_app:from_environment` runs their worker."""

import os
import time

import dramatiq
from dramatiq.brokers.rabbitmq import RabbitmqBroker
from dramatiq.middleware import CurrentMessage


def say(text):
    print(f"said {text} at {time.time()}.")


def fail(times):
    retries = CurrentMessage.get_current_message().options.get("retries", 0)
    print(f"attempt {retries + 1}")
    if retries < times:
        raise RuntimeError("not this time")
    print("succeeded")


def hang():
    print("hanging")
    time.sleep(3600)


def create(url: str) -> RabbitmqBroker:
    broker = RabbitmqBroker(url=url, confirm_delivery=True, max_priority=9)
    broker.add_middleware(CurrentMessage())
    for function in (say, fail, hang):
        dramatiq.actor(function, broker=broker, max_retries=2, min_backoff=50, max_backoff=100)
    return broker


def from_environment() -> None:
    dramatiq.set_broker(create(os.environ["AMQP_URL"]))
