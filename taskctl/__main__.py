"""The `taskctl` command."""

import sys


def main() -> None:
    from taskctl.cli.app import run

    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
