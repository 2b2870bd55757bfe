"""What runs for each open dashboard: `python -m taskctl.server.dashboard_process AGENT THEME SERVER_PID`."""

import os
import sys
import threading
import time

from taskctl.client.connect import connect
from taskctl.errors import TaskctlError
from taskctl.tui.app import run_tui


def _end_with(server: int) -> None:
    """Textual carries on when its input closes, as it does when the server is killed."""
    while os.getppid() == server:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    agent, theme, server = sys.argv[1:]
    threading.Thread(target=_end_with, args=(int(server),), daemon=True).start()
    try:
        run_tui(connect(agent), light=theme == "light")
    except TaskctlError as error:
        sys.exit(error.message)
