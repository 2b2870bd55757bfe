"""The README's and the tutorial's shell blocks, run as a reader would run them."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.harness import Fleet

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def follow(make_fleet, engine, tmp_path):
    """Runs a page in an empty folder, and gives the board that it left."""
    with make_fleet(engine, empty=True) as empty:

        def run(page):
            empty.now = None
            script = "\n".join(re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE))
            shell = ["bash", "-euo", "pipefail", "-c", script]
            finished = subprocess.run(shell, cwd=tmp_path, env=empty.environment(), capture_output=True, text=True)
            assert finished.returncode == 0, finished.stderr
            return Fleet(tmp_path / "board", empty.url, now=None)

        yield run


def states(fleet):
    return [(task["status"], task["assigned_to_agent"]) for task in fleet.items("task_query", action="list", sort="id")]


def test_the_readme(follow):
    assert states(follow("README.md")) == [("done", "coder"), ("done", "coder")]


def test_the_tutorial(follow, tmp_path):
    fleet = follow("docs/tutorial.md")
    assert states(fleet) == [("done", "coder"), ("done", "coder"), ("todo", None)]
    assert "coder asks: When are we open?" in (tmp_path / "alerts.txt").read_text()
    assert (tmp_path / "shop/shop.sh").read_text().endswith('echo "Welcome"\necho "Open 9 to 5 daily"\n')
    assert fleet.call("usage_report")["total_cost_usd"] == 0.1


@pytest.mark.parametrize("engine", ["sqlite"])
def test_the_projects_page(follow, tmp_path):
    fleet = follow("docs/projects.md")
    assert states(fleet) == [("done", "coder")] and "Open at nine" in (tmp_path / "shop/shop.sh").read_text()
    assert "1 file changed, +1 -0. The check shop passed" in fleet.items("escalation_query")[0]["reason"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor and linked.exists() else []
        anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        if not linked.exists() or (anchor and anchor not in anchors):
            broken.append(f"{target}#{anchor}")
    assert broken == []
