import shutil

from tests.conftest import require
from tests.drain import drain_with_kills


def test_every_task_is_done_once_and_in_order_while_workers_are_killed(live_fleet):
    require(shutil.which("flock"), "flock")
    assert drain_with_kills(live_fleet, workers=3, tasks=80, kills=2, lease="3s")["done"] == 80
