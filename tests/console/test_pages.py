"""Lists, the overview, refreshes, the keyboard and small screens."""

import pytest
from playwright.sync_api import expect

from driver import Console, binding
from support import wait_until


def test_long_list_is_paged_sorted_and_searched_through_its_address(console: Console) -> None:
    names = [f"q{number:03}" for number in range(120)]
    console.define(queues=names)
    console.publish("q077")
    page = console.page
    console.open("queues", "Queues")
    expect(console.first_cells).to_have_text(names[:50])
    console.link("Last").click()
    expect(console.first_cells).to_have_text(names[100:])
    expect(page.get_by_text("101\N{EN DASH}120 of 120")).to_be_visible()
    console.link("Ready").click()
    expect(console.first_cells.first).to_have_text("q077")

    page.get_by_label("Search queues").fill("Q07")
    expect(console.first_cells).to_have_count(10)
    page.reload()
    expect(page.get_by_label("Search queues")).to_have_value("Q07")
    expect(console.first_cells.first).to_have_text("q077")
    page.go_back()
    expect(console.first_cells).to_have_text(names[100:])
    expect(page.get_by_label("Search queues")).to_have_value("")

    console.open("queues?page=9", "Queues")
    expect(console.first_cells).to_have_text(names[:50])
    assert all("page_size=50" in request.url for request in console.requests if "/api/queues" in request.url)
    console.open("nowhere", "Not found")


def test_overview_charts_and_names_a_growing_queue(console: Console) -> None:
    console.define(queues=["jobs"])
    console.open("", "Overview")
    attention = console.card("Needs attention")
    expect(attention).to_have_text("Nothing needs attention.")
    expect(console.tile("Queues")).to_have_text("1")
    expect(console.card("Nodes")).to_have_count(0)

    def is_named() -> bool:
        console.publish("jobs")
        return "Queue jobs is growing and has no consumer." in attention.inner_text()

    wait_until(is_named, "a refresh that nobody has asked for")
    chart = console.page.get_by_role("figure", name="Queued messages")
    ready = chart.locator("strong").first
    expect(ready).not_to_have_text("0")
    chart.locator("svg").hover(position={"x": 1, "y": 1})
    expect(ready).to_have_text("0")


def test_overview_names_a_full_disk_and_its_blocked_publisher(
    monkeypatch: pytest.MonkeyPatch, request: pytest.FixtureRequest
) -> None:
    monkeypatch.setenv("HUTCHMQ_MIN_FREE_DISK", "1000PiB")
    console: Console = request.getfixturevalue("console")
    with console.connect(connection_name="sender") as connection:
        connection.channel().basic_publish("amq.fanout", "", b"held")
        wait_until(lambda: console.api("connections")[0]["state"] == "blocked", "the publisher to be held")
        console.open("", "Overview")
        notices = console.card("Needs attention").locator("p")
        expect(notices).to_contain_text(["The disk is nearly full.", "Publisher sender is blocked."])
        console.link("sender").click()
        console.confirm("Close connection", "Close")


def test_refresh_leaves_typing_focus_and_selection_alone(console: Console) -> None:
    console.define(queues=["job-a", "job-b", "job-c"])
    page = console.page
    console.open("queues?sort=messages_ready", "Queues")

    def send_to_the_end(queue: str) -> None:
        for _ in range(sum(queue["messages"] for queue in console.api("queues")) + 1):
            console.publish(queue)
        console.refresh()
        expect(console.first_cells.last).to_have_text(queue)

    page.get_by_label("Search queues").press_sequentially("jb")
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_text("Nothing matches “jb”.")).to_be_visible()
    page.keyboard.type("o")
    send_to_the_end("job-a")
    expect(page.get_by_label("Search queues")).to_be_focused()

    # This one moves down past the others, and then up.
    console.link("job-b").focus()
    console.link("job-b").select_text()
    for queue in ["job-b", "job-c"]:
        send_to_the_end(queue)
        expect(console.link("job-b")).to_be_focused()
        assert page.evaluate("String(getSelection())") == "job-b"
    expect(console.first_cells).to_have_text(["job-a", "job-b", "job-c"])


def test_hidden_tab_asks_nothing_and_a_lost_broker_is_reported(console: Console) -> None:
    page = console.page
    page.clock.install()
    console.open("exchanges", "Exchanges")
    page.evaluate("""() => {
        const real = fetch;
        window.asked = 0;
        window.fetch = (...request) => (asked++, window.lost ? Promise.reject() : real(...request));
        Object.defineProperty(document, "hidden", { value: true, writable: true });
    }""")
    console.refresh()
    before = page.evaluate("asked")
    page.clock.run_for("10:00")
    assert page.evaluate("asked") == before

    page.evaluate("document.hidden = false; window.lost = true")
    console.refresh()
    expect(page.get_by_role("alert")).to_have_text("The broker does not answer. Trying again…")
    expect(console.link("amq.topic")).to_be_visible()
    page.evaluate("window.lost = false")
    page.clock.run_for("00:03")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_keyboard_alone_finds_opens_and_creates(console: Console) -> None:
    console.define(queues=["billing", "mail-eu", "mail-us"])
    keyboard = console.page.keyboard
    console.open("", "Overview")
    keyboard.type("gq")
    console.shows("Queues")
    keyboard.type("/mail")
    expect(console.first_cells).to_have_count(2)
    keyboard.press("ArrowDown")
    keyboard.type("jjkj\n")
    console.shows("mail-us")
    keyboard.press("Tab")
    expect(console.link("Queues")).to_be_focused()

    keyboard.type("ge")
    console.shows("Exchanges")
    keyboard.type("norders\n")
    console.shows("orders")
    keyboard.type("?")
    expect(console.dialog).to_contain_text("Routing map")
    keyboard.press("Escape")
    expect(console.dialog).to_have_count(0)


def test_every_section_fits_a_phone(console: Console) -> None:
    long = "n" * 255
    console.define(queues=[long], exchanges={long: "topic"}, bindings=[binding(long, long, long)])
    page = console.page
    page.set_viewport_size({"width": 360, "height": 700})
    console.open("", "Overview")
    sections = page.get_by_role("navigation").get_by_role("link").all()
    pages = [(link.get_attribute("href")[2:], link.inner_text()) for link in sections]
    details = [(f"queues/%2F/{long}", long), ("users/guest", "guest"), (f"exchanges/%2F/{long}", long)]
    for address, title in [*pages, *details, ("vhosts/%2F", "/")]:
        console.open(address, title)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address


def test_theme_follows_the_system_until_it_is_switched(console: Console) -> None:
    light, dark, root = "rgb(247, 247, 244)", "rgb(17, 21, 20)", console.page.locator("html")
    console.open("", "Overview")
    expect(root).to_have_css("background-color", light)
    console.page.emulate_media(color_scheme="dark")
    expect(root).to_have_css("background-color", dark)
    console.button("Light or dark").click()
    console.page.reload()
    expect(root).to_have_css("background-color", light)
