"""`surfacevis labelstudio`: sending tasks to Label Studio, and fetching the answers."""

import os

import click

from surfacevis.cli.options import chunk_option, version_option, workspace


@click.group()
def labelstudio() -> None:
    """Start Label Studio, send it tasks and fetch the answers.

    \b
    Example:
      surfacevis labelstudio push --version city
    """


@labelstudio.command()
@click.option("--port", type=click.IntRange(1, 65535), help="The port on 127.0.0.1. Default: the last one, or 8080.")
def start(port: int | None) -> None:
    """Start Label Studio for this workspace.

    Only this computer can connect to it. Stop it with Ctrl+C. Label Studio must be installed in
    ~/.cache/surfacevis/label-studio, on the PATH, or where SURFACEVIS_LABEL_STUDIO points.

    \b
    Example:
      surfacevis labelstudio start --port 8080
    """
    from surfacevis.annotation.server import prepare

    launch = prepare(workspace(), port)
    click.echo(f"Starting Label Studio at {launch.url}. The first start takes about a minute.")
    click.echo(f"Your email and password are in {launch.login_file}.")
    click.echo("Every other annotator must sign up on the login page, because each account has only one vote.")
    click.echo(f"To push and pull with every `run`, add to surfacevis.yaml: label_studio: {{url: '{launch.url}'}}")
    os.execve(launch.command[0], launch.command, launch.environment)


@labelstudio.command()
@version_option
@chunk_option
def push(version: str, chunk: str | None) -> None:
    """Send the open tasks to Label Studio.

    Each annotator gets their own project. No task is sent twice.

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
@click.option(
    "--give-to", multiple=True, metavar="ANNOTATOR", help="Give the open tasks to this annotator. Can be repeated."
)
def close(version: str, chunk: str | None, give_to: tuple[str, ...]) -> None:
    """Close the open tasks, or give them to other people.

    The next push removes the closed tasks from Label Studio.

    \b
    Example:
      surfacevis labelstudio close --version V0.5 --chunk c1 --give-to annotator2
    """
    from surfacevis.commands import labelling

    click.echo("\n".join(labelling.close(workspace(), version, chunk, give_to)))
