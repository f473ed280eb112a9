"""``mottrack describe``"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from mottrack.cli.options import plugin_option
from mottrack.errors import InputError, PluginError, suggest

if TYPE_CHECKING:
    from mottrack.plugin.options import Option


@click.command("describe")
@click.argument("name")
@plugin_option
def command(name: str, plugins: tuple[Path, ...]) -> None:
    """Show the options, source and needs of every component called NAME."""
    from mottrack.extras import install_command
    from mottrack.plugin.registry import load_registry

    components, page = load_registry(plugins).components(), click.get_current_context().make_formatter()
    name = name.partition(":")[0]
    found = [component for component in components if component.entry.name.lower() == name.lower()]
    if not found:
        raise InputError(f"No component is named {name!r}. {suggest(name, {c.entry.name for c in components})}")
    for component in found:
        entry = component.entry
        target = entry.target if isinstance(entry.target, str) else getattr(entry.target, "__qualname__", "")
        facts = {
            "summary": entry.summary,
            "source": f"{component.provider}, {target}",
            "reference": entry.reference,
            "needs": ", ".join(entry.needs),
            "install": entry.extra and install_command(entry.extra),
            "trained on": entry.trained_on,
        }
        with page.section(f"{entry.name} ({component.kind})"):
            page.write_dl([(key, value) for key, value in facts.items() if value])
            try:
                options = [_option_row(option) for option in component.all_options.values()]
            except PluginError as error:  # such as a missing extra, which need not hide the other components
                options = [("unknown", str(error))]
            if options:
                with page.section("Options"):
                    page.write_dl(options, col_max=36)
    click.echo(page.getvalue(), nl=False)


def _option_row(option: "Option") -> tuple[str, str]:
    from mottrack.plugin.options import REQUIRED

    default = "..." if option.default is REQUIRED else option.default
    default = f"{default:.4g}" if isinstance(default, float) else default
    notes = ["|".join(map(str, option.choices)) or getattr(option.type, "__name__", str(option.type)).lower()]
    notes += ["required"] if option.default is REQUIRED else []
    notes += [f"tuned from {option.range.low:g} to {option.range.high:g}"] if option.range else []
    return f"{option.name}={default}", f"{option.help} [{'; '.join(notes)}]".strip()
