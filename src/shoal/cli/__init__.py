"""The command line: parse, call, print. Heavy imports wait until a command needs them."""

import gc
import io
import os
import sys

from shoal import clock  # noqa: F401  (it starts the budget)


def main() -> None:
    # Idle threads sleep after a moment. If they spin, each wait costs a time slice once other programs need the cores.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    from shoal.cli.commands import app
    from shoal.errors import ShoalError
    from shoal.progress import printable
    from shoal.signals import stopping_like_ctrl_c

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the console lacks must not end a run
    try:
        with stopping_like_ctrl_c():
            app(prog_name="shoal")
    except ShoalError as error:
        sys.exit(printable(f"Error: {error}"))
    except OSError as error:
        sys.exit(printable(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}"))
    finally:
        if "triton" not in sys.modules:  # which timm loads, and which would report its frozen objects as leaks
            gc.freeze()  # or Python goes through all of torch's objects at exit, for a third of a second
