"""A Celery application. `python celery_app.py SETTINGS_AS_JSON` runs its worker, one task at a time."""

import json
import sys
import time

from celery import Celery, shared_task


@shared_task(name="divide")
def divide(dividend, divisor):
    return dividend / divisor


@shared_task(name="clock")
def clock():
    return time.time()


@shared_task(name="hang_once", bind=True, acks_late=True)
def hang_once(self):
    if not self.request.delivery_info["redelivered"]:
        print("hanging")
        time.sleep(3600)
    return "finished"


def create(settings: dict) -> Celery:
    app = Celery()
    app.conf.update(settings, result_backend="rpc://")
    return app


if __name__ == "__main__":
    options = ["--concurrency=1", "--loglevel=INFO", "--hostname=worker@test"]
    create(json.loads(sys.argv[1])).worker_main(["worker", *options])
