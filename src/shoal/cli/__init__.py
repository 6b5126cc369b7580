"""The command line: parse, call, print. Heavy imports wait until a command needs them."""

import gc
import io
import sys
from time import monotonic

STARTED = monotonic()  # a budget counts from here


def main() -> None:
    from shoal.cli.commands import app
    from shoal.errors import ShoalError
    from shoal.progress import printable

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the console lacks must not end a run
    try:
        app(prog_name="shoal")
    except ShoalError as error:
        sys.exit(printable(f"Error: {error}"))
    except OSError as error:
        sys.exit(printable(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}"))
    finally:
        gc.freeze()  # or Python goes through all of torch's objects at exit, for a third of a second
