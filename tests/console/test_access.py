"""Logging in and out, what each tag is offered, and what guards the page."""

import re

from playwright.sync_api import expect

from driver import HOSTILE, Console, segment
from support import ROOT


def test_login_leads_to_the_page_that_was_asked_for(visitor: Console) -> None:
    page = visitor.page
    page.goto("/#/exchanges")
    expect(page.get_by_label("User name")).to_be_focused()
    page.keyboard.type("guest")
    page.keyboard.press("Tab")
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("The name or the password is wrong")
    page.get_by_label("Password").fill("guest")
    page.keyboard.press("Enter")
    visitor.shows("Exchanges")

    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], page.evaluate("document.cookie")) == (True, "Strict", "")
    visitor.button("Log out").click()
    expect(visitor.button("Log in")).to_be_visible()
    assert page.context.cookies() == []


def test_each_tag_is_offered_only_what_it_may_use(visitor: Console) -> None:
    page = visitor.page
    visitor.add_user("ada", "management")
    visitor.log_in("ada")
    page.goto("/")
    with visitor.broker.connect():
        [connection] = visitor.names("connections")
        for tag, sections, sees_node, sets_policies in [
            ("management", 8, False, False),
            ("policymaker", 8, False, True),
            ("monitoring", 8, True, False),
            ("administrator", 11, True, True),
        ]:
            is_administrator = tag == "administrator"
            visitor.api("users/ada", "PUT", visitor.api("users/ada") | {"tags": tag})
            page.reload()
            visitor.open("", "Overview")
            expect(page.get_by_role("navigation").get_by_role("link")).to_have_count(sections)
            expect(visitor.tile("Free disk")).to_have_count(int(sees_node))
            visitor.open("policies", "Policies")
            expect(visitor.button("New policy")).to_have_count(int(sets_policies))
            visitor.open("users", "Users" if is_administrator else "Not allowed")
            if sees_node:
                visitor.open(f"connections/{segment(connection)}", connection)
                expect(visitor.button("Close connection")).to_have_count(int(is_administrator))


def test_refusal_keeps_the_login_and_a_deleted_user_loses_it(visitor: Console) -> None:
    visitor.add_user("ada", "management")
    visitor.api("permissions/%2F/ada", "PUT", {"configure": "", "write": "", "read": ""})
    visitor.log_in("ada")
    visitor.open("queues", "Queues")
    visitor.button("New queue").click()
    visitor.send("Create", {"Name": "jobs"})
    expect(visitor.dialog.get_by_role("alert")).to_contain_text("refused")

    visitor.api("users/ada", "DELETE")
    visitor.refresh()
    expect(visitor.button("Log in")).to_be_visible()
    expect(visitor.dialog).to_have_count(0)


def test_hostile_names_stay_text(console: Console) -> None:
    page, name = console.page, segment(HOSTILE)
    fields = {HOSTILE: HOSTILE}
    console.api(f"vhosts/{name}", "PUT", {"description": HOSTILE, "tags": [HOSTILE]})
    console.api(f"permissions/{name}/guest", "PUT", {"configure": ".*", "write": ".*", "read": ".*"})
    console.api(f"users/{name}", "PUT", {"password_hash": "", "tags": [HOSTILE]})
    console.api(f"queues/{name}/{name}", "PUT", {"durable": True, "arguments": fields})
    console.api(f"exchanges/{name}/{name}", "PUT", {"type": "direct", "arguments": fields})
    console.api(f"bindings/{name}/e/{name}/q/{name}", "POST", {"routing_key": HOSTILE, "arguments": fields})
    policy = {"pattern": "<b>", "definition": {"dead-letter-exchange": HOSTILE}}
    console.api(f"policies/{name}/{name}", "PUT", policy)

    with console.connect(HOSTILE, connection_name=HOSTILE) as connection:
        connection.channel().basic_consume(HOSTILE, print, consumer_tag=HOSTILE)
        for section in [
            "Queues",
            "Exchanges",
            "Connections",
            "Consumers",
            "Policies",
            "Users",
            "Virtual hosts",
        ]:
            console.open("vhosts" if section == "Virtual hosts" else section.lower(), section)
            console.link(HOSTILE).first.click()
            console.shows(HOSTILE)
            assert page.title() == f"{HOSTILE} · HutchMQ"
            expect(page.locator("main :is(img, b)")).to_have_count(0)

    console.open(f"map?vhost={name}&exchange={name}&key={name}", "Routing map")
    expect(page.locator(".queue.lit title")).to_have_text(f"queue {HOSTILE}")
    console.link(HOSTILE).first.click()
    console.shows(HOSTILE)
    console.confirm("Unbind")
    console.confirm("Delete")
    expect(page.locator("#toast")).to_have_text(f"Deleted queue {HOSTILE}.")
    assert console.names("queues") == []


def test_name_that_a_browser_would_resolve_is_never_sent(console: Console) -> None:
    # `queues/%2F/./contents`, which purges the one, would delete the other.
    console.define(queues=[".", "contents"])
    console.open("queues/%2F/.", "Cannot show this page")
    expect(console.page.get_by_role("main")).to_contain_text("Use the command line")
    assert not any("/api/queues" in request.url for request in console.requests)


def test_policy_lets_no_text_become_markup_or_code(console: Console) -> None:
    console.open("", "Overview")
    for attack in ["document.body.innerHTML = '<b>'", "document.createElement('script').text = '1'"]:
        outcome = console.page.evaluate(
            f"() => {{ try {{ {attack} }} catch (error) {{ return `${{error}}` }} }}"
        )
        assert "requires 'Trusted" in outcome
    assert console.page.evaluate("fetch('data:,').catch(() => 'refused')") == "refused"
    console.complaints[:] = [text for text in console.complaints if not re.search("Trusted|data:", text)]


def test_every_file_is_served_with_its_guards_and_only_sent_once(visitor: Console) -> None:
    assets, get = ROOT / "src/console/assets", visitor.page.request.get
    for file in assets.rglob("*.*"):
        address = "/" if file.name == "index.html" else f"/console/{file.relative_to(assets)}"
        answer = get(address)
        assert answer.body() == file.read_bytes(), address
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        assert "unsafe" not in answer.headers["content-security-policy"]
        assert answer.headers["x-content-type-options"] == "nosniff"
        assert get(address, headers={"if-none-match": answer.headers["etag"]}).status == 304
    assert get("/", headers={"if-none-match": '"old"'}).status == 200
    assert get("/console/missing.js").status == 404
