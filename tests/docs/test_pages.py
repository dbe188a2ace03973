"""The docs and the help agree with the product."""

import re
import shlex
from pathlib import Path

import click
import pytest
from click.shell_completion import ShellComplete

import surfacevis
from scripts import settings_reference
from surfacevis.cli import main
from tests.docs.reader import CHECKOUT, PAGES, commands


def all_commands(command=main, path=("surfacevis",)):
    yield " ".join(path), command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from all_commands(command.get_command(context, name), (*path, name))


@pytest.fixture
def parse(monkeypatch):
    """Refuses what the command line would refuse before it starts work, except that files need not exist."""
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: value)
    Path("surfacevis.yaml").write_text("version: city")  # so that a command may leave out --version

    def parse(line):
        words, command, context = shlex.split(line, comments=True)[1:], main, None
        while isinstance(command, click.Group):
            context = click.Context(command, parent=context)
            words = click.Command.parse_args(command, context, words)
            _, command, words = command.resolve_command(context, words)
        command.make_context("surfacevis", words, parent=context)

    return parse


def test_every_command_has_an_example_that_it_accepts(parse):
    for name, command in all_commands():
        examples = re.findall(r"^\s*(surfacevis .*)", command.help.partition("Example")[2], re.MULTILINE)
        assert any(example.startswith(name) for example in examples), name
        assert not re.search(r"\w\.\.\.$", command.get_help(click.Context(command)).partition("Commands:")[2], re.M)
        for example in examples:
            parse(example)
    with pytest.raises(click.UsageError):
        parse("surfacevis run --version city --untill 3")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_and_links_hold(page, parse):
    for line in commands(page):
        if line.startswith("surfacevis "):
            parse(line)
    text = page.read_text("utf-8")
    for script in re.findall(r"(?<![\w/])scripts[/.][\w/]+(?:\.\w+)?", text):
        assert (CHECKOUT / script).exists() or list(CHECKOUT.glob(script.replace(".", "/") + "*")), script
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if page.relative_to(CHECKOUT).as_posix() not in readme] == []


def test_the_settings_reference_is_up_to_date():
    assert settings_reference.PAGE.read_text("utf-8") == settings_reference.page()


def test_the_python_page_names_every_public_name():
    text = (CHECKOUT / "docs" / "python.md").read_text("utf-8")
    assert [name for name in surfacevis.__all__ if not (getattr(surfacevis, name) and f"`{name}" in text)] == []


def test_the_shell_completes_commands_and_versions(tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs" / "cobbles.yaml").touch()

    def offered(words, typed):
        return [item.value for item in ShellComplete(main, {}, "surfacevis", "").get_completions(words, typed)]

    assert offered([], "ru") == ["run", "run-step"]
    assert offered(["-C", str(tmp_path), "run", "--version"], "c") == ["city", "cobbles"]
