"""What every command shares as a process: logging, exit codes, and stopping at once on a signal."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from surfacevis import progress
from surfacevis.errors import exit_code, explain, redact

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(redact(record.getMessage()), err=True)


_terminal = _Terminal()


def be_quiet() -> None:
    """From here on, print errors only."""
    _terminal.setLevel(logging.ERROR)
    progress.show_bars = False


@contextmanager
def as_command() -> Iterator[None]:
    _terminal.setLevel(logging.INFO)
    progress.show_bars = True
    progress.log.addHandler(_terminal)
    try:
        with _stop_on_signal():
            yield
    except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
        raise
    except Exception as error:
        click.echo(f"Error: {explain(error)}", err=True)
        sys.exit(exit_code(error))
    finally:
        progress.log.removeHandler(_terminal)


@contextmanager
def _stop_on_signal() -> Iterator[None]:
    """Exit from a thread of its own: Python's handlers would wait for a long query or download to return.

    Nothing needs winding down, because every output is written aside and renamed.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)

    def watch() -> None:
        with receiver:
            while number := receiver.recv(1):
                if number[0] in _STOP_SIGNALS:
                    show_cursor = b"\x1b[?25h\n" if os.isatty(2) else b""
                    os.write(2, show_cursor + b"Stopped. Run the same command again to go on.\n")
                    os._exit(128 + number[0])

    handlers = {number: signal.signal(number, lambda *_: None) for number in _STOP_SIGNALS}
    previous = signal.set_wakeup_fd(sender.fileno())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        sender.close()
        for number, handler in handlers.items():
            signal.signal(number, handler)
