"""The differences from RabbitMQ that HutchMQ means to have, and how to recognise each."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

from .difference import Difference, Queue, plain
from .steps import Outcome
from .wire import Fields

PARTIAL_COMMIT = "PRECONDITION_FAILED - partial tx completion"


class Mend(NamedTuple):
    """A difference that leaves the brokers in the same state, so the sequence goes on."""

    reason: str
    # RabbitMQ's outcome as HutchMQ would give it.
    apply: Callable[[Difference], Outcome]


class Parting(NamedTuple):
    """A difference after which the brokers' states are apart, so the sequence ends."""

    reason: str
    explains: Callable[[Difference], bool]


def deaths(message: Fields) -> list[Fields]:
    return list(message.get("headers", {}).get("x-death", []))


def reworded(theirs: str, ours: str) -> Callable[[Difference], Outcome]:
    def apply(d: Difference) -> Outcome:
        replies = [
            (method, fields | {"text": re.sub(theirs, ours, fields["text"])} if "code" in fields else fields)
            for method, fields in d.theirs.replies
        ]
        return replace(d.theirs, replies=replies)

    return apply


def subscribers_counted(d: Difference) -> Outcome:
    """RabbitMQ counts whoever holds a delivery, and not those who wait to be the single active one."""
    theirs = deepcopy(d.theirs)
    for name in theirs.queues.keys() & d.ours.queues.keys() & d.scene.queues.keys():
        queue, (ready, consumers), ours = d.scene.queues[name], theirs.queues[name], d.ours.queues[name][1]
        subscribers = len(queue.consumers.keys() & d.scene.consuming)
        if queue.quorum and ours == subscribers and (consumers > ours or queue.single_active):
            theirs.queues[name] = (ready, ours)
            for index, (method, fields) in enumerate(theirs.replies):
                if method == "queue.declare-ok" and fields["queue"] == name:
                    theirs.replies[index] = (method, fields | {"consumers": ours})
    return theirs


def dead_letters_as_new(d: Difference) -> Outcome:
    """From one quorum queue to the next, RabbitMQ shows a message's old count until it is requeued."""
    theirs = deepcopy(d.theirs)
    quorum = {name for name, queue in d.scene.queues.items() if queue.quorum}
    for queue in (d.scene.queues[name] for name in quorum):
        for our, their in zip(d.handed_out(queue, d.ours), d.handed_out(queue, theirs), strict=False):
            headers = their.get("headers", {})
            if not our["redelivered"] and quorum & {death["queue"] for death in headers.get("x-death", [])}:
                their["redelivered"] = False
                headers.pop("x-delivery-count", None)
    return theirs


def paired_deaths(d: Difference, theirs: Outcome) -> Iterator[tuple[Fields, Fields, Fields]]:
    """Our entry of `x-death`, the one in its place in `theirs`, and the message that has that."""
    for our, their in zip(d.ours.messages, theirs.messages, strict=False):
        for our_death, their_death in zip(deaths(our), deaths(their), strict=False):
            yield our_death, their_death, their


def keys_recorded(d: Difference) -> Outcome:
    """RabbitMQ strikes the BCC keys from each death's keys, also where one is the routing key."""
    theirs = deepcopy(d.theirs)
    blind = {step.fields.get("body"): step.fields.get("headers", {}).get("BCC") for step in d.steps}
    for our, their, message in paired_deaths(d, theirs):
        bcc = blind.get(message["body"])
        missing = set(our["routing-keys"]) ^ set(their["routing-keys"])
        if isinstance(bcc, list) and not missing.difference(bcc) and set(bcc) & set(our["routing-keys"]):
            their["routing-keys"] = our["routing-keys"]
    return theirs


def expired_first(d: Difference) -> Outcome:
    theirs = deepcopy(d.theirs)
    for our, their, message in paired_deaths(d, theirs):
        if (our["reason"], their["reason"]) == ("expired", "maxlen"):
            their["reason"] = "expired"
            for which, index in (("first", -1), ("last", 0)):
                if their is deaths(message)[index]:
                    message["headers"][f"x-{which}-death-reason"] = "expired"
    return theirs


def other_mistake(ours: str, theirs: str) -> Callable[[Difference], Outcome]:
    """A step holds two mistakes, and each broker names one."""

    def apply(d: Difference) -> Outcome:
        both = re.search(ours, d.ours.error) and re.search(theirs, d.theirs.error)
        return replace(d.theirs, replies=d.ours.replies) if both else d.theirs

    return apply


def accepts(refusal: str) -> Callable[[Difference], bool]:
    return lambda d: not d.ours.error and bool(re.search(refusal, d.theirs.error))


def at_a_queue(where: Callable[[Difference, Queue], bool]) -> Callable[[Difference], bool]:
    """Both brokers give the step the same verdict, and one of the queues that differ is such."""
    return lambda d: d.ours.error == d.theirs.error and any(where(d, queue) for queue in d.queues)


def other_message(d: Difference, queue: Queue) -> bool:
    """Both brokers hand out as many of the queue's messages, but not in the same order."""
    ours, theirs = ([each["body"] for each in d.handed_out(queue, side)] for side in (d.ours, d.theirs))
    return len(ours) == len(theirs) and ours != theirs


def requeued_out_of_place(d: Difference, queue: Queue) -> bool:
    redelivered = any(message["redelivered"] for message in d.ours.messages + d.theirs.messages)
    return queue.quorum and redelivered and other_message(d, queue)


def committed_at_once(d: Difference, queue: Queue) -> bool:
    """RabbitMQ delivers a commit's publishes before it requeues."""
    redelivered = any(message["redelivered"] for message in d.handed_out(queue, d.ours))
    return d.step.method == "tx.commit" and redelivered and other_message(d, queue)


def served_by_age(d: Difference, queue: Queue) -> bool:
    high = {message.get("priority", 0) > 4 for message in d.ours.messages + d.theirs.messages}
    return queue.quorum and high == {True, False} and other_message(d, queue)


def dropped_by_age(d: Difference, queue: Queue) -> bool:
    """The same rule picks what `drop-head` drops. That shows in the queue or in its dead letters."""
    died_in = {death["queue"] for each in d.ours.messages + d.theirs.messages for death in deaths(each)}
    sources = [each for each in d.scene.queues.values() if each is queue or each.name in died_in]
    any_high = any(step.fields.get("priority", 0) > 4 for step in d.steps)
    return any_high and any(each.quorum and each.drops_head for each in sources)


def open_again_sooner(d: Difference, queue: Queue) -> bool:
    """RabbitMQ goes on refusing a publisher until a full quorum queue is down to 80%."""
    refused = not d.theirs.receipts or any(method == "basic.nack" for method, _ in d.theirs.receipts)
    publishes = d.step.method in ("basic.publish", "tx.commit")
    return queue.quorum and queue.refuses_when_full and publishes and refused and d.surplus(queue) < 0


def trimmed_before_redelivery(d: Difference, queue: Queue) -> bool:
    redelivered = any(message["redelivered"] for message in d.handed_out(queue, d.ours))
    return queue.drops_head and redelivered and d.surplus(queue) < 0


def held_back_by_channel_limit(d: Difference, queue: Queue) -> bool:
    limited = {step.channel for step in d.steps if step.fields.get("whole_channel")}
    return queue.quorum and any(d.scene.consuming.get(tag) in limited for tag in queue.consumers)


def expired_behind_the_head(d: Difference, queue: Queue) -> bool:
    return d.surplus(queue) > 0 and any(step.fields.get("expiration") == "0" for step in d.steps)


def exclusive_on_quorum(d: Difference) -> bool:
    queue = d.scene.target(d.step)
    return bool(queue and queue.quorum) and "in exclusive use" in d.ours.error and not d.theirs.error


def transaction_refused(d: Difference) -> bool:
    return d.ours.error == d.theirs.error == PARTIAL_COMMIT


def quorum_limit_in_commit(d: Difference) -> bool:
    """RabbitMQ's channel learns late that a quorum queue is full, and late that it has room."""
    one_refuses = {d.ours.error, d.theirs.error} == {"", PARTIAL_COMMIT}
    return one_refuses and any(queue.quorum and queue.refuses_when_full for queue in d.queues)


def delivery_limit_on_classic(d: Difference) -> bool:
    refused = re.search("'x-delivery-limit'.* rabbit_classic_queue", d.theirs.error)
    return bool(refused) or ("inequivalent arg 'x-delivery-limit'" in d.ours.error and not d.theirs.error)


def cannot_be_honoured(d: Difference) -> bool:
    arguments = d.step.fields.get("arguments", {})
    timeout, limit = (plain(arguments.get(name, 1)) for name in ("x-consumer-timeout", "x-delivery-limit"))
    if "invalid arg 'x-consumer-timeout'" in d.ours.error:
        return type(timeout) is not int or timeout <= 0
    return "invalid arg 'x-delivery-limit'" in d.ours.error and type(limit) is not int


def delivered_while_closing(d: Difference, queue: Queue) -> bool:
    """What RabbitMQ sends to a `no-ack` consumer on a closing channel is lost."""
    lost = any(queue.consumers[tag].get("no_ack") for tag in d.scene.just_closed & queue.consumers.keys())
    return lost and d.ours.queues.get(queue.name, (0, 0))[0] > d.theirs.queues.get(queue.name, (0, 0))[0]


def held_for_another_try(d: Difference, queue: Queue) -> bool:
    return queue.arguments.get("x-dead-letter-strategy") == "at-least-once" and not queue.refuses_when_full


INTENDED: list[Mend | Parting] = [
    Mend("every unknown exchange type is called unknown", reworded("invalid (exchange type)", r"unknown \1")),
    Mend("a queue type is named without Erlang's brackets", reworded('<<"quorum">>', "quorum")),
    Mend("an error text leaves out the items of an array or table", reworded(r"'\[\{.*?\}\]'", "'[...]'")),
    Mend("an error text quotes an empty key like any other", reworded("<<>>$", '<<"">>')),
    Mend("a death records its routing key, even if that is also a BCC key", keys_recorded),
    Mend("a message that is both expired and over a limit dies as expired", expired_first),
    Mend(
        "a publish's properties are checked before its exchange",
        other_mistake("invalid (expiration|message)|user_id|fast reply", "no exchange|internal exchange"),
    ),
    Mend(
        "a quorum queue's arguments are checked before its name",
        other_mistake("invalid (arg|type)", "server-named"),
    ),
    Mend("a dead letter is new to its next quorum queue", dead_letters_as_new),
    Mend("a quorum queue's consumers are its subscribers", subscribers_counted),
    Parting("no input ends in an internal error", lambda d: d.theirs.error.startswith("INTERNAL_ERROR")),
    Parting("global prefetch and transient queues are accepted", accepts("global_qos|transient_nonexcl")),
    Parting("a global prefetch also limits running quorum consumers", at_a_queue(held_back_by_channel_limit)),
    Parting("a requester can declare its own reply address", accepts("no queue '<reply")),
    Parting(
        "requeued messages go to waiting consumers before a limit drops any",
        at_a_queue(trimmed_before_redelivery),
    ),
    Parting("x-delivery-limit works on classic queues", delivery_limit_on_classic),
    Parting("exclusive consumers are honoured on quorum queues", exclusive_on_quorum),
    Parting("a transaction that a full queue refuses applies nothing", transaction_refused),
    Parting("a commit finds a quorum queue full exactly when it is", quorum_limit_in_commit),
    Parting("a commit requeues before it delivers", at_a_queue(committed_at_once)),
    Parting("a consumer timeout or delivery limit must be a number", cannot_be_honoured),
    Parting("a closing channel gets no deliveries", at_a_queue(delivered_while_closing)),
    Parting("a quorum queue takes more as soon as it is back at its limit", at_a_queue(open_again_sooner)),
    Parting("messages expire in the middle of a queue", at_a_queue(expired_behind_the_head)),
    Parting("a requeued message returns to its own place", at_a_queue(requeued_out_of_place)),
    Parting("quorum queues serve two high to one normal, whatever their age", at_a_queue(served_by_age)),
    Parting("quorum queues drop in the order in which they serve", at_a_queue(dropped_by_age)),
    Parting("at-least-once dead-lettering holds with any overflow mode", at_a_queue(held_for_another_try)),
]


def mended(difference: Difference) -> Difference:
    for entry in INTENDED:
        if isinstance(entry, Mend) and difference.parts:
            difference = replace(difference, theirs=entry.apply(difference))
    return difference


def excuse_for(difference: Difference) -> str | None:
    partings = (entry for entry in INTENDED if isinstance(entry, Parting))
    return next((entry.reason for entry in partings if entry.explains(difference)), None)
