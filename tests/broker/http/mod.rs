//! The HTTP API. Who may use each route is in `access`.

mod entities;
mod lists;
mod messages;
mod sessions;
mod status;
mod streams;
mod topology;

use serde_json::json;

use crate::support::{Api, Reply, assert_bad_request, assert_fields, password_hash};

/// One field of each item of a listing, sorted.
fn column(listing: Reply, name: &str) -> Vec<String> {
    let items = listing.json.as_array().unwrap();
    let mut column: Vec<_> = items.iter().map(|item| item[name].as_str().unwrap().to_owned()).collect();
    column.sort();
    column
}

/// Adds a user with the password `secret` and all permissions in `/`.
#[track_caller]
fn add_user(api: &Api, name: &str, tags: &str) {
    let user = json!({ "password_hash": password_hash("secret"), "tags": tags });
    assert_eq!(api.put(&format!("users/{name}"), user).status, 201);
    let everything = json!({ "configure": ".*", "write": ".*", "read": ".*" });
    assert_eq!(api.put(&format!("permissions/%2F/{name}"), everything).status, 201);
}
