"""The ``mottrack`` command. Each subcommand is the `command` of the module named after it."""

import logging
import os
import sys
from importlib import import_module
from typing import Any

import click

from mottrack.cli.options import SingleFlags
from mottrack.errors import MottrackError

COMMANDS = (
    "compare", "score", "track", "tune", "report", "inspect", "train", "detect", "check", "export", "list", "describe",
    "cache",
)  # fmt: skip


class Commands(SingleFlags):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"mottrack.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone
        except (MottrackError, OSError) as error:
            if os.environ.get("MOTTRACK_DEBUG"):
                raise
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="mottrack")
def main() -> None:
    """Compare trackers and appearance embedders under identical detections.

    Start with: mottrack compare demo
    """
    for logger in map(logging.getLogger, ("mottrack", "mottrack_plugins")):
        logger.handlers = [_Stderr()]
        logger.setLevel(logging.INFO)


class _Stderr(logging.Handler):
    """Looks up stderr for each message, since a progress bar redirects it while it is drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)
