//! `hutchmq user`.

use clap::{Args, Subcommand};
use serde_json::{Value as Json, json};

use super::view::{self, Column, NAME, TAGS};
use super::{Common, permission};
use crate::cli::api::{Api, Route};
use crate::cli::error::{Result, error};
use crate::cli::{password, terminal, values};
use crate::model::User;

const KNOWN_TAGS: [&str; 5] =
    [User::ADMINISTRATOR, "monitoring", "policymaker", "management", User::IMPERSONATOR];

#[derive(Args)]
#[command(after_help = "\
Examples:
  hutchmq user add ann --tag administrator --vhost /
  hutchmq user list")]
pub struct Users {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// Create a user; with --vhost, one who may do everything there
    #[command(after_help = "\
The password is asked for, or read from stdin if that is not a terminal.

Examples:
  hutchmq user add ann --tag administrator --vhost /
  hutchmq user add billing --vhost shop < password.txt
  hutchmq user add CN=sensor --no-password")]
    Add {
        /// The user
        #[arg(value_parser = values::name)]
        name: String,
        /// administrator, monitoring, policymaker, management or impersonator; repeatable
        #[arg(long = "tag", value_name = "TAG", value_delimiter = ',', value_parser = values::name)]
        tags: Vec<String>,
        #[command(flatten)]
        secret: Secret,
    },
    /// List users; with --vhost, those who have a permission there
    #[command(after_help = "Examples:\n  hutchmq user list\n  hutchmq user list --vhost shop")]
    List,
    /// Show a user's tags, limits and permissions
    #[command(after_help = "Examples:\n  hutchmq user show ann")]
    Show {
        /// The user
        #[arg(value_parser = values::name)]
        name: String,
    },
    /// Change a user's password
    #[command(after_help = "\
The password is asked for, or read from stdin if that is not a terminal.

Examples:
  hutchmq user password ann
  hutchmq user password billing < password.txt")]
    Password {
        /// The user
        #[arg(value_parser = values::name)]
        name: String,
        #[command(flatten)]
        secret: Secret,
    },
    /// Replace a user's tags
    #[command(
        after_help = "Examples:\n  hutchmq user tags ann monitoring policymaker\n  hutchmq user tags ann --none"
    )]
    Tags {
        /// The user
        #[arg(value_parser = values::name)]
        name: String,
        /// administrator, monitoring, policymaker, management or impersonator
        #[arg(required_unless_present = "none", value_delimiter = ',', value_parser = values::name)]
        tags: Vec<String>,
        /// Take all tags away
        #[arg(long, conflicts_with = "tags")]
        none: bool,
    },
    /// Delete a user with their permissions, and close their connections
    #[command(after_help = "Examples:\n  hutchmq user delete guest")]
    Delete {
        /// The user
        #[arg(value_parser = values::name)]
        name: String,
    },
}

#[derive(Args)]
struct Secret {
    /// The password, where other users of this machine can see it
    #[arg(long, allow_hyphen_values = true)]
    password: Option<String>,
    /// No password: only a client certificate logs the user in
    #[arg(long, conflicts_with = "password")]
    no_password: bool,
}

impl Secret {
    /// The body of a request that gives it to a user.
    fn body(self, user: &str, tags: &Json) -> Result<Json> {
        if self.no_password {
            return Ok(json!({ "password_hash": "", "tags": tags }));
        }
        let password = self.password.map_or_else(|| password::choose(user), Ok)?;
        if password.is_empty() {
            return Err(error!("the password is empty (type one, pipe one to stdin, or give --no-password)"));
        }
        Ok(json!({ "password": password, "tags": tags }))
    }
}

const COLUMNS: &[Column] = &[
    NAME,
    TAGS,
    ("Password", |user| match user["hashing_algorithm"].as_str() {
        _ if user["password_hash"] == "" => "none".to_owned(),
        algorithm => algorithm.unwrap_or_default().trim_start_matches("rabbit_password_hashing_").to_owned(),
    }),
    ("Limits", |user| view::text(&user["limits"])),
];

impl Users {
    pub fn run(self) -> Result<()> {
        let Self { action, common } = self;
        let api = common.api()?;
        let route = |name: &str| Route::global("user", name);
        match action {
            Action::Add { name, tags, secret } => add(&api, &common, &name, &tags, secret),
            Action::List => {
                let mut users = api.list(&Route::at("users"))?;
                if common.scope().is_some() {
                    let permissions = api.list(&Route::under(common.scope(), "permissions"))?;
                    users.retain(|user| {
                        permissions.iter().any(|permission| permission["user"] == user["name"])
                    });
                }
                common.print_list(users.into_iter().map(without_hash).collect(), COLUMNS, "no users")
            }
            Action::Show { name } => common.print(&without_hash(api.get(&route(&name))?), |user| {
                let permissions = permission::list(&api, common.scope(), Some(&name))?;
                Ok(view::details(
                    user,
                    COLUMNS,
                    [("Permissions", view::table(&permissions.into(), permission::COLUMNS))],
                ))
            }),
            Action::Password { name, secret } => {
                common.refuse_vhost("a password")?;
                let user = api.get(&route(&name))?;
                api.put(&route(&name), &secret.body(&name, &user["tags"])?)?;
                common.report("updated", "user", &name)
            }
            Action::Tags { name, tags, .. } => {
                common.refuse_vhost("a tag")?;
                // A user who is put without a password loses it.
                let user = api.get(&route(&name))?;
                let (hash, algorithm) = (&user["password_hash"], &user["hashing_algorithm"]);
                api.put(
                    &route(&name),
                    &json!({ "password_hash": hash, "hashing_algorithm": algorithm, "tags": tags }),
                )?;
                check_tags(&tags);
                common.report("updated", "user", &name)
            }
            Action::Delete { name } => {
                common.refuse_vhost("deleting a user, unlike `hutchmq permission delete`,")?;
                api.delete(&route(&name))?;
                common.report("deleted", "user", &name)
            }
        }
    }
}

fn add(api: &Api, common: &Common, name: &str, tags: &[String], secret: Secret) -> Result<()> {
    let route = Route::global("user", name);
    if !api.lacks(&route) {
        api.get(&route)?;
        return Err(error!(
            "user '{name}' exists (change it with `hutchmq user password` or `hutchmq user tags`)"
        ));
    }
    if let Some(vhost) = common.scope() {
        api.get(&Route::global("vhost", vhost))?;
    }
    api.put(&route, &secret.body(name, &json!(tags))?)?;
    check_tags(tags);
    let Some(vhost) = common.scope() else {
        terminal::note(format_args!(
            "note: '{name}' may use no vhost until `hutchmq permission set` allows it"
        ));
        return common.report("created", "user", name);
    };
    api.put(
        &Route::one("permission", vhost, name),
        &json!({ "configure": ".*", "write": ".*", "read": ".*" }),
    )?;
    let words = format!("user '{name}' with all permissions in vhost '{vhost}'");
    common.report_on(json!({ "user": name, "vhost": vhost }), &words, "created")
}

/// The broker keeps any tag, so a misspelt one would go unnoticed.
fn check_tags(tags: &[String]) {
    for tag in tags.iter().filter(|tag| !KNOWN_TAGS.contains(&tag.as_str())) {
        terminal::note(format_args!(
            "warning: the tag '{tag}' allows nothing (these do: {})",
            KNOWN_TAGS.join(", ")
        ));
    }
}

/// What is printed ends up in scrollbacks and logs.
fn without_hash(mut user: Json) -> Json {
    if user["password_hash"].as_str().is_some_and(|hash| !hash.is_empty()) {
        user["password_hash"] = "(hidden)".into();
    }
    user
}
