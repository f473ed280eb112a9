import click


@click.group("cache", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Show the size of the cache, or prune it.

    It lives in the user's cache folder, or in MOTTRACK_CACHE.
    """
    if context.invoked_subcommand:
        return
    from rich import box
    from rich.console import Console
    from rich.filesize import decimal
    from rich.table import Column, Table

    from mottrack.data.files import cache_folder
    from mottrack.pipeline.cache import list_items

    items = list_items()
    numbers = (Column(title, justify="right") for title in ("Entries", "Size"))
    table = Table("Kind", *numbers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for kind in (*sorted({item.kind for item in items}), "total"):
        sizes = [item.size for item in items if kind in (item.kind, "total")]
        table.add_row(kind, f"{len(sizes):,}", decimal(sum(sizes)))
    click.echo(click.format_filename(cache_folder()))
    Console().print(table)


@command.command("prune")
@click.argument("kinds", nargs=-1, metavar="[KIND]...")
@click.option("--older-than", type=click.FloatRange(min=0), metavar="DAYS", help="Only what was not used for so long.")
@click.option("--keep", type=click.FloatRange(min=0), metavar="GB", help="Only the oldest, until this much is left.")
def prune(kinds: tuple[str, ...], older_than: float | None, keep: float | None) -> None:
    """Delete cached results: all, or those of some kinds. Other files in the folder are left alone."""
    from rich.filesize import decimal

    from mottrack.pipeline import cache

    removed = cache.prune(kinds, older_than, None if keep is None else keep * 1e9)
    click.echo(f"Deleted {len(removed):,} entries, {decimal(sum(item.size for item in removed))}.")
