//! What a broker is given before its first client: a virtual host and a user at the first start, and
//! definitions at each.

use std::mem;
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;

use super::Cause;
use super::config::Access;
use crate::auth::{self, GUEST};
use crate::broker::{Broker, CallError};
use crate::definitions::{self, CLUSTER_ID, ImportError};
use crate::files::read_up_to;
use crate::model::{
    Admin, DEFAULT_VHOST, Declaration, Entity, EntityKey, Import, Imported, Name, Parameter, Permission,
    Query, Reply, User, Vhost,
};

const MAX_DEFINITIONS_MIB: u64 = 256;

pub struct Setup {
    access: Access,
    definitions: Option<(PathBuf, Bytes)>,
    /// Other machines can connect.
    is_exposed: bool,
}

impl Setup {
    /// Finds what it can of mistakes before the data folder is touched.
    pub(super) fn read(access: Access, is_exposed: bool) -> Result<Self, Cause> {
        let definitions =
            access.definitions.as_deref().map(|path| read(path).map(|file| (path.to_owned(), file)));
        Ok(Self { access, definitions: definitions.transpose()?, is_exposed })
    }

    /// A node that `has_followed` another imports nothing into what that has set up. It might be weeks after its start.
    pub(super) async fn apply(&self, broker: &Broker, has_followed: bool) -> Result<(), Cause> {
        let is_marked = broker.entity(EntityKey::Parameter(CLUSTER_ID.into())).await?.is_some();
        // The mark is a parameter, which an administrator can delete. That must not bring guest back.
        let is_first = !is_marked && first_users(broker).await?.is_empty();
        let mut entities = if is_first { self.first_entities(broker).await } else { Vec::new() };
        if let Some((path, file)) = self.definitions.as_ref().filter(|_| !has_followed || is_first) {
            declare(broker, mem::take(&mut entities)).await?;
            import(broker, path, file.clone(), self.access.definitions_skip_unsupported).await?;
        }
        if !is_marked {
            let id = BASE64_URL_SAFE_NO_PAD.encode(auth::random::<16>());
            let json = format!("\"hutchmq-cluster-id-{id}\"");
            entities.push(Entity::Parameter(Parameter { name: CLUSTER_ID.into(), json }));
        }
        declare(broker, entities).await?;
        Ok(self.advise(broker).await?)
    }

    pub(super) fn note_following(&self) {
        if let Some((path, _)) = &self.definitions {
            tracing::warn!(
                "another node leads, so {path:?} is not imported here (`hutchmq definitions import` does that)"
            );
        }
    }

    /// Warns if clients will not find the user that they expect.
    async fn advise(&self, broker: &Broker) -> Result<(), CallError> {
        if let Some(name) = &self.access.default_user
            && broker.entity(EntityKey::User(name.clone())).await?.is_none()
        {
            tracing::warn!(
                "there is no user {name:?}: default_user counts only at a data folder's first start (--definitions can add one)"
            );
        }
        match &first_users(broker).await?[..] {
            [] => tracing::warn!("there is no user, so nobody can log in (import one with --definitions)"),
            [only] if **only == *GUEST && self.is_exposed && !self.access.allow_remote_guest => {
                tracing::warn!(
                    "the only user is guest, who can log in from this machine only: add another with `hutchmq user add`, \
                 or before the first start with HUTCHMQ_DEFAULT_USER and HUTCHMQ_DEFAULT_PASS"
                )
            }
            _ => {}
        }
        Ok(())
    }

    async fn first_entities(&self, broker: &Broker) -> Vec<Entity> {
        let Access { default_user, default_pass, default_vhost, .. } = &self.access;
        let vhost = default_vhost.clone().unwrap_or(DEFAULT_VHOST.into());
        let mut entities = vec![Entity::Vhost(Vhost { name: vhost.clone(), ..Vhost::default() })];
        let password = match default_pass {
            Some(password) => broker.hash_password(&password.0).await,
            None if self.definitions.is_some() => return entities,
            None => auth::fast_hash(GUEST.as_bytes()),
        };
        let user = default_user.clone().unwrap_or(GUEST.into());
        tracing::info!("creating the administrator {user:?} and the virtual host {vhost:?}");
        let tags = vec![User::ADMINISTRATOR.into()];
        entities.push(Entity::User(User { name: user.clone(), password: Some(password), tags }));
        let [configure, write, read] = [".*"; 3].map(String::from);
        entities.push(Entity::Permission(Permission { user, vhost, configure, write, read }));
        entities
    }
}

/// One page of them.
async fn first_users(broker: &Broker) -> Result<Vec<Name>, CallError> {
    let query = Query::Entities { after: Some(EntityKey::User("".into())) };
    let page = broker.connect().list(query).await?;
    let name = |entity| if let Entity::User(user) = entity { Some(user.name) } else { None };
    Ok(page.entities().into_iter().filter_map(name).collect())
}

async fn declare(broker: &Broker, entities: Vec<Entity>) -> Result<(), CallError> {
    if entities.is_empty() {
        return Ok(());
    }
    let declarations = entities.into_iter().map(Declaration::Entity).collect();
    let import = Admin::Import(Import { declarations, dry_run: false, skip_refused: false });
    let Reply::Imported(outcomes) = broker.connect().call(import.into()).await? else { return Ok(()) };
    outcomes.into_iter().try_for_each(|outcome| match outcome {
        Imported::Refused(refusal) => Err(CallError::Refused(refusal)),
        _ => Ok(()),
    })
}

async fn import(broker: &Broker, path: &Path, file: Bytes, skip_unsupported: bool) -> Result<(), Cause> {
    let options = definitions::Options { skip_unsupported, ..Default::default() };
    let report = definitions::import(broker, file, options).await.map_err(|error| match error {
        ImportError::Problems(ref problems) => {
            problems.iter().for_each(|line| tracing::error!("in the definitions: {line}"));
            unusable(path, format_args!("{error} (--definitions-skip-unsupported imports the rest)"))
        }
        _ => unusable(path, error),
    })?;
    report.skipped.iter().for_each(|line| tracing::warn!("skipped in the definitions: {line}"));
    report.warnings.iter().for_each(|line| tracing::warn!("in the definitions: {line}"));
    tracing::info!("imported the definitions in {path:?}, of which {} were new", report.created);
    Ok(())
}

fn read(path: &Path) -> Result<Bytes, Cause> {
    read_up_to(path, MAX_DEFINITIONS_MIB).map(Bytes::from).map_err(|cause| unusable(path, cause))
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Cause {
    Cause::Setting(format!("cannot import the definitions in {}: {cause}", path.display()))
}
