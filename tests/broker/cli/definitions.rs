//! Exporting and importing definitions.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use tempfile::TempDir;

use super::run::cli;
use crate::support::Broker;

#[test]
fn an_export_is_private_and_imports_into_another_broker() {
    let (first, second, folder) = (Broker::start(), Broker::start(), TempDir::new().unwrap());
    for line in ["vhost add shop", "user add ann --password x --vhost shop", "queue declare q --vhost shop"] {
        cli(&first, line).succeeds();
    }
    let file = folder.path().join("definitions.json");
    cli(&first, "definitions export").arg(file.to_str().unwrap()).succeeds();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0);
    cli(&second, "definitions import").arg(file.to_str().unwrap()).succeeds();
    assert_eq!(cli(&second, "definitions export").succeeds(), fs::read_to_string(&file).unwrap());

    let one = cli(&first, "definitions export - --vhost shop").succeeds();
    cli(&first, "definitions import - --vhost /").input(one).succeeds();
    assert!(first.connect().has_queue("q"));
}

#[test]
fn an_import_is_all_or_nothing_unless_it_may_skip() {
    let broker = Broker::start();
    let queue = |name, kind| json!({ "vhost": "/", "name": name, "durable": true, "arguments": { "x-queue-type": kind } });
    let file = json!({ "queues": [queue("good", "classic"), queue("odd", "unknown")] }).to_string();
    let import = |flags: &str| cli(&broker, &format!("definitions import - {flags}")).input(&file);
    import("").fails(&["queue 'odd'", "nothing was imported", "--skip-unsupported"]);
    assert_eq!(
        import("--dry-run --skip-unsupported").succeeds(),
        "definitions would be imported: 1 new, 1 skipped\n"
    );
    assert!(!broker.connect().has_queue("good"));
    import("--skip-unsupported").notes(&["skipped: ", "queue 'odd'"]);
    assert!(broker.connect().has_queue("good"));
    cli(&broker, "definitions import -").input("{").fails(&["not valid JSON"]);
    cli(&broker, "definitions import /no/such/file").fails(&["cannot read /no/such/file"]);
}
