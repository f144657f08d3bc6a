"""The differences from RabbitMQ that HutchMQ means to have, and how to recognise each.

Each is named by the topic of its row in docs/compatibility.md, which gives the reason.
"""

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

    topic: str
    # RabbitMQ's outcome as HutchMQ would give it.
    apply: Callable[[Difference], Outcome]


class Parting(NamedTuple):
    """A difference after which the brokers' states are apart, so the sequence ends."""

    topic: str
    explains: Callable[[Difference], bool]


def deaths(message: Fields) -> list[Fields]:
    return list(message.get("headers", {}).get("x-death", []))


def is_first_sight(queue: Queue, message: Fields) -> bool:
    """`queue` has not handed out `message` since it last died."""

    def life(message: Fields) -> tuple[str, int]:
        return message["body"], sum(plain(death["count"]) for death in deaths(message))

    return life(message) not in map(life, queue.seen)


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
        least = min(subscribers, 1) if queue.single_active else subscribers
        most = len(queue.consumers.keys() - queue.closed) + queue.fetched
        if queue.quorum and ours == subscribers and least <= consumers <= most:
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
            died_in = {death["queue"] for death in deaths(their)}
            if not our["redelivered"] and is_first_sight(queue, our) and quorum & died_in:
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
    """Only a time to live of 0 runs out within a sequence."""
    theirs = deepcopy(d.theirs)
    for our, their, message in paired_deaths(d, theirs):
        queue, headers = d.scene.queues.get(our["queue"]), message["headers"]
        is_due = queue and (
            queue.arguments.get("x-message-ttl") == 0 or our.get("original-expiration") == "0"
        )
        if is_due and (our["reason"], their["reason"]) == ("expired", "maxlen"):
            their["reason"] = "expired"
            for death in ("x-first-death", "x-last-death"):
                if (headers[f"{death}-queue"], headers[f"{death}-reason"]) == (our["queue"], "maxlen"):
                    headers[f"{death}-reason"] = "expired"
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


def requeued_out_of_place(d: Difference, queue: Queue) -> bool:
    return queue.quorum and any(our["redelivered"] or their["redelivered"] for our, their in d.swaps(queue))


def committed_at_once(d: Difference, queue: Queue) -> bool:
    """RabbitMQ delivers a commit's publishes before it requeues."""
    passed = any(our["redelivered"] and not their["redelivered"] for our, their in d.swaps(queue))
    return d.step.method == "tx.commit" and passed


def sorted_on_arrival(d: Difference, queue: Queue) -> bool:
    """RabbitMQ hands each arrival to a waiting consumer before it sees the next."""
    was_waiting = not d.scene.before.ready(queue.name) and d.step.method != "basic.get"
    lanes = ([queue.lane(each) for each in d.ours.deliveries.get(tag, [])] for tag in queue.consumers)
    highest_first = all(each == sorted(each, reverse=True) for each in lanes)
    sooner = any(queue.lane(our) > queue.lane(their) for our, their in d.swaps(queue))
    return was_waiting and highest_first and sooner


def overtaken(d: Difference, queue: Queue) -> bool:
    """RabbitMQ hands out a dead letter of the message just published, and only then the message."""
    ours, theirs = (
        [
            bool(deaths(each))
            for each in d.handed_out(queue, side)
            if each["body"] == d.step.fields.get("body")
        ]
        for side in (d.ours, d.theirs)
    )
    return ours[:2] == [False, True] and theirs[:1] == [True] and False in theirs


def served_by_age(d: Difference, queue: Queue) -> bool:
    return queue.quorum and any(queue.lane(our) != queue.lane(their) for our, their in d.swaps(queue))


def dropped_in_turns(d: Difference, queue: Queue) -> bool:
    """RabbitMQ's drops take turns as its deliveries do. That shows in the queue or in its dead letters."""
    letters = d.handed_out(queue, d.ours) + d.handed_out(queue, d.theirs)
    full = {death["queue"] for each in letters for death in deaths(each) if death["reason"] == "maxlen"}
    # Where sizes count, dropping another message leaves another number of them.
    if "x-max-length-bytes" in queue.arguments and d.surplus(queue):
        full.add(queue.name)
    published = [step.fields for step in d.steps if step.method == "basic.publish"]
    sources = (each for each in d.scene.queues.values() if each.name in full and each.most_ready)
    return any(
        each.quorum and each.drops_head and set(map(each.lane, published)) == {0, 1} for each in sources
    )


def open_again_sooner(d: Difference, queue: Queue) -> bool:
    """RabbitMQ goes on refusing a publisher until a full quorum queue is down to 80%."""
    was_full = queue.quorum and queue.refuses_when_full and queue.may_exceed(queue.most_ready)
    refused = all(method != "basic.ack" for method, _ in d.theirs.receipts)
    publishes = d.step.method in ("basic.publish", "tx.commit")
    return was_full and publishes and refused and d.surplus(queue) < 0


def trimmed_before_redelivery(d: Difference, queue: Queue) -> bool:
    redelivered = any(message["redelivered"] for message in d.handed_out(queue, d.ours))
    return queue.drops_head and redelivered and d.surplus(queue) < 0


def held_back_by_channel_limit(d: Difference, queue: Queue) -> bool:
    """Here a quorum queue's deliveries count towards the limit, so any consumer on the channel gets fewer."""
    limited = {step.channel for step in d.steps if step.fields.get("whole_channel")}
    quorum = {tag for each in d.scene.queues.values() if each.quorum for tag in each.consumers}
    shared = limited & {d.scene.consuming.get(tag) for tag in quorum}
    return any(
        d.scene.consuming.get(tag) in shared
        and len(d.ours.deliveries.get(tag, [])) < len(d.theirs.deliveries.get(tag, []))
        for tag in queue.consumers
    )


def expired_behind_the_head(d: Difference, queue: Queue) -> bool:
    due = sum(step.fields.get("expiration") == "0" for step in d.steps)
    return 0 < d.surplus(queue) <= due and d.ours.ready(queue.name) > 0


def exclusive_on_quorum(d: Difference) -> bool:
    queue = d.scene.target(d.step)
    return bool(queue and queue.quorum) and "in exclusive use" in d.ours.error and not d.theirs.error


def own_reply_address(d: Difference) -> bool:
    return d.step.method == "queue.declare" and accepts("no queue '<reply")(d)


def transaction_refused(d: Difference) -> bool:
    """RabbitMQ applies a part of it."""
    return d.ours.error == d.theirs.error == PARTIAL_COMMIT


def deleted_before_commit(d: Difference) -> bool:
    gone = re.match(r"RESOURCE_ERROR - failed to deliver message: \{not_found", d.theirs.error)
    return d.step.method == "tx.commit" and bool(gone)


def taken_whole_by_waiting_consumer(d: Difference) -> bool:
    """RabbitMQ refuses the rest once the consumer's prefetch and the queue are full."""
    return (d.ours.error, d.theirs.error) == ("", PARTIAL_COMMIT) and any(
        queue.refuses_when_full
        and not d.scene.before.ready(queue.name)
        and d.handed_out(queue, d.ours)
        and d.surplus(queue) < 0
        for queue in d.queues
    )


def quorum_limit_in_commit(d: Difference) -> bool:
    """RabbitMQ drops what the full queue was to get, and says that all is well."""
    return (d.ours.error, d.theirs.error) == (PARTIAL_COMMIT, "") and any(
        queue.quorum and queue.refuses_when_full and queue.may_exceed(d.scene.before.ready(queue.name))
        for queue in d.scene.queues.values()
    )


def delivery_limit_on_classic(d: Difference) -> bool:
    queue = d.scene.target(d.step)
    compared = queue and not queue.quorum and "inequivalent arg 'x-delivery-limit'" in d.ours.error
    return bool(compared or re.search("'x-delivery-limit'.* rabbit_classic_queue", d.theirs.error))


def cannot_be_honoured(d: Difference) -> bool:
    arguments = d.step.fields.get("arguments", {})
    timeout, limit = (plain(arguments.get(name, 1)) for name in ("x-consumer-timeout", "x-delivery-limit"))
    if "invalid arg 'x-consumer-timeout'" in d.ours.error:
        return type(timeout) is not int or timeout <= 0
    return "invalid arg 'x-delivery-limit'" in d.ours.error and type(limit) is not int


def sent_while_closing(d: Difference, queue: Queue) -> bool:
    """RabbitMQ sends a dead letter into a closing channel, and the client may even see it."""
    closing = d.scene.just_closed & queue.consumers.keys()
    return any(deaths(message) for tag in closing for message in d.theirs.deliveries.get(tag, []))


def lost_while_closing(d: Difference, queue: Queue) -> bool:
    """If it does not, the letter is lost with `no-ack`, or where a requeue is its end."""
    closing = [queue.consumers[tag] for tag in d.scene.just_closed & queue.consumers.keys()]
    has_one_chance = 0 in (queue.arguments.get("x-message-ttl"), queue.arguments.get("x-delivery-limit"))
    return any(has_one_chance or each.get("no_ack") for each in closing) and d.surplus(queue) < 0


def marked_while_closing(d: Difference, queue: Queue) -> bool:
    """Otherwise it comes back as redelivered, which shows whenever it is next handed out."""
    marked = [our for our, their in d.pairs(queue) if their["redelivered"] and not our["redelivered"]]
    unseen = any(deaths(message) and is_first_sight(queue, message) for message in marked)
    return bool(queue.closed) and unseen and not d.swaps(queue)


def held_for_another_try(d: Difference, queue: Queue) -> bool:
    """A held dead letter reaches `queue`, which RabbitMQ has dropped or tries again minutes later."""
    holders = (each for each in d.scene.queues.values() if each.holds_dead_letters and each is not queue)
    return any(holders) and d.step.method != "basic.publish" and d.surplus(queue) < 0


INTENDED: list[Mend | Parting] = [
    Mend("unknown exchange type", reworded("invalid (exchange type)", r"unknown \1")),
    Mend(
        "`basic.get` from a quorum queue with a single active consumer",
        reworded('<<"(quorum)">>( queues)', r"\1\2"),
    ),
    Mend("an array or table in the text of a refusal", reworded(r"'\[\{.*?\}\]'", "'[...]'")),
    Mend("an empty weight in the text of a refusal", reworded("(an integer: )<<>>$", r'\1<<"">>')),
    Mend("`routing-keys` in `x-death`, when the key is also in `BCC`", keys_recorded),
    Mend("a message that is both expired and over a limit", expired_first),
    Mend(
        "a publish with a bad property to a missing or internal exchange",
        other_mistake("invalid (expiration|message)|user_id|fast reply", "no exchange|internal exchange"),
    ),
    Mend(
        "a server-named quorum queue that also has an invalid argument",
        other_mistake("invalid (arg|type)", "server-named"),
    ),
    Mend(
        "an argument of another queue type beside one with a bad value",
        other_mistake("invalid arg .* of queue type", "invalid arg .* in vhost '/': "),
    ),
    Mend("a dead letter that goes from one quorum queue to another", dead_letters_as_new),
    Mend("a quorum queue's count of consumers", subscribers_counted),
    Parting("global prefetch, transient queues", accepts("global_qos|transient_nonexcl")),
    Parting(
        "global prefetch set after consuming from a quorum queue", at_a_queue(held_back_by_channel_limit)
    ),
    Parting("declaring a reply address on the requester's own channel", own_reply_address),
    Parting("a requeue into a `drop-head` queue at its limit", at_a_queue(trimmed_before_redelivery)),
    Parting("`x-delivery-limit`", delivery_limit_on_classic),
    Parting("exclusive consumer on a quorum queue", exclusive_on_quorum),
    Parting("transactions", transaction_refused),
    Parting(
        "a commit to an empty `reject-publish` queue with a waiting consumer", taken_whole_by_waiting_consumer
    ),
    Parting("a commit with a message for a queue that has since been deleted", deleted_before_commit),
    Parting("a commit to a full `reject-publish` quorum queue", quorum_limit_in_commit),
    Parting(
        "`x-consumer-timeout` or `x-delivery-limit` of the wrong type, a timeout of 0", cannot_be_honoured
    ),
    *(
        Parting("a dead letter for a consumer whose channel is closing", at_a_queue(sign))
        for sign in (sent_while_closing, lost_while_closing, marked_while_closing)
    ),
    Parting("`reject-publish` on a quorum queue", at_a_queue(open_again_sooner)),
    Parting("a publish to two queues, one of which dead-letters it to the other", at_a_queue(overtaken)),
    Parting("per-message TTL", at_a_queue(expired_behind_the_head)),
    Parting("requeue on a quorum queue", at_a_queue(requeued_out_of_place)),
    Parting("a transaction that publishes to a queue and requeues to it", at_a_queue(committed_at_once)),
    Parting("messages that reach a priority queue together", at_a_queue(sorted_on_arrival)),
    Parting("priorities on a quorum queue", at_a_queue(served_by_age)),
    Parting("`drop-head` on a quorum queue with both priorities", at_a_queue(dropped_in_turns)),
    Parting("`at-least-once` dead-lettering", at_a_queue(held_for_another_try)),
]


def mended(difference: Difference) -> Difference:
    for entry in INTENDED:
        if isinstance(entry, Mend) and difference.parts:
            difference = replace(difference, theirs=entry.apply(difference))
    return difference


def excuse_for(difference: Difference) -> str | None:
    partings = (entry for entry in INTENDED if isinstance(entry, Parting))
    return next((entry.topic for entry in partings if entry.explains(difference)), None)
