"""The errors that end a command with one message and an exit code, and the masking of secrets in them."""

import difflib
import errno
import re
import traceback
from collections.abc import Iterable
from urllib.parse import quote, quote_plus


class SurfacevisError(Exception):
    """The work failed. The message says what, where and how to mend it."""

    exit_code = 1


class UserError(SurfacevisError):
    """Only the user can mend it: usage, settings, an input file, a refused token."""

    exit_code = 2


class TryLaterError(SurfacevisError):
    """The same command will work later: a spent budget, a block, an outage, a held lock."""

    exit_code = 75


def exit_code(error: Exception) -> int:
    return error.exit_code if isinstance(error, SurfacevisError) else 1


def explain(error: Exception) -> str:
    """The one message for an error, free of secrets."""
    if isinstance(error, SurfacevisError):
        message = str(error)
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        message = "The disk is full. Free some space and run the command again; finished work is kept."
    elif isinstance(error, OSError) and error.strerror:
        message = f"{error.filename or 'A file operation failed'}: {error.strerror}."
    else:
        message = f"A fault in surfacevis. Please report it with this:\n{''.join(traceback.format_exception(error))}"
    return redact(message)


def nearest(word: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid word nearest to a wrong one."""
    options = {option.lower(): option for option in valid}
    closest = difflib.get_close_matches(word.lower(), options, n=1, cutoff=0)
    return f"Did you mean '{options[closest[0]]}'?" if closest else ""


_secret_forms: set[str] = set()


def protect(secret: str) -> str:
    """Remember a token or password, so that `redact` masks it, URL-encoded or not. Returns it."""
    if secret:
        _secret_forms.update({secret, quote(secret, safe=""), quote_plus(secret), quote(quote(secret, safe=""))})
    return secret


def redact(text: str) -> str:
    """Mask every protected secret. Use it on any text that comes from a server or a library."""
    for form in sorted(_secret_forms, key=len, reverse=True):
        # A short password such as "osm" is masked only as a whole word, or no message would stay readable.
        pattern = re.escape(form) if len(form) >= 8 else rf"(?<![\w.]){re.escape(form)}(?!\w)"
        text = re.sub(pattern, "***", text)
    return text
