"""What the `dataset-merge` executable calls."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from dataset_merge.doors.command.arguments import parse_arguments
from dataset_merge.process import keep_freed_memory, quick_start, quit_now


def main() -> NoReturn:
    # A scheduler may start the command with standard output or standard error closed.
    sys.stdout, sys.stderr = (stream or Path(os.devnull).open('w') for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    options = parse_arguments()
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C in the imports needs no clean-up and no traceback
    with quick_start():
        from dataset_merge.doors.command.command import run_command  # noqa: PLC0415 - so that --help answers at once
    keep_freed_memory()
    quit_now(run_command(options))
