//! The old broker's definitions, on their way to the new one.

use std::collections::HashSet;

use serde_json::Value as Json;

use crate::cli::admin::Imported;
use crate::cli::api::{Api, items};
use crate::cli::error::{Result, error};
use crate::cli::url::Url;

/// Keeps one virtual host, and the users who have a permission in it.
pub fn narrow(definitions: &mut Json, vhost: &str) -> Result<()> {
    if !items(&definitions["vhosts"]).iter().any(|entry| entry["name"] == vhost) {
        return Err(error!("the old broker has no vhost '{vhost}' (check --vhost)"));
    }
    let permissions = ["permissions", "topic_permissions"].iter().flat_map(|key| items(&definitions[key]));
    let users: HashSet<_> =
        permissions.filter(|entry| entry["vhost"] == vhost).map(|entry| entry["user"].clone()).collect();
    for (section, entries) in definitions.as_object_mut().into_iter().flatten() {
        let Some(entries) = entries.as_array_mut() else { continue };
        entries.retain(|entry| match section.as_str() {
            "vhosts" => entry["name"] == vhost,
            "users" => users.contains(&entry["name"]),
            _ => entry["vhost"] == vhost,
        });
    }
    Ok(())
}

/// Imports all that `new` can honour. `old` is the URL that the definitions were read with.
pub fn import(mut definitions: Json, old: &Url, new: &Api, dry_run: bool) -> Result<Imported> {
    // To change the password that we log in with would lock out this run and the next.
    let (own, mut is_spared) = (&new.url.user, false);
    if (&old.user, &old.password) != (own, &new.url.password)
        && let Some(users) = definitions.get_mut("users").and_then(Json::as_array_mut)
    {
        is_spared = users.extract_if(.., |user| user["name"] == **own).count() > 0;
    }
    let mut imported = Imported::request(new, None, definitions.to_string().as_bytes(), dry_run, true)?;
    if is_spared {
        imported.warnings.push(format!(
            "user '{own}' keeps the password, tags and limits that it has here, as this command logs in with it"
        ));
    }
    Ok(imported)
}
