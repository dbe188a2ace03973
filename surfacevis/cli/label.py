"""`surfacevis label`."""

import click

from surfacevis.cli.options import version_option, workspace


@click.command()
@version_option
@click.option("--as", "name", metavar="NAME", help="Who is labelling. Needed if there are several annotators.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Default: 8765, or any free port.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def label(version: str, name: str | None, port: int | None, no_browser: bool) -> None:
    """Label photos in your browser.

    Only this computer can open the page. Stop it with Ctrl+C. Answers are safe as soon as the page shows them as saved.

    \b
    Example:
      surfacevis label --version city
    """
    import webbrowser

    from surfacevis.commands import label as library

    page = library.label(workspace(), version, name=name, port=port)
    click.echo(f"The labelling page is at {page.url}\nStop it with Ctrl+C.")
    if not no_browser:
        webbrowser.open(page.url)
    page.wait()
