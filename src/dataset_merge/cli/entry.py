"""What the `dataset-merge` executable calls."""

from typing import NoReturn

from dataset_merge.cli.arguments import parse_arguments
from dataset_merge.process import quick_start, quit_now


def main() -> NoReturn:
    options = parse_arguments()
    with quick_start():
        from dataset_merge.cli.command import run_command  # noqa: PLC0415 - so that --help answers at once
    quit_now(run_command(options))
