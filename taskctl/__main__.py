"""The `taskctl` command. Every import here is paid for by every call."""

import posix
import sys

from taskctl.warm.client import Call, finish_starting


def main() -> None:
    call = Call(sys.argv[1:])
    try:
        if (exit_code := call.through_helper()) is not None:
            posix._exit(exit_code)
        finish_starting()
        from taskctl.warm.cold import run_here

        run_here(call)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
