//! What the routes of users, permissions, policies and their like have in common.

use axum::http::StatusCode;
use futures_util::TryStreamExt;
use serde_json::Value;

use super::client::Client;
use super::describe::{Describe, Object};
use super::error::{ApiError, Result};
use super::pages;
use crate::definitions::write;
use crate::model::{Admin, Entity, EntityKey, Listing, Query, Reply};

impl Describe for Entity {
    fn describe(&self, out: &mut Object<'_>) {
        let json = match self {
            Self::Permission(permission) => write::permission(permission),
            Self::TopicPermission(permission) => write::topic_permission(permission),
            Self::Policy(policy) => write::policy(policy),
            Self::Parameter(parameter) => write::global_parameter(parameter),
            // These are shown together with others.
            Self::Vhost(_) | Self::User(_) | Self::Limit(_) => Value::Null,
        };
        json.describe(out);
    }
}

pub fn created(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::NO_CONTENT }
}

/// On one line, whatever its names hold.
fn logged(key: &EntityKey) -> String {
    key.to_string().escape_debug().to_string().replace("\\'", "'")
}

impl Client {
    pub async fn entity(&self, key: EntityKey) -> Result<Entity> {
        self.broker.entity(key).await?.ok_or(ApiError::NoSuchObject)
    }

    /// The entities that follow `after` in the order of keys, for as long as `pick` takes them. No user,
    /// virtual host, policy or parameter has an empty name, so a key with one comes before all of its kind.
    pub async fn entities<T>(&self, after: EntityKey, pick: impl Fn(Entity) -> Option<T>) -> Result<Vec<T>> {
        let mut pages = pages::all(&self.broker, Query::Entities { after: Some(after) }, Listing::entities);
        let mut picked = Vec::new();
        while let Some(page) = pages.try_next().await? {
            let if_all = picked.len() + page.len();
            picked.extend(page.into_iter().map_while(&pick));
            if picked.len() < if_all {
                break;
            }
        }
        Ok(picked)
    }

    /// Gives 404 if the path names a user or a virtual host that is not there.
    pub async fn check_path(&mut self) -> Result<()> {
        let keys = [self.named("vhost").map(EntityKey::Vhost), self.named("user").map(EntityKey::User)];
        for key in keys.into_iter().flatten() {
            self.list(Query::Entity(key)).await?;
        }
        Ok(())
    }

    pub async fn put(&mut self, entity: Entity) -> Result<StatusCode> {
        let key = entity.key();
        let is_new = matches!(self.call(Admin::Put(entity)).await?, Reply::Put { created: true });
        tracing::info!("user {:?} has set {}", self.user.name, logged(&key));
        Ok(created(is_new))
    }

    pub async fn delete(&mut self, key: EntityKey) -> Result<StatusCode> {
        self.call(Admin::Delete(key.clone())).await?;
        tracing::info!("user {:?} has deleted {}", self.user.name, logged(&key));
        Ok(StatusCode::NO_CONTENT)
    }

    /// The same, for what need not be there.
    pub async fn clear(&mut self, key: EntityKey) -> Result<StatusCode> {
        match self.delete(key).await {
            Err(ApiError::NoSuchObject | ApiError::NotFound(_)) => Ok(StatusCode::NO_CONTENT),
            outcome => outcome,
        }
    }
}
