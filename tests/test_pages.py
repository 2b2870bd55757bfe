"""Answering from a phone: the link in an alert, and the pages behind the login."""

import re
import shutil
from contextlib import closing
from urllib.parse import urlencode

import pytest

from taskctl.errors import Invalid
from tests.conftest import require
from tests.phone import SITE, Phone, ask, links_in
from tests.serving import serving, token_for
from tests.shop import Shop
from tests.test_watchdog import work_once
from tests.tui.test_dashboard import QUIET

HOSTILE = '"></textarea></pre><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}&amp;' + "W" * 60


def visit(server, path, headers=None, **form):
    with closing(server.connect()) as connection:
        connection.request("POST" if form else "GET", path, urlencode(form) or None, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def log_in(server, agent, **form):
    response = visit(server, "/dashboard/login", token=token_for(server.fleet, agent), **form)
    return {"Cookie": response.getheader("Set-Cookie").partition(";")[0]}, response.getheader("Location")


def test_an_answer_cannot_be_empty_and_reaches_the_agent_with_its_question(fleet):
    task = fleet.task(assigned_to_agent="coder")
    options = ["--option", "Yes, drop it", "--option", "No", "--option", "No"]
    asked = fleet.json("escalation", "trigger", task, "--reason", "May I drop it?", *options, "--as", "coder")
    assert asked["options"] == ["Yes, drop it", "No"]
    assert "Options: Yes, drop it | No" in fleet.inbox("human")[0]["text"]
    for message in (None, "", " \n"):
        with pytest.raises(Invalid, match="cannot be empty"):
            fleet.call("escalation_respond", escalation_id=1, response="resolve", message=message)
    fleet.call("escalation_respond", escalation_id=1, response="resolve", message="Go on")
    for text in (fleet.inbox("coder")[0]["text"], str(fleet.get(task, by="coder")["escalations"])):
        assert ("May I drop it?" in text, "Go on" in text) == (True, True)


def test_a_link_answers_its_own_alert_once_within_a_week_and_is_stored_nowhere(fleet):
    fleet.configure(SITE)
    phone = Phone(fleet, broken=True)
    fleet.call("escalation_rules_manage", action="create", name="Twice", trigger_condition="permission_required")
    ask(fleet, "Too old?")
    # The failing command prints the message, and so the link, as its last words.
    fleet.script(
        "human", "[ -e human.broken ] && { tr / ' ' | tee lost; exit 1; }; { cat; printf '\\0'; } >> human.texts"
    )
    assert fleet.cycle()["delivery"]["failed"] == 1
    phone.broken, failure = False, fleet.call("message_query", action="get", id=1)["last_error"]
    [too_old] = links_in(*phone.cycle(minutes=1))
    fleet.advance(days=6, hours=23)
    ask(fleet, "Which?", options=["Blue"], title="Mine")
    ask(fleet, "Other?", title="Theirs")
    links = links_in(*phone.cycle())
    assert len(links) == 3
    repeated = links_in(*phone.cycle(minutes=30))
    fleet.advance(minutes=30)
    everything = fleet.cli("export", "--with-secrets").stdout + failure
    tokens = [link[3:] for link in links] + re.findall(r" a (\w{22})", (fleet.home / "lost").read_text())
    assert (len(tokens), "alert_links" in everything, [it for it in tokens if it in everything]) == (4, True, [])
    with serving(fleet) as server:
        link = next(link for link in links if "Which?" in visit(server, link).text)
        before, page = fleet.board().last_event_id(), visit(server, link + "?do=answer&message=Hm")
        assert (page.status, "Theirs" in page.text, page.getheader("Referrer-Policy")) == (200, False, "no-referrer")
        assert [visit(server, path).status for path in (too_old, link[:-1], link.swapcase())] == [404] * 3
        for form in ({"do": "answer", "message": " "}, {"do": "approve"}, {"do": "close"}, {"option": "1"}):
            assert visit(server, link, **form).status == 400
        assert fleet.board().last_event_id() == before
        assert visit(server, link, option="0", message="Dark", escalation_id=1).status == 200
        assert (visit(server, link).status, visit(server, link, option="0").status) == (404, 404)
        assert sorted(visit(server, link).status for link in repeated) == [200, 200, 404]
    [answered] = fleet.items("escalation_query", status="resolved")
    assert (answered["reason"], answered["response_received"]) == ("Which?", "Blue\n\nDark")


@pytest.mark.parametrize("human", ["", '[transports.human]\ncommand = ["false"]\nfallback = "default"'])
def test_an_agent_that_relays_an_alert_or_is_its_fallback_gets_no_link(sqlite_fleet, human):
    fleet = sqlite_fleet
    fleet.configure(f"{SITE}\n{human}")
    relay = Phone(fleet, name="default")
    fleet.agent("scheduler")
    ask(fleet, "May I?")
    [text] = relay.cycle()
    assert ("May I?" in text, "example.com" in text) == (True, False)


def test_the_pages_need_the_login_and_act_with_its_permissions(sqlite_fleet):
    fleet = sqlite_fleet
    ask(fleet, "May I?")
    fleet.call("task_comment", task_id=1, content="Between us", is_internal=True)
    pages = [f"/dashboard/{path}" for path in ("home", "report", "new", "tasks/1", "escalations/1")]
    with serving(fleet) as server:
        assert [visit(server, path).status for path in pages] == [401] * 5
        assert visit(server, pages[4], do="answer", message="Yes").status == 401
        (agent, elsewhere), (person, onward) = (
            log_in(server, "a", then="//x.test"),
            log_in(server, "human", then=pages[3]),
        )
        assert (elsewhere, onward) == ("/dashboard/", pages[3])
        assert ["Between us" in visit(server, pages[3], who).text for who in (agent, person)] == [False, True]
        assert visit(server, pages[4], agent, do="answer", message="Yes").status == 403
        assert visit(server, pages[4], person | {"Origin": "http://x.test"}, do="answer", message="Yes").status == 403
        odd = ("tasks/9", "tasks/x", "escalations/9", "report?since=never")
        assert [visit(server, f"/dashboard/{path}", person).status for path in odd] == [404, 400, 404, 400]
        for _ in range(2):
            assert visit(server, pages[2], person, title="Once", idempotency_key="k").getheader("Location") == "tasks/2"
        refused = visit(server, pages[2], person, title=" ", description="Kept")
        assert (refused.status, "Kept" in refused.text) == (400, True)
    assert fleet.items("escalation_query")[0]["status"] == "pending"


def test_a_phone_goes_from_the_link_to_the_agent_carrying_on(sqlite_fleet):
    chromium = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    from playwright.sync_api import sync_playwright

    fleet = sqlite_fleet
    fleet.now = None
    fleet.configure(SITE)
    phone = Phone(fleet)
    (fleet.home / "hostile").write_text(HOSTILE)
    program = fleet.script(
        "agent",
        """cd "$(dirname "$0")"; H=$(cat hostile)
        if [ -e asked ]; then cat > prompt; exec taskctl task status 1 done --note "$H"; fi
        touch asked; echo "log $H"
        taskctl escalation trigger 1 --reason "ask $H" --option "first $H" --option "second $H" >/dev/null""",
    )
    fleet.task(f"title {HOSTILE}", description=f"about {HOSTILE}")
    fleet.run("work", "--as", "coder", "--drain", "--", program)
    assert fleet.get(1)["status"] == "blocked"
    [link] = links_in(*phone.cycle())

    with serving(fleet) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_context(**playwright.devices["iPhone 13"], java_script_enabled=False).new_page()

        def tap(role, name):
            with page.expect_navigation():
                page.get_by_role(role, name=name).tap()

        def shows(*fields):
            text = page.inner_text("main")
            assert [field for field in fields if f"{field} {HOSTILE}" not in text] == []
            assert page.locator("img, script").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") == 390

        page.goto(server.url + link)
        shows("ask", "first", "second", "title", "about", "log")
        page.get_by_label("Or your own answer").fill(f"typed {HOSTILE}")
        tap("button", "second")
        assert "on its way to coder" in page.inner_text("h1")

        assert fleet.run("work", "--as", "coder", "--drain", "--", program).returncode == 0
        prompt = (fleet.home / "prompt").read_text()
        assert all(f"{field} {HOSTILE}" in prompt.replace('\\"', '"') for field in ("ask", "second", "typed"))
        assert fleet.get(1)["status"] == "done"

        ask(fleet, f"again {HOSTILE}", title=f"other {HOSTILE}")
        page.goto(server.url)
        page.get_by_label("Token").fill(token_for(fleet, "human"))
        tap("button", "Log in")
        shows("again", "other")
        tap("link", "Report")
        shows("again", "title")
        tap("link", "#1 title")
        shows("title", "about", "second", "typed")
        tap("link", "New task")
        page.get_by_label("Title").fill(f"new {HOSTILE}")
        tap("button", "Create task")
        page.get_by_label("A comment").fill(f"remark {HOSTILE}")
        tap("button", "Add comment")
        shows("new", "remark")


def test_a_review_is_read_rejected_and_approved_through_its_links(sqlite_fleet):
    fleet, shop = sqlite_fleet, Shop(sqlite_fleet)
    shop.configure(SITE, reviewer="human")
    phone = Phone(fleet)
    task = shop.finish({"prices": "tea <b>2</b>\n"})
    shop.land()
    [first] = links_in(*phone.cycle())
    with serving(fleet) as server:
        text = visit(server, first).text
        assert ("-tea 1" in text, "+tea &lt;b&gt;2&lt;/b&gt;" in text) == (True, True)
        seen = re.search(r'name="commit" value="(\w+)"', text)[1]
        assert [visit(server, first, **form).status for form in ({"do": "reject"}, {"do": "close"})] == [400, 400]
        assert visit(server, first, do="reject", message="Too dear").status == 200
        shop.finish({"prices": "tea 1.5\n"}, task_id=task)
        shop.land()
        [second] = links_in(*phone.cycle(minutes=5))
        assert [visit(server, link, do="approve", commit=seen).status for link in (first, second)] == [404, 409]
        assert visit(server, second, do="approve", commit=fleet.get(task)["review"]["commit"]).status == 200
    shop.land()
    text = fleet.cli("report", "--format", "table").stdout
    assert ("Finished (1, 1 landed)" in text, "merge taskctl/landed" in text) == (True, True)


def test_retry_gives_a_blocked_task_and_an_agent_in_trouble_another_try(sqlite_fleet):
    fleet = sqlite_fleet
    fleet.configure(SITE)
    phone = Phone(fleet)
    fleet.task(status="blocked"), fleet.task()
    work_once(fleet, trouble={"kind": "login", "words": "Please log in"})
    links = links_in(*phone.cycle(minutes=30))
    with serving(fleet) as server:
        assert [visit(server, link, do="retry").status for link in links] == [200, 200]
    assert (fleet.get(1)["status"], fleet.call("agent_query", action="get", agent_id="coder")["trouble"]) == (
        "todo",
        None,
    )
