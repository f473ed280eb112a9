"""``mottrack list``"""

from pathlib import Path

import click

from mottrack.cli.options import plugin_option

KINDS = ("tracker", "embedder", "detector", "cost", "filter", "post", "dataset", "trainer")


@click.command("list")
@click.argument("kind", required=False, type=click.Choice([*KINDS, *(f"{kind}s" for kind in KINDS)]), metavar="[KIND]")
@plugin_option
def command(kind: str | None, plugins: tuple[Path, ...]) -> None:
    """List the installed trackers, embedders and other components."""
    from mottrack.plugin.registry import load_registry

    registry, page = load_registry(plugins), click.get_current_context().make_formatter()
    for shown in [kind.removesuffix("s")] if kind else KINDS:
        components = registry.components(shown)
        names = [component.entry.name for component in components]
        rows = []
        for component in components:
            entry = component.entry
            needs = [*entry.needs, *([f"the {entry.extra} extra"] if entry.extra else [])]
            notes = [f"needs {', '.join(needs)}"] if needs else []
            notes += [f"from {component.provider}", *(["NAME CLASH"] if names.count(entry.name) > 1 else [])]
            rows.append((entry.name, f"{entry.summary} [{'; '.join(notes)}]"))
        if rows:
            with page.section(f"{shown.capitalize()}s"):
                page.write_dl(rows)
    click.echo(f"{page.getvalue()}\nFor a component's options: mottrack describe NAME")
