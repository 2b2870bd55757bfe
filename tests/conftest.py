"""Every test that takes `fleet` runs on both engines."""

import itertools
import os
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import settings

from tests.harness import TASKCTL, Fleet, eventually
from tests.postgres import PostgresServer, find_binaries
from tests.shop import NO_SETTINGS, Shop

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith(("TASKCTL_", "OPENCLAW_"))]:
    del os.environ[name]
os.environ |= {"TASKCTL_WARM": "0", "TZ": "UTC", "PATH": f"{Path(TASKCTL).parent}{os.pathsep}{os.environ['PATH']}"}
os.environ |= NO_SETTINGS

_numbers = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--examples", type=int, help="Run the state machine this many times, and every hostile argument.")


def require(found, what):
    """Skips the test where a program is missing, except in CI, which allows no skip."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


@pytest.fixture(scope="session")
def postgres():
    require(find_binaries(), "PostgreSQL's server (initdb)")
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def make_fleet(request, tmp_path_factory):
    """`with make_fleet("postgresql") as fleet`. With `empty=True`, the board is not yet set up."""
    templates = {}

    def template(engine):
        if engine not in templates:
            url = request.getfixturevalue("postgres").create_database("board") if engine == "postgresql" else None
            templates[engine] = fleet = Fleet(tmp_path_factory.mktemp("template"), url)
            fleet.call("board_info")
            fleet.board().engine.pool.dispose()
        return templates[engine]

    @contextmanager
    def make(engine, empty=False):
        home, name, url = tmp_path_factory.mktemp("home"), f"board{next(_numbers)}", None
        source = None if empty else template(engine)
        if engine == "postgresql":
            url = request.getfixturevalue("postgres").create_database(name, "template1" if empty else "board")
        elif source:
            shutil.copy(source.home / "taskctl.db", home)
        fleet = Fleet(home, url)
        pool = fleet.board().engine.pool
        try:
            yield fleet
        finally:
            pool.dispose()
            if url:
                request.getfixturevalue("postgres").drop_database(name)

    return make


@pytest.fixture(params=["sqlite", "postgresql"])
def engine(request):
    return request.param


@pytest.fixture
def fleet(make_fleet, engine):
    with make_fleet(engine) as fleet:
        yield fleet


@pytest.fixture
def live_fleet(fleet):
    """On the real clock."""
    fleet.now = None
    return fleet


@pytest.fixture
def sqlite_fleet(make_fleet):
    """For behaviour in which the engine plays no part."""
    with make_fleet("sqlite") as fleet:
        yield fleet


@pytest.fixture(autouse=True)
def _no_real_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TASKCTL_HOME", str(tmp_path_factory.getbasetemp() / "unused-home"))


def _helpers_under(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if b"taskctl.warm.helper" in (process / "cmdline").read_bytes():
                found += [process.name] * (bytes(folder) + b"/" in (process / "environ").read_bytes())
    return found


@pytest.fixture(scope="session", autouse=True)
def _no_helper_left(tmp_path_factory):
    yield
    eventually(lambda: not _helpers_under(tmp_path_factory.getbasetemp()), seconds=20)


@pytest.fixture
def shop(sqlite_fleet):
    return Shop(sqlite_fleet)
