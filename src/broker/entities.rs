//! Looking up single entities.

use super::{Broker, CallError};
use crate::model::{Call, Entity, EntityKey, MAX_SHORT, Query, Reply};

const UNNAMED: &str = "hutchmq";

impl Broker {
    /// Gives nothing if there is none.
    pub async fn entity(&self, key: EntityKey) -> Result<Option<Entity>, CallError> {
        match self.connect().call(Call::List(Query::Entity(key))).await {
            Ok(Reply::Listing(listing)) => Ok(listing.entities().pop()),
            Err(CallError::Stopped) => Err(CallError::Stopped),
            _ => Ok(None),
        }
    }

    /// The global parameter of that name, if it is text that fits into a first frame.
    pub async fn cluster_name(&self) -> String {
        let name = match self.entity(EntityKey::Parameter("cluster_name".into())).await {
            Ok(Some(Entity::Parameter(parameter))) => serde_json::from_str::<String>(&parameter.json).ok(),
            _ => None,
        };
        name.filter(|name| name.len() <= MAX_SHORT).unwrap_or_else(|| UNNAMED.into())
    }
}
