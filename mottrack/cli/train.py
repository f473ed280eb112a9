"""``mottrack train NAME``: each trainer plugin is a subcommand, and its options are the flags."""

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mottrack.cli.options import SingleFlags, device_option, plugin_option

if TYPE_CHECKING:
    from mottrack.plugin.options import Option
    from mottrack.plugin.registry import Registry


class Trainers(SingleFlags):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [component.entry.name for component in _registry(ctx).components("trainer")]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # From the entries alone: a trainer whose libraries are missing must not hide the others.
        with formatter.section("Trainers"):
            formatter.write_dl([(c.entry.name, c.entry.summary) for c in _registry(ctx).components("trainer")])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        registry = _registry(ctx)
        component = registry.find("trainer", cmd_name)

        def run(device: str = "auto", **given: Any) -> None:
            choice = component.choose({name: value for name, value in given.items() if value is not None})
            if (result := choice.create(device=device, registry=registry)) is not None:
                click.echo(result)

        flags = [_flag(option) for name, option in component.options.items() if name != "registry"]
        trainer = click.Command(cmd_name, callback=run, params=flags, help=inspect.getdoc(component.factory))
        return device_option(trainer) if "device" in component.signature.parameters else trainer


def _registry(ctx: click.Context) -> "Registry":
    from mottrack.plugin.registry import load_registry

    return load_registry(ctx.params.get("plugins") or ())


def _flag(option: "Option") -> click.Parameter:
    """Values stay text here, so that a flag and a SPEC are checked by the same code."""
    required = option.default is inspect.Parameter.empty
    if option.name == "data":
        return click.Argument(["data"], required=required)
    name = option.name.replace("_", "-")
    shown = "" if required or option.default is None else f"  [default: {option.default}]"
    if option.type is bool:
        return click.Option([f"--{name}/--no-{name}"], default=None, help=option.help + shown)
    metavar = "|".join(map(str, option.choices)) or {int: "N", float: "X", Path: "PATH"}.get(option.type, "TEXT")
    return click.Option([f"--{name}"], required=required, metavar=metavar, help=option.help + shown)


@click.group("train", cls=Trainers, subcommand_metavar="NAME [DATA] [ITS OPTIONS]")
@plugin_option
def command(plugins: tuple[Path, ...]) -> None:
    """Train an embedder or a tracker.

    `mottrack train NAME --help` shows the options of one trainer.
    """
