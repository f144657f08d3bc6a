use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use super::file::parse;
use super::plan::Plan;
use super::{Fields, read, write};
use crate::model::{Declaration, Entity, HashAlgorithm, PasswordHash, QueueKind, User};

#[derive(Debug, PartialEq)]
struct Parsed {
    declarations: Vec<Declaration>,
    problems: Vec<String>,
    warnings: Vec<String>,
}

fn from_bytes(bytes: &[u8], vhost: Option<&str>) -> Parsed {
    let mut plan = parse(bytes, vhost.map(Into::into), Plan::default()).unwrap();
    let declarations = plan.take_steps().into_iter().map(|step| step.declaration).collect();
    Parsed { declarations, problems: plan.problems.into_lines(), warnings: plan.warnings.into_lines() }
}

fn parsed(file: Json) -> Parsed {
    from_bytes(file.to_string().as_bytes(), None)
}

fn hash(size: usize) -> String {
    BASE64_STANDARD.encode(vec![7; size])
}

fn user(json: Json) -> Result<User, String> {
    let mut fields = Fields(serde_json::from_value(json).unwrap());
    read::user("ann".into(), &mut fields).map(|(user, _)| user).map_err(|invalid| invalid.0)
}

#[test]
fn file_means_the_same_however_windows_saves_it() {
    let text =
        serde_json::to_string_pretty(&json!({"queues": [{"name": "注文 é 🐇", "vhost": "/"}]})).unwrap();
    let clean = from_bytes(text.as_bytes(), None);
    assert_eq!(clean.declarations.len(), 1);

    let marked = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    let wide = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for saved in [marked.as_bytes(), &wide(u16::to_le_bytes), &wide(u16::to_be_bytes)] {
        assert_eq!(from_bytes(saved, None), clean);
    }
}

#[test]
fn unreadable_file_is_refused_with_the_place() {
    for (bytes, cause) in [
        (&b"{\n\"vhosts\": [{\"name\": \"caf\xe9\"}]}"[..], "line 2 is not in UTF-8"),
        (b"{\"queues\": [],\n}", "not valid JSON: trailing comma at line 2"),
        (b"", "not valid JSON: EOF"),
        (b"[]", "must be an object"),
        (b"{\"queues\": {}}", "one list for each section, and is not at line 1, column 11"),
        (b"{\"queues\": [], \"queues\": []}", "column 23"),
        (br#""{\"users\": [{\"password\": \"secret\"}]}""#, "must be an object"),
        (br#"{"users": "[{\"password\": \"secret\"}]"}"#, "one list for each section"),
    ] {
        let error = parse(bytes, None, Plan::default()).err().unwrap().to_string();
        assert!(error.contains(cause) && !error.contains("secret"), "{error}");
    }
}

#[test]
fn old_and_hand_written_forms_mean_the_same_as_new_ones() {
    let new = parsed(json!({
        "rabbitmq_version": "4.2.5",
        "users": [{"name": "ann", "password_hash": hash(20), "hashing_algorithm": "rabbit_password_hashing_md5",
            "tags": ["management", "policymaker"], "limits": {}}],
        "vhosts": [{"name": "v", "description": "", "tags": [],
            "metadata": {"description": "", "tags": [], "default_queue_type": "classic"}}],
        "policies": [{"vhost": "v", "name": "p", "pattern": "", "apply-to": "all", "priority": 0,
            "definition": {"expires": 5}}],
        "exchanges": [{"vhost": "v", "name": "x", "type": "topic", "durable": true, "auto_delete": false,
            "internal": false, "arguments": {}}],
        "queues": [{"vhost": "v", "name": "q", "durable": true, "auto_delete": false,
            "arguments": {"x-queue-type": "classic"}}],
        "bindings": [{"vhost": "v", "source": "x", "destination": "q", "destination_type": "queue",
            "routing_key": "", "arguments": {}}],
    }));
    assert_eq!((new.declarations.len(), new.problems.len(), new.warnings.len()), (6, 0, 0));
    let old = parsed(json!({
        "rabbit_version": "3.5.7",
        "users": [{"name": "ann", "password_hash": hash(20) + "\n", "tags": "management, policymaker"}],
        "vhosts": [{"name": "v", "limits": [], "tracing": false, "metadata": {"default_queue_type": "undefined"}}],
        "parameters": null,
        "policies": [{"vhost": "v", "name": "p", "pattern": "", "priority": "0", "definition": {"expires": 5.0}}],
        "exchanges": [{"vhost": "v", "name": "x", "type": "topic", "durable": "true", "arguments": []}],
        "queues": [{"vhost": "v", "name": "q", "type": "classic", "arguments": {"x-queue-type": "undefined"}}],
        "bindings": [{"vhost": "v", "source": "x", "destination": "q", "destination_type": "queue"}],
    }));
    assert_eq!(old, new);
}

#[test]
fn vhost_takes_its_settings_from_its_metadata() {
    let metadata = json!({"tags": ["a"], "default_queue_type": "quorum", "protected_from_deletion": true});
    let file = parsed(json!({"vhosts": [{"name": "v", "metadata": metadata}]}));
    let [Declaration::Entity(Entity::Vhost(vhost))] = &file.declarations[..] else { panic!("{file:?}") };
    assert_eq!((vhost.default_queue_type, vhost.is_protected), (QueueKind::Quorum, true));
    assert_eq!(vhost.tags, ["a".into()]);
    assert_eq!(parsed(json!({"vhosts": [write::vhost(vhost)]})), file);
}

#[test]
fn every_problem_is_named_and_the_rest_is_kept() {
    let file = parsed(json!({
        "users": [{"name": "ann", "limits": {"max-queues": 1}}, "secret"],
        "parameters": [{"vhost": "/", "name": "up", "component": "federation-upstream", "value": {}}],
        "exchanges": [{"vhost": "/", "name": "x", "type": "x-random"}],
        "queues": [
            {"vhost": "/", "name": "a\nb", "durable": "yes"},
            {"vhost": "/", "name": "fine"},
            {"vhost": "/"},
            {"name": "lost"},
        ],
    }));
    assert_eq!(file.declarations.len(), 1);
    assert_eq!(
        file.problems,
        [
            "user 'ann': there is no limit 'max-queues'",
            "entry 2 of 'users': it must be an object",
            "parameter 'up' in vhost '/': the component 'federation-upstream' is not supported",
            "exchange 'x' in vhost '/': unknown exchange type 'x-random'",
            "queue 'a\\nb' in vhost '/': 'durable' must be true or false",
            "entry 3 of 'queues': 'name' is missing",
            "queue 'lost': 'vhost' is missing (import the file of one vhost into a vhost)",
        ]
    );
}

#[test]
fn endless_problems_are_counted() {
    let problems = parsed(json!({"queues": vec![json!({}); 10_005]})).problems;
    assert_eq!((problems.len(), &*problems[10_000]), (10_001, "and 5 more"));
}

#[test]
fn what_has_no_effect_only_warns() {
    let queue = |name| json!({"vhost": "/", "name": name});
    let misspelt = |name| json!({"vhost": "/", "name": name, "durabel": false});
    let temporary = json!({"vhost": "/", "name": "amq.gen-1", "auto_delete": true});
    let file = parsed(json!({
        "exchange": [],
        "global_parameters": [{"name": "internal_cluster_id", "value": "1"}],
        "exchanges": [{"vhost": "/", "name": "amq.rabbitmq.log", "type": "topic"}],
        "queues": [misspelt("a"), misspelt("amq.gen-2"), temporary],
        "bindings": [{"vhost": "/", "source": "x", "destination": "amq.gen-1", "destination_type": "queue"}],
    }));
    let meant = parsed(json!({"queues": [queue("a"), queue("amq.gen-2")]})).declarations;
    assert_eq!(meant.len(), 2);
    assert_eq!((file.declarations, file.problems), (meant, Vec::new()));
    assert_eq!(
        file.warnings,
        [
            "'exchange' is no part of definitions, and is ignored",
            "exchange 'amq.rabbitmq.log' in vhost '/' is left out: only a broker makes such an exchange",
            "the field 'durabel' of 'queues' is ignored",
            "queue 'amq.gen-1' in vhost '/' is left out: it is a client's temporary queue",
        ]
    );
}

#[test]
fn every_queue_keeps_its_policy_when_mirroring_goes() {
    let policy = |name, priority, to, definition| {
        json!({"vhost": "/", "name": name, "pattern": "", "priority": priority, "apply-to": to,
            "definition": definition})
    };
    let file = parsed(json!({"policies": [
        policy("idle", 0, "all", json!({"ha-mode": "all"})),
        policy("ttl", 1, "queues", json!({"ha-mode": "exactly", "ha-params": 2, "message-ttl": 5})),
        policy("shield", 2, "all", json!({"ha-mode": "all"})),
        policy("mixed", 3, "all", json!({"ha-mode": "all", "alternate-exchange": "x"})),
    ]}));
    let meant = json!({"policies": [
        policy("ttl", 1, "classic_queues", json!({"message-ttl": 5})),
        policy("shield", 2, "classic_queues", json!({})),
        policy("mixed", 3, "all", json!({"alternate-exchange": "x"})),
    ]});
    assert_eq!((file.declarations, file.problems), (parsed(meant).declarations, Vec::new()));
    assert_eq!(file.warnings.len(), 4);
    assert_eq!(
        file.warnings[0],
        "policy 'idle' in vhost '/': obsolete keys (ha-mode) are left out, and so is the policy"
    );
}

#[test]
fn import_into_one_vhost_touches_no_other() {
    let file =
        json!({"users": [{"name": "ann"}], "queues": [{"name": "a"}, {"name": "b", "vhost": "other"}]});
    let file = from_bytes(file.to_string().as_bytes(), Some("v"));
    let meant = json!({"queues": [{"name": "a", "vhost": "v"}, {"name": "b", "vhost": "v"}]});
    assert_eq!(file.declarations, parsed(meant).declarations);
    assert_eq!(file.warnings, ["'users' is ignored in an import into one vhost"]);
}

#[test]
fn every_kind_of_hash_reads_back_as_written() {
    let phc = "$argon2id$v=19$m=19456,t=2,p=1$c29tZXNhbHQ$AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
    let hashes = [
        (HashAlgorithm::Argon2id, phc.to_owned()),
        (HashAlgorithm::Sha256, hash(36)),
        (HashAlgorithm::Sha512, hash(68)),
        (HashAlgorithm::Md5, hash(20)),
    ];
    let hashes = hashes.map(|(algorithm, text)| Some(PasswordHash { algorithm, text: text.into() }));
    for password in hashes.into_iter().chain([None]) {
        let written = User { name: "ann".into(), password, tags: Vec::new() };
        let json = write::user(&written, []);
        assert!(BASE64_STANDARD.decode(json["password_hash"].as_str().unwrap()).is_ok());
        assert_eq!(user(json), Ok(written));
    }
}

#[test]
fn hash_that_could_never_match_is_refused_without_being_quoted() {
    let sha512 = "rabbit_password_hashing_sha512";
    for (json, cause) in [
        (json!({"password_hash": "secret!"}), "must be base64"),
        (json!({"password_hash": hash(36), "hashing_algorithm": sha512}), "has 36 bytes"),
        (json!({"password_hash": hash(36), "hashing_algorithm": "argon2id"}), "PHC string"),
        (json!({"password_hash": hash(36), "hashing_algorithm": "bcrypt"}), "not 'bcrypt'"),
        (json!({"password_hash": hash(36), "password": "secret"}), "only one of"),
    ] {
        let error = user(json).unwrap_err();
        assert!(error.contains(cause) && !error.contains("secret") && !error.contains(&hash(36)), "{error}");
    }
}
