//! What a node knows of its cluster. It takes no engine, so a follower can say it too.

use super::catalog;
use super::sheet::Chunks;
use super::text::labels;
use super::view::View;
use crate::cluster::{Role, Status};

pub fn text(status: &Status, view: &View) -> Chunks {
    let (mut info, mut own) = (view.sheet(catalog::CLUSTER_INFO), view.sheet(catalog::CLUSTER));
    let (mut roles, mut nodes) = (view.sheet(catalog::CLUSTER_ROLE), view.sheet(catalog::CLUSTER_NODE));
    let (cluster, number) = (format!("{:016x}", status.id), status.own.to_string());
    info.add(&labels(&[("cluster_id", &cluster), ("node_id", &number)]), &());
    own.add(&labels(&[]), status);
    for role in [Role::Leader, Role::Follower, Role::Learner] {
        roles.add(&labels(&[("role", role.as_str())]), &(role == status.role));
    }
    // Only a leader hears from the others. The role tells an emptied node from its old self.
    for node in status.nodes.iter().filter(|_| status.role == Role::Leader) {
        nodes.add(&labels(&[("node_id", &node.number.to_string()), ("role", node.role.as_str())]), node);
    }
    Box::new([info.into_text(), own.into_text(), roles.into_text(), nodes.into_text()].into_iter().flatten())
}
