"""`surfacevis labelstudio`: the round trip to annotators."""

import os

import click

from surfacevis.cli.options import chunk_option, version_option, workspace


@click.group()
def labelstudio() -> None:
    """Start Label Studio, send it batches and fetch answers.

    \b
    Example:
      surfacevis labelstudio push --version city
    """


@labelstudio.command()
@click.option("--port", type=click.IntRange(1, 65535), help="The port on 127.0.0.1. Default: the last one, or 8080.")
def start(port: int | None) -> None:
    """Run an installed Label Studio for this workspace.

    It listens on loopback until it is stopped. It is looked for in SURFACEVIS_LABEL_STUDIO, on the PATH, and in
    ~/.cache/surfacevis/label-studio.

    \b
    Example:
      surfacevis labelstudio start --port 8080
    """
    from surfacevis.annotation.server import prepare

    launch = prepare(workspace(), port)
    click.echo(f"Starting Label Studio at {launch.url}. The first start takes about a minute.")
    click.echo(f"Your email and password are in {launch.login_file}.")
    click.echo("Each other annotator signs up on the login page, since one account has one vote.")
    click.echo(f"For `run` to push and pull by itself, add to surfacevis.yaml: label_studio: {{url: '{launch.url}'}}")
    os.execve(launch.command[0], launch.command, launch.environment)


@labelstudio.command()
@version_option
@chunk_option
def push(version: str, chunk: str | None) -> None:
    """Send open tasks, into a project for each annotator. Nothing is sent twice.

    \b
    Example:
      surfacevis labelstudio push --version V0.5 --chunk c0
    """
    from surfacevis.commands import labelling

    click.echo("\n".join(labelling.push(workspace(), version, chunk)))


@labelstudio.command()
@version_option
@chunk_option
def pull(version: str, chunk: str | None) -> None:
    """Fetch new answers into annotations/, and update the labels.

    \b
    Example:
      surfacevis labelstudio pull --version V0.5
    """
    from surfacevis.commands import labelling

    click.echo("\n".join(labelling.pull(workspace(), version, chunk)))


@labelstudio.command()
@version_option
@chunk_option
@click.option("--give-to", multiple=True, metavar="ANNOTATOR", help="Give unanswered photos to this one. Repeatable.")
def close(version: str, chunk: str | None, give_to: tuple[str, ...]) -> None:
    """Stop waiting for open tasks. The next push takes them out of people's projects.

    \b
    Example:
      surfacevis labelstudio close --version V0.5 --chunk c1 --give-to annotator2
    """
    from surfacevis.commands import labelling

    click.echo("\n".join(labelling.close(workspace(), version, chunk, give_to)))
