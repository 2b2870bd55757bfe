"""Draws board.svg from a throwaway board: `make snapshots`."""

import tempfile
from pathlib import Path

from tests.harness import Fleet
from tests.tui import scene
from tests.tui.driver import Driver

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fleet = Fleet(Path(folder), None)
        scene.fill(fleet)
        session = fleet.session()
        with Driver(session, (132, 24)) as ui:
            ui.press("2 l l l").see("Approve").rest()
            with ui.app._context():
                picture = ui.app.export_screenshot(title="taskctl tui", simplify=True)
        session.board.stop.set()
    Path(__file__).with_suffix(".svg").write_text(picture)
