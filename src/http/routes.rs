//! Every route, and the role that it needs.

use std::sync::Arc;

use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Extension, Router};

use super::access::{self, Role};
use super::error::ApiError;
use super::node::Protocols;
use super::sessions::Sessions;
use super::*;
use crate::broker::Broker;

macro_rules! table {
    ($($method:ident $path:literal $role:ident $handler:expr;)*) => {
        fn table() -> Vec<(&'static str, Role, MethodRouter<Broker>)> {
            vec![$(($path, Role::$role, on(MethodFilter::$method, $handler)),)*]
        }
    };
}

// `tests/broker/access.rs` reads these lines, and has a case for each.
table! {
    POST   "/api/login"                                         Anyone        sessions::log_in;
    POST   "/api/logout"                                        Anyone        sessions::log_out;
    GET    "/api/whoami"                                        Management    sessions::whoami;

    GET    "/api/overview"                                      Management    overview::show;
    GET    "/api/version"                                       Anyone        node::version;
    GET    "/api/nodes"                                         Monitoring    node::list;
    GET    "/api/nodes/{node}"                                  Monitoring    node::show;
    GET    "/api/feature-flags"                                 Management    node::feature_flags;
    PUT    "/api/feature-flags/{flag}/enable"                   Administrator node::enable_feature_flag;
    GET    "/api/extensions"                                    Management    list::empty;
    GET    "/api/deprecated-features"                           Management    list::empty;
    GET    "/api/deprecated-features/used"                      Management    list::empty;
    POST   "/api/backup"                                        Administrator backup::take;
    GET    "/metrics"                                           Monitoring    crate::metrics::aggregated;

    GET    "/api/cluster"                                       Monitoring    cluster::show;
    PUT    "/api/cluster/nodes/{id}"                            Administrator cluster::add;
    DELETE "/api/cluster/nodes/{id}"                            Administrator cluster::remove;
    POST   "/api/cluster/transfer-leader"                       Administrator cluster::transfer_leader;

    GET    "/api/definitions"                                   Administrator definitions::export;
    GET    "/api/definitions/{vhost}"                           Administrator definitions::export;
    POST   "/api/definitions"                                   Administrator definitions::import;
    POST   "/api/definitions/{vhost}"                           Administrator definitions::import;

    GET    "/api/vhosts"                                        Management    vhosts::list;
    GET    "/api/vhosts/{vhost}"                                Administrator vhosts::show;
    PUT    "/api/vhosts/{vhost}"                                Administrator vhosts::put;
    DELETE "/api/vhosts/{vhost}"                                Administrator vhosts::delete;
    POST   "/api/vhosts/{vhost}/deletion/protection"            Administrator vhosts::protect;
    DELETE "/api/vhosts/{vhost}/deletion/protection"            Administrator vhosts::unprotect;

    GET    "/api/users"                                         Administrator users::list;
    GET    "/api/users/without-permissions"                     Administrator users::without_permissions;
    POST   "/api/users/bulk-delete"                             Administrator users::delete_many;
    GET    "/api/users/{user}"                                  Administrator users::show;
    PUT    "/api/users/{user}"                                  Administrator users::put;
    DELETE "/api/users/{user}"                                  Administrator users::delete;

    GET    "/api/permissions"                                   Administrator permissions::list;
    GET    "/api/vhosts/{vhost}/permissions"                    Administrator permissions::list;
    GET    "/api/users/{user}/permissions"                      Administrator permissions::list;
    GET    "/api/permissions/{vhost}/{user}"                    Administrator permissions::show;
    PUT    "/api/permissions/{vhost}/{user}"                    Administrator permissions::put;
    DELETE "/api/permissions/{vhost}/{user}"                    Administrator permissions::delete;
    GET    "/api/topic-permissions"                             Administrator permissions::list_topics;
    GET    "/api/vhosts/{vhost}/topic-permissions"              Administrator permissions::list_topics;
    GET    "/api/users/{user}/topic-permissions"                Administrator permissions::list_topics;
    GET    "/api/topic-permissions/{vhost}/{user}"              Administrator permissions::show_topics;
    PUT    "/api/topic-permissions/{vhost}/{user}"              Administrator permissions::put_topic;
    DELETE "/api/topic-permissions/{vhost}/{user}"              Administrator permissions::delete_topics;
    DELETE "/api/topic-permissions/{vhost}/{user}/{exchange}"   Administrator permissions::delete_topics;

    GET    "/api/vhost-limits"                                  Observer      limits::of_vhosts;
    GET    "/api/vhost-limits/{vhost}"                          Observer      limits::of_vhosts;
    PUT    "/api/vhost-limits/{vhost}/{name}"                   Administrator limits::put;
    DELETE "/api/vhost-limits/{vhost}/{name}"                   Administrator limits::delete;
    GET    "/api/user-limits"                                   Management    limits::of_users;
    GET    "/api/user-limits/{user}"                            Management    limits::of_users;
    PUT    "/api/user-limits/{user}/{name}"                     Administrator limits::put;
    DELETE "/api/user-limits/{user}/{name}"                     Administrator limits::delete;

    GET    "/api/policies"                                      Management    policies::list::<false>;
    GET    "/api/policies/{vhost}"                              Management    policies::list::<false>;
    GET    "/api/policies/{vhost}/{name}"                       Policymaker   policies::show::<false>;
    PUT    "/api/policies/{vhost}/{name}"                       Policymaker   policies::put::<false>;
    DELETE "/api/policies/{vhost}/{name}"                       Policymaker   policies::delete::<false>;
    GET    "/api/operator-policies"                             Management    policies::list::<true>;
    GET    "/api/operator-policies/{vhost}"                     Management    policies::list::<true>;
    GET    "/api/operator-policies/{vhost}/{name}"              Administrator policies::show::<true>;
    PUT    "/api/operator-policies/{vhost}/{name}"              Administrator policies::put::<true>;
    DELETE "/api/operator-policies/{vhost}/{name}"              Administrator policies::delete::<true>;

    GET    "/api/global-parameters"                             Policymaker   parameters::list;
    GET    "/api/global-parameters/{name}"                      Policymaker   parameters::show;
    PUT    "/api/global-parameters/{name}"                      Policymaker   parameters::put;
    DELETE "/api/global-parameters/{name}"                      Policymaker   parameters::delete;
    GET    "/api/cluster-name"                                  Management    parameters::show_cluster_name;
    PUT    "/api/cluster-name"                                  Administrator parameters::put_cluster_name;
    GET    "/api/parameters"                                    Policymaker   list::empty;

    GET    "/api/exchanges"                                     Management    exchanges::list;
    GET    "/api/exchanges/{vhost}"                             Management    exchanges::list;
    GET    "/api/exchanges/{vhost}/{exchange}"                  Management    exchanges::show;
    PUT    "/api/exchanges/{vhost}/{exchange}"                  Management    exchanges::declare;
    DELETE "/api/exchanges/{vhost}/{exchange}"                  Management    exchanges::delete;
    POST   "/api/exchanges/{vhost}/{exchange}/publish"          Management    messages::publish;
    POST   "/api/exchanges/{vhost}/{exchange}/messages/peek"    Management    browse::peek;
    POST   "/api/exchanges/{vhost}/{exchange}/messages/delete"  Management    browse::delete;
    POST   "/api/exchanges/{vhost}/{exchange}/route"            Management    messages::route;

    GET    "/api/queues"                                        Management    queues::list;
    GET    "/api/queues/detailed"                               Management    queues::list;
    GET    "/api/queues/{vhost}"                                Management    queues::list;
    GET    "/api/queues/{vhost}/{queue}"                        Management    queues::show;
    PUT    "/api/queues/{vhost}/{queue}"                        Management    queues::declare;
    DELETE "/api/queues/{vhost}/{queue}"                        Management    queues::delete;
    DELETE "/api/queues/{vhost}/{queue}/contents"               Management    queues::purge;
    POST   "/api/queues/{vhost}/{queue}/get"                    Management    messages::get;
    PATCH  "/api/queues/{vhost}/{queue}"                        Management    queues::change;
    POST   "/api/queues/{vhost}/{queue}/pause"                  Management    queues::pause;
    POST   "/api/queues/{vhost}/{queue}/resume"                 Management    queues::resume;
    POST   "/api/queues/{vhost}/{queue}/messages/peek"          Management    browse::peek;
    POST   "/api/queues/{vhost}/{queue}/messages/delete"        Management    browse::delete;
    POST   "/api/queues/{vhost}/{queue}/messages/move"          Management    browse::move_to;
    POST   "/api/queues/{vhost}/{queue}/messages/redrive"       Management    browse::redrive;
    POST   "/api/queues/{vhost}/{queue}/messages/import"        Management    exported::import;

    GET    "/api/streams"                                       Management    streams::list;
    GET    "/api/streams/{vhost}"                               Management    streams::list;
    GET    "/api/streams/{vhost}/{stream}"                      Management    streams::show;
    GET    "/api/groups"                                        Management    groups::list;
    GET    "/api/groups/{vhost}"                                Management    groups::list;
    GET    "/api/groups/{vhost}/{stream}"                       Management    groups::list;
    GET    "/api/groups/{vhost}/{stream}/{group}"               Management    groups::show;
    DELETE "/api/groups/{vhost}/{stream}/{group}"               Management    groups::delete;
    POST   "/api/groups/{vhost}/{stream}/{group}/reset"         Management    groups::reset;

    GET    "/api/bindings"                                      Management    bindings::list;
    GET    "/api/bindings/{vhost}"                              Management    bindings::list;
    GET    "/api/queues/{vhost}/{queue}/bindings"               Management    bindings::to_queue;
    GET    "/api/exchanges/{vhost}/{exchange}/bindings/source"  Management    bindings::from_exchange;
    GET    "/api/exchanges/{vhost}/{exchange}/bindings/destination" Management bindings::to_exchange;
    GET    "/api/bindings/{vhost}/e/{exchange}/{kind}/{to}"     Management    bindings::between;
    POST   "/api/bindings/{vhost}/e/{exchange}/{kind}/{to}"     Management    bindings::create;
    GET    "/api/bindings/{vhost}/e/{exchange}/{kind}/{to}/{key}" Management  bindings::show;
    DELETE "/api/bindings/{vhost}/e/{exchange}/{kind}/{to}/{key}" Management  bindings::delete;

    GET    "/api/connections"                                   Management    connections::list;
    GET    "/api/vhosts/{vhost}/connections"                    Management    connections::list;
    GET    "/api/connections/username/{user}"                   Management    connections::list;
    DELETE "/api/connections/username/{user}"                   Management    connections::close_all;
    GET    "/api/connections/{connection}"                      Management    connections::show;
    DELETE "/api/connections/{connection}"                      Management    connections::close;
    GET    "/api/connections/{connection}/channels"             Management    channels::of_connection;
    GET    "/api/channels"                                      Management    channels::list;
    GET    "/api/vhosts/{vhost}/channels"                       Management    channels::list;
    GET    "/api/channels/{channel}"                            Management    channels::show;
    GET    "/api/consumers"                                     Observer      channels::consumers;
    GET    "/api/consumers/{vhost}"                             Observer      channels::consumers;

    GET    "/api/aliveness-test/{vhost}"                        Management    health::aliveness;
    GET    "/api/healthchecks/node"                             Management    health::serving;
    GET    "/api/health/checks/virtual-hosts"                   Management    health::serving;
    GET    "/api/health/checks/node-is-quorum-critical"         Management    health::dispensable;
    GET    "/api/health/checks/metadata-store/initialized"      Management    health::serving;
    GET    "/api/health/checks/alarms"                          Management    health::alarms;
    GET    "/api/health/checks/local-alarms"                    Management    health::alarms;
    GET    "/api/health/checks/port-listener/{port}"            Management    health::port;
    GET    "/api/health/checks/protocol-listener/{protocols}"   Management    health::protocols;
    GET    "/api/health/checks/is-in-service"                   Anyone        health::serving;
    GET    "/api/health/checks/below-node-connection-limit"     Anyone        health::has_room;
    GET    "/api/health/checks/ready-to-serve-clients"          Anyone        health::has_room;
}

/// What [`serve`] serves.
pub fn routes(broker: Broker, listeners: Protocols) -> Router {
    let mut router = crate::console::routes();
    for (path, role, handler) in table() {
        let guarded = handler.route_layer(from_fn_with_state((broker.clone(), role), access::guard));
        // rabbit-hole and NServiceBus end some paths with a slash.
        if path.starts_with("/api/") {
            router = router.route(&format!("{path}/"), guarded.clone());
        }
        router = router.route(path, guarded);
    }
    let router = router.fallback(async || ApiError::NoSuchObject).with_state(broker.clone());
    // Around the whole, since a layer on a router is made anew for each of its routes.
    Router::new()
        .fallback_service(router)
        .layer(from_fn(access::shield))
        .layer(Extension(Arc::new(Sessions::default())))
        .layer(Extension(listeners))
}
