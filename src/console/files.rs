//! The files in `assets`, by media type. A new one needs a line here.

macro_rules! embed {
    ($($media_type:literal: [$($name:literal),* $(,)?],)*) => {
        /// The media type and the content of a file.
        pub fn find(name: &str) -> Option<(&'static str, &'static [u8])> {
            match name {
                $($($name => Some(($media_type, include_bytes!(concat!("assets/", $name)))),)*)*
                _ => None,
            }
        }
    };
}

embed! {
    "text/html; charset=utf-8": ["index.html"],
    "image/svg+xml": ["icon.svg"],
    "text/css; charset=utf-8": [
        "style/base.css",
        "style/drawings.css",
        "style/frame.css",
        "style/messages.css",
        "style/parts.css",
    ],
    "text/javascript; charset=utf-8": [
        "address.js",
        "api.js",
        "frame.js",
        "keys.js",
        "main.js",
        "map/drawing.js",
        "map/graph.js",
        "map/layout.js",
        "map/page.js",
        "messages/actions.js",
        "messages/card.js",
        "messages/export.js",
        "messages/filter.js",
        "messages/import.js",
        "messages/message.js",
        "messages/search.js",
        "messages/walk.js",
        "pages/attention.js",
        "pages/bindings.js",
        "pages/cluster.js",
        "pages/connections.js",
        "pages/consumers.js",
        "pages/definitions.js",
        "pages/exchanges.js",
        "pages/groups.js",
        "pages/limits.js",
        "pages/login.js",
        "pages/overview.js",
        "pages/permissions.js",
        "pages/policies.js",
        "pages/publish.js",
        "pages/queues.js",
        "pages/settings.js",
        "pages/streams.js",
        "pages/users.js",
        "pages/vhosts.js",
        "sections.js",
        "session.js",
        "ui/chart.js",
        "ui/dialog.js",
        "ui/dom.js",
        "ui/fields.js",
        "ui/format.js",
        "ui/list.js",
        "ui/pairs.js",
        "ui/parts.js",
    ],
}
