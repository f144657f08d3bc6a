//! The console's cookie.

use serde_json::json;

use super::add_user;
use crate::support::{Api, Broker, password_hash};

/// A browser's client, before its login.
fn browser(broker: &Broker) -> Api {
    let mut api = broker.api();
    (api.login, api.headers) = (None, vec![("x-hutchmq-console", "1".into())]);
    api
}

fn log_in(broker: &Broker, user: &str) -> Api {
    let mut api = browser(broker);
    let reply = api.post("login", json!({ "username": user, "password": "secret" }));
    assert_eq!(reply.json["name"], user);
    let (cookie, attributes) = reply.headers["set-cookie"].to_str().unwrap().split_once("; ").unwrap();
    assert_eq!(attributes, "Path=/; Max-Age=28800; HttpOnly; SameSite=Strict");
    api.headers.push(("cookie", format!("other=1; {cookie}")));
    api
}

#[test]
fn cookie_works_until_the_logout_and_changes_nothing_without_the_header() {
    let broker = Broker::start();
    add_user(&broker.api(), "ada", "management");
    let (ada, mut bare) = (log_in(&broker, "ada"), log_in(&broker, "ada"));
    bare.headers.remove(0);
    assert_eq!([bare.get("queues").status, bare.put("queues/%2F/jobs", json!({})).status], [200, 401]);
    assert_eq!(ada.put("queues/%2F/jobs", json!({})).status, 201);

    assert_eq!(ada.post("logout", json!({})).status, 204);
    let refused = ada.get("whoami");
    assert_eq!((refused.status, refused.headers.get("www-authenticate")), (401, None));
    assert_eq!(bare.get("whoami").status, 200);
}

#[test]
fn session_follows_the_tags_and_ends_with_the_password_or_the_user() {
    let broker = Broker::start();
    let api = broker.api();
    let put = |password, tags| {
        api.put("users/ada", json!({ "password_hash": password_hash(password), "tags": tags }))
    };
    put("secret", "administrator");
    let ada = log_in(&broker, "ada");
    assert_eq!(ada.get("users").status, 200);
    put("secret", "management");
    assert_eq!([ada.get("users").status, ada.get("whoami").status], [401, 200]);
    put("other", "management");
    assert_eq!(ada.get("whoami").status, 401);

    put("secret", "management");
    let ada = log_in(&broker, "ada");
    api.delete("users/ada");
    put("secret", "management");
    assert_eq!(ada.get("whoami").status, 401);
}

#[test]
fn wrong_password_gets_no_cookie_and_tls_gets_a_secure_one() {
    let broker = Broker::start();
    let mut api = browser(&broker);
    let refused = api.post("login", json!({ "username": "guest", "password": "wrong" }));
    assert_eq!((refused.status, refused.headers.get("set-cookie")), (401, None));

    api.headers.push(("origin", "https://broker.example".into()));
    let reply = api.post("login", json!({ "username": "guest", "password": "guest" }));
    assert!(reply.headers["set-cookie"].to_str().unwrap().ends_with("; Secure"));
}

#[test]
fn page_of_another_site_changes_nothing_even_with_a_password() {
    let broker = Broker::start();
    let mut api = broker.api();
    let own = format!("http://{}", broker.http);
    for (header, value, status) in [
        ("sec-fetch-site", "cross-site", 401),
        ("sec-fetch-site", "same-site", 401),
        ("sec-fetch-site", "same-origin", 204),
        ("origin", "http://elsewhere.example", 401),
        ("origin", "null", 401),
        ("origin", &own, 204),
    ] {
        api.headers = vec![(header, value.into())];
        assert_eq!(api.post("users/bulk-delete", json!({ "users": [] })).status, status);
    }
}

#[test]
fn login_is_small() {
    let broker = Broker::start();
    let login = json!({ "username": "guest", "password": "x".repeat(16 << 10) });
    assert_eq!(broker.api().post("login", login).status, 413);
}
