"""Reading the text, YAML and JSON that users name on the command line."""

import sys
from pathlib import Path
from typing import Any

from taskctl.errors import Invalid, NotFound
from taskctl.formats import limits
from taskctl.programs.own_process import require_own_process

STDIN = "-"


def read_text(path: str) -> str:
    """A UTF-8 file, or stdin for `-`."""
    name = "stdin" if path == STDIN else path
    try:
        if path == STDIN:
            data = sys.stdin.buffer.read(limits.DOCUMENT_BYTES + 1)
        else:
            require_own_process()
            with Path(path).expanduser().open("rb") as file:
                data = file.read(limits.DOCUMENT_BYTES + 1)
        if len(data) > limits.DOCUMENT_BYTES:
            raise Invalid(f"{name} is larger than the limit of 32 MiB")
        return data.decode("utf-8-sig")
    except FileNotFoundError:
        raise NotFound(f"There is no file {name}") from None
    except OSError as error:
        raise Invalid(f"Cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise Invalid(f"{name} is not UTF-8 text (at byte {error.start})", "Save it as UTF-8.") from None


def read_document(path: str) -> Any:
    """YAML or JSON."""
    from taskctl.formats.yaml_text import parse_yaml

    return parse_yaml(read_text(path), "stdin" if path == STDIN else path)
