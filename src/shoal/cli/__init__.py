"""The command line: parse, call, print. Heavy imports wait until a command needs them."""

import sys
from time import monotonic

STARTED = monotonic()  # a budget counts from here


def main() -> None:
    from shoal.cli.commands import app
    from shoal.errors import ShoalError
    from shoal.progress import printable

    try:
        app(prog_name="shoal")
    except (ShoalError, OSError) as error:
        sys.exit(f"Error: {printable(str(error))}")
