//! An operator's changes: whole through a crash, in slices, and on virtual time.

use std::time::Duration;

use serde_json::json;

use super::rig::*;
use crate::engine::Buffers;
use crate::model::*;

fn vhost(name: &str) -> Entity {
    Entity::Vhost(Vhost { name: name.into(), ..Vhost::default() })
}

fn policy(definition: serde_json::Value) -> Entity {
    Entity::Policy(Policy {
        vhost: DEFAULT_VHOST.into(),
        author: Author::User,
        name: "p".into(),
        pattern: "^q".into(),
        apply_to: ApplyTo::All,
        priority: 0,
        definition: TableBuf::from_json(definition.as_object().unwrap()).unwrap(),
    })
}

fn queue(vhost: &str, name: impl ToString) -> Declaration {
    let (name, arguments) = (name.to_string().into(), TableBuf::default());
    Declaration::Queue(vhost.into(), QueueDefinition { name, durable: true, auto_delete: false, arguments })
}

fn binding(vhost: &str, source: &str, destination: Resource) -> Declaration {
    Declaration::Binding(
        vhost.into(),
        Binding { source: source.into(), destination, key: "".into(), arguments: TableBuf::default() },
    )
}

/// A virtual host with something of every kind in it, and a policy for the default one.
fn installation(queues: usize) -> Vec<Declaration> {
    let exchange = ExchangeDefinition {
        name: "x".into(),
        kind: ExchangeKind::Fanout,
        durable: true,
        auto_delete: false,
        internal: false,
        arguments: TableBuf::default(),
    };
    let limit = Limit { holder: "v".into(), kind: LimitKind::VhostConnections, value: 5 };
    let entities = [vhost("v"), Entity::Limit(limit), policy(json!({"max-length": 1}))];
    let mut all = Vec::from(entities.map(Declaration::Entity));
    all.extend((0..queues).map(|name| queue("v", name)));
    all.extend([
        Declaration::Exchange("v".into(), exchange),
        binding("v", "x", Resource::Queue("0".into())),
        binding("v", "amq.fanout", Resource::Exchange("amq.topic".into())),
    ]);
    all
}

fn import(declarations: Vec<Declaration>) -> Import {
    Import { declarations, dry_run: false, skip_refused: false }
}

fn list(rig: &mut Rig, query: Query) -> Listing {
    let Reply::Listing(listing) = rig.call(1, Call::List(query)) else { panic!("not a listing") };
    listing
}

/// The entities, and how many exchanges and queues each virtual host has.
fn inventory(rig: &mut Rig) -> (Vec<Entity>, Vec<(usize, usize)>) {
    let vhosts = list(rig, Query::Vhosts { after: None }).vhosts();
    (
        list(rig, Query::Entities { after: None }).entities(),
        vhosts.iter().map(|host| (host.exchanges, host.queues)).collect(),
    )
}

#[test]
fn import_that_is_refused_or_only_tried_leaves_nothing_behind() {
    for (dry_run, is_faulty) in [(true, false), (false, true)] {
        let mut rig = Rig::new(Buffers::default());
        rig.declare("q", []);
        rig.call(1, Admin::Put(policy(json!({"max-length": 3}))));
        (1..=3).for_each(|number| rig.publish("q", persistent(number)));
        let (before, mut declarations) = (inventory(&mut rig), installation(2));
        declarations.extend(is_faulty.then(|| binding("v", "missing", Resource::Queue("0".into()))));

        let reply = rig.call(1, Admin::Import(Import { dry_run, ..import(declarations) }));
        let Reply::Imported(outcomes) = reply else { panic!("{reply:?}") };
        assert_eq!(outcomes[..3], [Imported::Created, Imported::Created, Imported::Replaced]);
        assert_eq!(matches!(outcomes.last(), Some(Imported::Refused(_))), is_faulty);
        assert_eq!(inventory(&mut rig), before);
        let mut rig = rig.kill();
        assert_eq!((inventory(&mut rig), rig.drain("q")), (before, vec![1, 2, 3]));
    }
}

#[test]
fn import_survives_a_power_cut_whole_or_not_at_all_and_is_answered_only_once_it_would() {
    let mut whole = Rig::new(TINY);
    let nothing = inventory(&mut whole);
    whole.call(1, Admin::Import(import(installation(200))));
    let everything = inventory(&mut whole);
    assert_eq!(inventory(&mut whole.restart(0)), everything);

    for jobs in 0..12 {
        let mut rig = Rig::new(TINY);
        rig.send(1, Admin::Import(import(installation(200))));
        JOBS.into_iter().cycle().take(jobs).for_each(|job| _ = rig.try_job(job).unwrap());
        let is_answered = !rig.events.is_empty();
        let found = inventory(&mut rig.cut_power());
        assert!(found == everything || found == nothing && !is_answered, "after {jobs} jobs: {found:?}");
    }
}

#[test]
fn vhost_is_deleted_in_slices_and_for_good() {
    let mut rig = Rig::new(Buffers::default());
    rig.call(1, Admin::Import(import(installation(500))));
    let request = |call: Call| Request { channel: 1, label: Label(0), command: call.into() };
    rig.engine.handle_request(CLIENT, request(Admin::Delete(vhost("v").key()).into())).unwrap();
    assert!(rig.engine.poll_events().is_none(), "it is answered before it is done");
    assert!(
        rig.engine.handle_request(CLIENT, request(Admin::Put(vhost("v")).into())).is_err(),
        "the next change does not wait"
    );

    assert!(matches!(rig.call(1, Admin::Put(vhost("v"))), Reply::Put { created: true }));
    let mut rig = rig.cut_power();
    let (entities, counts) = inventory(&mut rig);
    assert_eq!(counts, [(7, 0), (7, 0)]);
    assert!(!entities.iter().any(|entity| matches!(entity, Entity::Limit(_))));
    let bindings = Query::In("v".into(), Lookup::Bindings { filter: BindingFilter::All, after: None });
    assert_eq!(list(&mut rig, bindings).bindings(), []);
}

#[test]
fn time_to_live_from_a_policy_counts_from_arrival_and_ends_with_the_policy() {
    let mut rig = Rig::new(Buffers::default());
    rig.declare("q", [("x-message-ttl", Value::I64(5000))]);
    rig.publish("q", persistent(1));
    rig.pass(600);
    rig.publish("q", persistent(2));
    rig.call(1, Admin::Put(policy(json!({"message-ttl": 1000}))));

    // The policy is replayed after the queue.
    let mut rig = rig.kill();
    rig.pass(399);
    assert_eq!(rig.status("q").ready, 2);
    rig.pass(1);
    assert_eq!(rig.status("q").ready, 1);
    rig.call(1, Admin::Delete(policy(json!({})).key()));
    rig.pass(4599);
    assert_eq!(rig.status("q").ready, 1);
    rig.pass(1);
    assert_eq!(rig.status("q").ready, 0);
}

#[test]
fn queue_expires_a_full_period_after_a_policy_says_so() {
    let mut rig = Rig::new(Buffers::default());
    rig.declare("q", []);
    rig.pass(10_000);
    rig.call(1, Admin::Put(policy(json!({"expires": 1000}))));
    rig.pass(999);
    assert!(rig.exists("q"));
    rig.pass(1);
    assert!(!rig.exists("q"));
}

#[test]
fn consumer_timeout_from_a_policy_reaches_running_consumers() {
    let mut rig = Rig::new(Buffers::default());
    rig.declare("q", []);
    rig.subscribe(1, "q", "slow", false);
    rig.call(1, Admin::Put(policy(json!({"consumer-timeout": 1000}))));
    rig.publish("q", persistent(1));
    rig.pass(1000);
    let timeout = Refusal::ConsumerTimeout { channel: 1, milliseconds: 1000 };
    assert!(
        matches!(&rig.events.last().unwrap().kind, EventKind::Refused(_, refusal) if **refusal == timeout)
    );
}

#[test]
fn held_dead_letters_follow_their_policy_to_another_exchange_or_go_with_it() {
    let holding =
        |exchange| policy(json!({"dead-letter-exchange": exchange, "dead-letter-strategy": "at-least-once"}));
    for (change, arrived) in
        [(Admin::Put(holding("amq.fanout")), vec![1]), (Admin::Delete(holding("").key()), vec![])]
    {
        let mut rig = Rig::new(Buffers::default());
        rig.declare("q", [QUORUM]);
        rig.declare("dead", []);
        rig.bind("amq.fanout", "dead");
        rig.call(1, Admin::Put(holding("missing")));
        rig.publish("q", Spec { ttl: Some(0), ..persistent(1) });
        rig.pass(5000);
        assert_eq!(rig.status("q").dead_letters, 1);

        rig.call(1, change);
        rig.pass(5000);
        assert_eq!((rig.status("q").dead_letters, rig.drain("dead")), (0, arrived));
    }
}

#[test]
fn age_is_that_of_the_oldest_ready_message_also_on_disk_and_after_a_restart() {
    let seconds = |count| Some(Duration::from_secs(count));
    let mut rig = Rig::new(Buffers::default());
    rig.declare("q", []);
    assert_eq!(rig.status("q").age, None);
    for number in 1..=3 {
        rig.publish("q", persistent(number));
        rig.pass(1000);
    }
    let first = rig.get(1, "q", false).unwrap();
    assert_eq!(rig.status("q").age, seconds(2));
    rig.settle(1, first.tag, Verdict::Requeue);
    assert_eq!(rig.status("q").age, seconds(3));
    rig.get(1, "q", true);

    let mut rig = rig.restart(10_000);
    assert_eq!(rig.status("q").age, seconds(12));
    rig.drain("q");
    assert_eq!(rig.status("q").age, None);
}
