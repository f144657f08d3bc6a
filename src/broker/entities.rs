//! Looking up single entities.

use super::{Broker, CallError, node_name};
use crate::model::{Entity, EntityKey, MAX_SHORT, Query};

impl Broker {
    /// Gives nothing if there is none.
    pub async fn entity(&self, key: EntityKey) -> Result<Option<Entity>, CallError> {
        match self.connect().list(Query::Entity(key)).await {
            Ok(listing) => Ok(listing.entities().pop()),
            Err(CallError::Refused(_)) => Ok(None),
            Err(stopped) => Err(stopped),
        }
    }

    /// The global parameter of that name, if it is text that fits into a first frame, or else the node's name.
    pub async fn cluster_name(&self) -> String {
        let name = match self.entity(EntityKey::Parameter("cluster_name".into())).await {
            Ok(Some(Entity::Parameter(parameter))) => serde_json::from_str::<String>(&parameter.json).ok(),
            _ => None,
        };
        name.filter(|name| name.len() <= MAX_SHORT).unwrap_or_else(|| match self.cluster() {
            Some(cluster) => format!("hutchmq-{:016x}", cluster.status().id),
            None => node_name().into(),
        })
    }
}
