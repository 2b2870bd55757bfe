"""The end of what a command printed into a file."""

import os
from typing import IO

OUTPUT_TAIL_BYTES = 4000


def tail_of(output: IO[bytes]) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - OUTPUT_TAIL_BYTES))
    return output.read(OUTPUT_TAIL_BYTES).decode(errors="replace").replace("\x00", "\ufffd").strip()
