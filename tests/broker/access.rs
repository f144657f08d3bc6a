//! Every HTTP route and every AMQP method, tried by nobody, by users of another virtual host and with each
//! tag. The lists of both are read from the source, so one that has no case here fails the test.

use std::collections::BTreeSet;

use lapin::protocol::AMQPClass;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::support::methods::*;
use crate::support::{
    Api, Broker, METHOD, NO_PROPERTIES, Raw, frame, header_frame, method_frame, password_hash, table,
};

const TAGS: [&str; 5] = ["none", "management", "policymaker", "monitoring", "administrator"];

// Who gets in: nobody, then each of `TAGS` with all permissions in the virtual host, then each of them with
// all permissions in another.
const ANYONE: &str = "+ +++++ +++++";
const TAGGED: &str = "- -++++ -++++";
const OBSERVERS: &str = "- -++++ ---++";
const INSIDERS: &str = "- -++++ ----+";
const PERMITTED: &str = "- -++++ -----";
const POLICYMAKERS: &str = "- --+-+ --+-+";
const OWN_POLICYMAKERS: &str = "- --+-+ ----+";
const MONITORS: &str = "- ---++ ---++";
const ADMINISTRATORS: &str = "- ----+ ----+";

const ROUTES: &[(&str, &str)] = &[
    (
        ANYONE,
        "POST logout
        GET version
        GET health/checks/is-in-service
        GET health/checks/below-node-connection-limit
        GET health/checks/ready-to-serve-clients",
    ),
    (
        TAGGED,
        "POST login
        GET whoami
        GET overview
        GET extensions
        GET feature-flags
        GET deprecated-features
        GET deprecated-features/used
        GET cluster-name
        GET vhosts
        GET vhost-limits
        GET user-limits
        GET user-limits/{user}
        GET policies
        GET operator-policies
        GET exchanges
        GET queues
        GET queues/detailed
        GET streams
        GET groups
        GET bindings
        GET connections
        GET channels
        GET consumers
        GET healthchecks/node
        GET health/checks/virtual-hosts
        GET health/checks/node-is-quorum-critical
        GET health/checks/metadata-store/initialized
        GET health/checks/alarms
        GET health/checks/local-alarms
        GET health/checks/port-listener/{port}
        GET health/checks/protocol-listener/{protocols}",
    ),
    (
        OBSERVERS,
        "GET vhost-limits/{vhost}
        GET consumers/{vhost}",
    ),
    (
        INSIDERS,
        "GET policies/{vhost}
        GET operator-policies/{vhost}
        GET exchanges/{vhost}
        GET exchanges/{vhost}/{exchange}
        GET exchanges/{vhost}/{exchange}/bindings/source
        GET exchanges/{vhost}/{exchange}/bindings/destination
        POST exchanges/{vhost}/{exchange}/route
        GET queues/{vhost}
        GET queues/{vhost}/{queue}
        GET queues/{vhost}/{queue}/bindings
        GET streams/{vhost}
        GET streams/{vhost}/{stream}
        GET groups/{vhost}
        GET groups/{vhost}/{stream}
        GET groups/{vhost}/{stream}/{group}
        GET bindings/{vhost}
        GET bindings/{vhost}/e/{exchange}/{kind}/{to}
        GET bindings/{vhost}/e/{exchange}/{kind}/{to}/{key}
        GET vhosts/{vhost}/connections
        GET vhosts/{vhost}/channels",
    ),
    (
        PERMITTED,
        "PUT DELETE exchanges/{vhost}/{exchange}
        POST exchanges/{vhost}/{exchange}/publish
        POST exchanges/{vhost}/{exchange}/messages/peek
        POST exchanges/{vhost}/{exchange}/messages/delete
        PUT PATCH DELETE queues/{vhost}/{queue}
        POST queues/{vhost}/{queue}/pause
        POST queues/{vhost}/{queue}/resume
        POST queues/{vhost}/{queue}/messages/peek
        POST queues/{vhost}/{queue}/messages/delete
        POST queues/{vhost}/{queue}/messages/move
        POST queues/{vhost}/{queue}/messages/redrive
        POST queues/{vhost}/{queue}/messages/import
        DELETE queues/{vhost}/{queue}/contents
        POST queues/{vhost}/{queue}/get
        POST groups/{vhost}/{stream}/{group}/reset
        DELETE groups/{vhost}/{stream}/{group}
        POST bindings/{vhost}/e/{exchange}/{kind}/{to}
        DELETE bindings/{vhost}/e/{exchange}/{kind}/{to}/{key}
        GET aliveness-test/{vhost}",
    ),
    (
        POLICYMAKERS,
        "GET parameters
        GET global-parameters
        GET PUT DELETE global-parameters/{name}",
    ),
    (OWN_POLICYMAKERS, "GET PUT DELETE policies/{vhost}/{name}"),
    (
        MONITORS,
        "GET /metrics
        GET cluster
        GET nodes
        GET nodes/{node}
        GET connections/{connection}
        GET connections/{connection}/channels
        GET connections/username/{user}
        GET channels/{channel}",
    ),
    (
        ADMINISTRATORS,
        "POST backup
        PUT DELETE cluster/nodes/{id}
        POST cluster/transfer-leader
        PUT cluster-name
        PUT feature-flags/{flag}/enable
        GET PUT DELETE vhosts/{vhost}
        POST DELETE vhosts/{vhost}/deletion/protection
        GET users
        GET users/without-permissions
        POST users/bulk-delete
        GET PUT DELETE users/{user}
        GET permissions
        GET vhosts/{vhost}/permissions
        GET users/{user}/permissions
        GET PUT DELETE permissions/{vhost}/{user}
        GET topic-permissions
        GET vhosts/{vhost}/topic-permissions
        GET users/{user}/topic-permissions
        GET PUT DELETE topic-permissions/{vhost}/{user}
        DELETE topic-permissions/{vhost}/{user}/{exchange}
        PUT DELETE vhost-limits/{vhost}/{name}
        PUT DELETE user-limits/{user}/{name}
        GET PUT DELETE operator-policies/{vhost}/{name}
        DELETE connections/{connection}
        DELETE connections/username/{user}
        GET POST definitions
        GET POST definitions/{vhost}",
    ),
];

/// Who gets in, the method and the path.
fn route_cases() -> impl Iterator<Item = (&'static str, &'static str, String)> {
    let lines = ROUTES.iter().flat_map(|(who, lines)| lines.lines().map(move |line| (*who, line.trim())));
    lines.flat_map(|(who, line)| {
        let (methods, path) = line.rsplit_once(' ').unwrap();
        let path = if path.starts_with('/') { path.to_owned() } else { format!("/api/{path}") };
        methods.split(' ').map(move |method| (who, method, path.clone()))
    })
}

/// The words of each line of the macro call `name` in `source`.
fn rows<'a>(source: &'a str, name: &str) -> impl Iterator<Item = Vec<&'a str>> {
    let (_, rest) = source.split_once(&format!("\n{name}! {{\n")).unwrap();
    let lines = rest.lines().take_while(|line| *line != "}");
    lines.map(|line| Vec::from_iter(line.split_whitespace())).filter(|words| words.len() > 2)
}

/// Makes or restores all that the cases act on. The users of `here` are `insider-TAG`, and `idler-TAG`, whose
/// permissions allow nothing. Each `outsider-TAG` is in `there`.
fn set_up(api: &Api) {
    let (mut users, mut permissions) = (Vec::new(), Vec::new());
    let mut add = |user: String, tag: &str, vhost: &str, pattern: &str| {
        users.push(json!({ "name": user, "password_hash": password_hash("secret"), "tags": [tag] }));
        permissions.push(
            json!({ "user": user, "vhost": vhost, "configure": pattern, "write": pattern, "read": pattern }),
        );
    };
    add("owner".into(), "none", "here", ".*");
    for tag in TAGS {
        add(format!("insider-{tag}"), tag, "here", ".*");
        add(format!("idler-{tag}"), tag, "here", "");
        add(format!("outsider-{tag}"), tag, "there", ".*");
    }
    permissions.push(json!({ "user": "guest", "vhost": "here", "configure": "", "write": "", "read": ".*" }));
    let policy = json!({
        "vhost": "here", "name": "max-connections", "pattern": "^$", "apply-to": "queues",
        "definition": { "max-length": 9 },
    });
    let stream =
        json!({ "vhost": "here", "name": "log", "durable": true, "arguments": { "x-queue-type": "stream" } });
    let definitions = json!({
        "vhosts": [{ "name": "here" }, { "name": "there" }],
        "users": users,
        "permissions": permissions,
        "topic_permissions": [{ "user": "owner", "vhost": "here", "exchange": "x", "write": "", "read": "" }],
        "global_parameters": [{ "name": "max-connections", "value": 1 }],
        "policies": [policy],
        "parameters": [
            { "component": "operator_policy", "vhost": "here", "name": "max-connections", "value": policy },
        ],
        "exchanges": [
            { "vhost": "here", "name": "x", "type": "topic" },
            { "vhost": "here", "name": "later", "type": "x-delayed-message", "arguments": { "x-delayed-type": "topic" } },
        ],
        "queues": [{ "vhost": "here", "name": "q" }, { "vhost": "here", "name": "other" }, stream],
        "bindings": [
            { "vhost": "here", "source": "x", "destination": "q", "destination_type": "queue", "routing_key": "k" },
        ],
    });
    let reply = api.post("definitions", definitions);
    assert!(reply.status < 300, "{reply:?}");
    let reply = api.post("groups/here/log/readers/reset", json!({ "to": "first" }));
    assert!(reply.status < 300, "{reply:?}");
}

/// A body that the route accepts.
fn body(method: &str, pattern: &str, user: &str) -> String {
    let body = match method {
        "GET" | "DELETE" => return String::new(),
        "PATCH" => json!({ "arguments": {} }),
        _ if pattern.contains("definitions") => json!({ "queues": [] }),
        _ if pattern.ends_with("/reset") => json!({ "to": "first" }),
        _ if pattern.ends_with("/messages/move") => json!({ "to": "other" }),
        _ if pattern.ends_with("/messages/import") => json!({ "messages": [] }),
        _ if pattern.ends_with("/messages/delete") => json!({ "all": true }),
        _ if pattern.contains("/messages/") || pattern.ends_with("/route") => json!({}),
        _ => common_body(user),
    };
    body.to_string()
}

/// For the routes that ignore the fields they do not know.
fn common_body(user: &str) -> Value {
    json!({
        "username": user, "password": "secret", "tags": [], "name": "n", "value": 99, "users": ["owner"],
        "configure": "", "write": "", "read": "", "exchange": "x",
        "pattern": "^$", "apply-to": "queues", "definition": { "max-length": 9 },
        "type": "topic", "durable": true,
        "routing_key": "k", "payload": "", "payload_encoding": "string",
        "count": 1, "ackmode": "ack_requeue_true", "encoding": "auto",
    })
}

/// A client that has logged in and asked for the virtual host `here`.
fn knock(broker: &Broker, user: &str) -> Raw {
    let mut client = broker.dial();
    client.greet();
    let connection::Tune { channel_max, frame_max, .. } =
        client.call(start_ok("PLAIN", format!("\0{user}\0secret").as_bytes()));
    client.send(connection::TuneOk { channel_max, frame_max, heartbeat: 0 });
    client.send(open("here"));
    client
}

fn enter(broker: &Broker, user: &str) -> Raw {
    let mut client = knock(broker, user);
    client.expect::<connection::OpenOk>();
    client.open_channel(1);
    client
}

fn fill_in(pattern: &str, broker: &Broker, node: &str, owner: &Raw) -> String {
    let connection = format!("{} -> {}", owner.local_address(), broker.amqp);
    let value = |parameter| match parameter {
        "{vhost}" => "here".into(),
        "{user}" => "owner".into(),
        "{name}" => "max-connections".into(),
        "{flag}" => "quorum_queue".into(),
        "{exchange}" if pattern.contains("/messages/") => "later".into(),
        "{exchange}" => "x".into(),
        "{queue}" | "{kind}" | "{to}" => "q".into(),
        "{stream}" => "log".into(),
        "{group}" => "readers".into(),
        "{key}" => "k".into(),
        "{node}" => node.into(),
        "{id}" => "2".into(),
        "{port}" => broker.amqp.port().to_string(),
        "{protocols}" => "amqp".into(),
        "{connection}" => connection.clone(),
        "{channel}" => format!("{connection} (1)"),
        other => panic!("no value for {other}"),
    };
    let part = |part| match str::starts_with(part, '{') {
        true => utf8_percent_encode(&value(part), NON_ALPHANUMERIC).to_string(),
        false => part.to_owned(),
    };
    Vec::from_iter(pattern.split('/').map(part)).join("/")
}

#[test]
fn every_route_has_a_case() {
    let routes = rows(include_str!("../../src/http/routes.rs"), "table");
    let routes = BTreeSet::from_iter(routes.map(|row| (row[0], row[1].trim_matches('"').to_owned())));
    let cases = BTreeSet::from_iter(route_cases().map(|(_, method, path)| (method, path)));
    let unmatched = Vec::from_iter(routes.symmetric_difference(&cases));
    assert!(unmatched.is_empty(), "each route needs a case, and each case a route: {unmatched:?}");
}

#[test]
fn each_route_serves_those_with_its_role_and_gives_401_to_the_rest() {
    let broker = Broker::start();
    let (admin, mut api) = (broker.api(), broker.api());
    set_up(&admin);
    let node = admin.get("overview").json["node"].as_str().unwrap().to_owned();
    let mut owner = enter(&broker, "owner");
    let users = ["insider", "outsider"].map(|side| TAGS.map(|tag| format!("{side}-{tag}"))).concat();
    let logins = Vec::from_iter(users.iter().map(|user| (&**user, Some(&*format!("{user}:secret").leak()))));

    for (who, method, pattern) in route_cases() {
        let marks = who.chars().filter(|mark| *mark != ' ');
        for (mark, (user, login)) in marks.zip([("nobody", None)].iter().chain(&logins)) {
            api.login = *login;
            let body = body(method, &pattern, user);
            let reply = api.request_at(method, &fill_in(&pattern, &broker, &node, &owner), &body);
            // Only a cluster's handlers say this, and they stand behind the guard.
            let is_served = reply.status < 300 || reply.json["reason"] == "this broker is not in a cluster";
            let is_right = if mark == '+' { is_served } else { reply.status == 401 };
            assert!(is_right, "{method} {pattern} as {user}: {reply:?}");
            if mark == '+' && method != "GET" {
                set_up(&admin);
                owner = enter(&broker, "owner");
            }
        }
    }
}

#[test]
fn lists_show_a_user_only_their_own_vhosts_and_connections() {
    let broker = Broker::start();
    let mut api = broker.api();
    set_up(&api);
    assert_eq!(api.put("vhost-limits/here/max-queues", json!({ "value": 5 })).status, 204);
    let mut owner = enter(&broker, "owner");
    owner.call::<basic::ConsumeOk>(consume("q", "c"));

    // Whether the list speaks of `here` to management, monitoring and administrator inside it, then outside.
    let cases = [
        (
            "+++ --+",
            &["queues", "streams", "groups", "exchanges", "bindings", "policies", "operator-policies"][..],
        ),
        ("+++ -++", &["vhosts", "vhost-limits"]),
        ("-++ -++", &["connections", "channels", "consumers"]),
    ];
    for (expected, paths) in cases {
        for path in paths {
            let seen = ["insider", "outsider"].map(|side| {
                String::from_iter(["management", "monitoring", "administrator"].map(|tag| {
                    api.login = Some(format!("{side}-{tag}:secret").leak());
                    if api.get(path).json.to_string().contains("\"here\"") { '+' } else { '-' }
                }))
            });
            assert_eq!(seen.join(" "), expected, "{path}");
        }
    }
    api.login = Some("outsider-management:secret");
    let totals = json!({ "connections": 0, "channels": 0, "consumers": 0, "queues": 0, "exchanges": 7 });
    assert_eq!(api.get("overview").json["object_totals"], totals);
}

#[test]
fn tags_do_not_stand_in_for_permissions_over_http() {
    let broker = Broker::start();
    let mut api = broker.api();
    set_up(&api);
    let owner = enter(&broker, "owner");
    api.login = Some("idler-administrator:secret");
    for (_, method, pattern) in route_cases().filter(|(who, method, _)| *who == PERMITTED && *method != "GET")
    {
        let reply =
            api.request_at(method, &fill_in(&pattern, &broker, "", &owner), &body(method, &pattern, ""));
        assert_eq!(
            (reply.status, &reply.json["error"]),
            (401, &json!("not_authorised")),
            "{method} {pattern}"
        );
    }
}

/// What a method takes beside a place in the virtual host.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    Permission,
    Administrator,
}

fn method_cases() -> Vec<(&'static str, Needs, Vec<u8>)> {
    use Needs::*;
    let (source, destination) = ("x".into(), "amq.topic".into());
    let link = exchange::Bind { source, destination, ..Default::default() };
    let (source, destination) = (link.source.clone(), link.destination.clone());
    let unlink = exchange::Unbind { source, destination, ..Default::default() };
    let divert = queue::Declare { arguments: table! { "x-hutchmq-divert": true }, ..look_up("q") };
    let message = [method_frame(1, publish("x", "k")), header_frame(1, 0, NO_PROPERTIES)].concat();
    let in_transaction = |frame| [method_frame(1, tx::Select {}), frame].concat();
    macro_rules! cases {
        ($($name:literal $needs:ident $method:expr;)*) => {
            vec![$(($name, $needs, method_frame(1, $method)),)*]
        };
    }
    let mut cases = cases! {
        "ExchangeDeclare" Permission declare_exchange("x", "topic");
        "ExchangeDelete" Permission delete_exchange("x");
        "ExchangeBind" Permission link;
        "ExchangeUnbind" Permission unlink;
        "QueueDeclare" Permission declare("q");
        "QueueDeclare" Administrator divert;
        "QueueBind" Permission bind("x", "q", "k");
        "QueueUnbind" Permission unbind("x", "q", "k");
        "QueuePurge" Permission purge("q");
        "QueueDelete" Permission delete("q");
        "BasicConsume" Permission consume("q", "c");
        "BasicGet" Permission get("q");
        "BasicCancel" Nothing basic::Cancel::default();
        "BasicQos" Nothing basic::Qos::default();
        "BasicAck" Nothing basic::Ack { delivery_tag: 0, multiple: true };
        "BasicNack" Nothing basic::Nack { delivery_tag: 0, multiple: true, requeue: true };
        "BasicReject" Nothing basic::Reject { delivery_tag: 1, requeue: true };
        "BasicRecover" Nothing basic::Recover { requeue: true };
        "BasicRecoverAsync" Nothing basic::RecoverAsync { requeue: true };
        "ChannelFlow" Nothing channel::Flow { active: true };
        "ConfirmSelect" Nothing confirm::Select::default();
        "TxSelect" Nothing tx::Select {};
    };
    cases.extend([
        ("BasicPublish", Permission, message),
        ("TxCommit", Nothing, in_transaction(method_frame(1, tx::Commit {}))),
        ("TxRollback", Nothing, in_transaction(method_frame(1, tx::Rollback {}))),
        ("ChannelOpen", Nothing, method_frame(2, channel::Open {})),
        (
            "ChannelClose",
            Nothing,
            [method_frame(1, channel::Close::default()), method_frame(1, channel::Open {})].concat(),
        ),
    ]);
    cases
}

/// The name, class and number of each method.
fn all_methods() -> Vec<(&'static str, u16, u16)> {
    let rows = rows(include_str!("../../src/amqp/wire/method.rs"), "methods");
    rows.filter_map(|row| Some((row[2], row[0].parse().ok()?, row[1].parse().ok()?))).collect()
}

#[test]
fn every_method_that_a_client_sends_on_a_channel_has_a_case() {
    // AccessRequest is a relic, which is granted to all and grants nothing.
    let is_exempt = |name: &str| {
        name.starts_with("Connection")
            || name.ends_with("Ok")
            || ["BasicReturn", "BasicDeliver", "BasicGetEmpty", "AccessRequest"].contains(&name)
    };
    let methods = all_methods().into_iter().map(|(name, ..)| name).filter(|name| !is_exempt(name));
    assert_eq!(BTreeSet::from_iter(methods), method_cases().into_iter().map(|(name, ..)| name).collect());
}

/// Whether the broker ever answers on a channel before it hangs up.
fn gets_an_answer(mut client: Raw, frames: &[u8]) -> bool {
    let goodbye = method_frame(0, connection::CloseOk {});
    client.try_write(&[&method_frame(1, channel::Open {}), frames, &goodbye].concat());
    let output = client.read_to_end();
    let mut rest = &output[..];
    while let [_, 0, 0, a, b, c, d, ..] = *rest {
        rest = &rest[u32::from_be_bytes([a, b, c, d]) as usize + 8..];
    }
    !rest.is_empty()
}

#[test]
fn no_method_is_served_without_a_login_or_from_another_vhost() {
    let broker = Broker::start();
    let api = broker.api();
    set_up(&api);
    let before = api.get("definitions").json;
    let bare = all_methods().into_iter().map(|(name, class, number)| {
        (name, frame(METHOD, (class != 10).into(), &[class.to_be_bytes(), number.to_be_bytes()].concat()))
    });
    for (name, frames) in method_cases().into_iter().map(|(name, _, frames)| (name, frames)).chain(bare) {
        let mut nobody = broker.dial();
        nobody.greet();
        assert!(!gets_an_answer(nobody, &frames), "{name} without a login");
        for tag in TAGS {
            let mut outsider = knock(&broker, &format!("outsider-{tag}"));
            assert_eq!(outsider.expect::<connection::Close>().reply_code, 530);
            assert!(!gets_an_answer(outsider, &frames), "{name} as {tag}");
        }
    }
    assert_eq!(api.get("definitions").json, before);
    assert_eq!(api.get("queues/here/q").json["messages"], 0);
}

/// Whether the broker closes the channel with 403 before it answers a request that follows `frames`.
fn is_refused(mut client: Raw, frames: &[u8]) -> bool {
    client.write(
        &[frames, &method_frame(1, basic::Cancel { consumer_tag: "last".into(), nowait: false })].concat(),
    );
    loop {
        let (_, method): (_, AMQPClass) = client.read_method();
        if let Some(close) = channel::Close::from_class(&method) {
            return close.reply_code == 403;
        } else if basic::CancelOk::from_class(&method).is_some_and(|ok| ok.consumer_tag.as_str() == "last") {
            return false;
        }
    }
}

#[test]
fn each_method_needs_its_permission_whatever_the_tags() {
    let broker = Broker::start();
    let api = broker.api();
    set_up(&api);
    for (name, needs, frames) in method_cases() {
        for tag in TAGS {
            let refused = ["idler", "insider"]
                .map(|kind| is_refused(enter(&broker, &format!("{kind}-{tag}")), &frames));
            let lacks_tag = needs == Needs::Administrator && tag != "administrator";
            assert_eq!(refused, [needs != Needs::Nothing, lacks_tag], "{name} as {tag}");
            if needs == Needs::Permission {
                api.delete("queues/here/q/contents");
                set_up(&api);
            }
        }
    }
}
