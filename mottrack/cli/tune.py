import click

command = click.Command("tune")
