"""A provider that cannot be reached at all."""

import socket


def test_a_network_that_is_down(night):
    """Codex would wait for it for ever."""
    night.fleet.task()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        night.point_at(f"http://127.0.0.1:{deaf.getsockname()[1]}")
        night.drain("--backoff", "0.001s", exit_code=75)
    assert night.agent()["trouble"] == "outage" and len(night.messages()) == 1
