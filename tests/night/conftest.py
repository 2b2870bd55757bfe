"""`make night` runs each scene with each kind of board. The ordinary suite runs each with one."""

import os
import zlib
from contextlib import ExitStack

import pytest

from tests.conftest import require
from tests.night.model import Model
from tests.night.programs import INSTALLED
from tests.night.stage import Night
from tests.serving import serving, token_for

_BOARDS = ("sqlite", "postgresql", "server")
# One starts the real programs seven times, and the other waits for Codex's own retries.
collect_ignore = [] if os.environ.get("WHOLE_NIGHT") else ["test_project.py", "test_network.py"]


def pytest_generate_tests(metafunc):
    cases = [(program, board) for program in ("claude", "codex") for board in _BOARDS]
    if not os.environ.get("WHOLE_NIGHT"):
        # A server costs the most to start, so only one scene has it.
        scene = metafunc.function.__name__
        cases = cases[2 if scene == "test_finishing_a_task" else zlib.crc32(scene.encode()) % 2 :: 3]
    metafunc.parametrize("night", cases, indirect=True, ids="-".join)


@pytest.fixture
def night(request, make_fleet, tmp_path):
    """Every scene must end with no task blocked, and with the tokens on record that the model served."""
    program, board = request.param
    require((INSTALLED / program).exists(), f"{program} (make night)")
    with ExitStack() as stack:
        fleet = stack.enter_context(make_fleet("postgresql" if board == "postgresql" else "sqlite"))
        fleet.now = None
        fleet.configure(f'[transports.human]\ncommand = ["{fleet.script("tell.sh", _TELL)}"]\n')
        variables = fleet.variables()
        if board == "server":
            variables = stack.enter_context(serving(fleet)).variables(token_for(fleet, "coder"))
        night = Night(fleet, program, stack.enter_context(Model(None)), tmp_path, variables)
        yield night
        assert "blocked" not in night.statuses()
        assert night.recorded_tokens() == night.model.served


_TELL = r"""{ cat; printf '\0'; } >> "${0%/*}/told" """
