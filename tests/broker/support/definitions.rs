//! A file for `serve --definitions`.

use std::fs;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub struct Definitions(NamedTempFile);

impl Definitions {
    pub fn new(json: Value) -> Self {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, json.to_string()).unwrap();
        Self(file)
    }

    /// Each may do anything in `/`.
    pub fn of_users(users: impl IntoIterator<Item = Value>) -> Self {
        let users = Vec::from_iter(users);
        let permit = |user: &Value| json!({"user": user["name"], "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"});
        Self::new(json!({"permissions": Vec::from_iter(users.iter().map(permit)), "users": users}))
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }
}
