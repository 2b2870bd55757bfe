"""The `taskctl` command. Every import here is paid for by every call."""

import os
import sys

from taskctl.warm.client import Call


def main() -> None:
    call = Call(sys.argv[1:])
    try:
        if (exit_code := call.through_helper()) is not None:
            os._exit(exit_code)
        from taskctl.warm.cold import run_here

        run_here(call)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
