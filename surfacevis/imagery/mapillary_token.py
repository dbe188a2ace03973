"""The Mapillary token, from the environment or from a file that may contain other text around it."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from surfacevis.errors import UserError, protect
from surfacevis.files import read_text

VARIABLE = "MAPILLARY_TOKEN"
FILE = "mapillary_token.txt"
PLACEHOLDER = "MLY|1234567890|your_secret"
DASHBOARD = "https://www.mapillary.com/dashboard/developers"
HOW_TO_GET_ONE = f"Register an application with the READ scope at {DASHBOARD}, and copy its client token (MLY|...|...)."


def read_token(root: Path) -> tuple[str, str]:
    """The token and where it came from. From here on it is masked in all output."""
    if os.environ.get(VARIABLE, "").strip():
        text, origin = os.environ[VARIABLE], VARIABLE
    elif (root / FILE).exists():
        text, origin = read_text(root / FILE, max_mb=0.1), str(root / FILE)
    else:
        misnamed = [path.name for path in root.iterdir() if re.fullmatch(r"(?i)mapillary.token(\.txt)*", path.name)]
        remedy = f"Rename {misnamed[0]} to {FILE}." if misnamed else f"Save one as {root / FILE}, or set {VARIABLE}."
        raise UserError(f"There is no Mapillary token. {remedy} {HOW_TO_GET_ONE}")
    lines = [line.strip(" \t\ufeff\u200b\xa0\x1a") for line in unquote(text).splitlines()]
    text = "\n".join(line for line in lines if line and not line.startswith("#") and line != PLACEHOLDER)
    # Quotes, `NAME=` or `OAuth` may surround it. A proxy's token has another form, so it must be the only text.
    tokens = re.findall(r"MLY\|[\w-]+\|[\w-]+", text, re.ASCII) or re.findall(r"\A['\"]?([!#-&(-~]+)['\"]?\Z", text)
    if not tokens:
        raise UserError(f"{origin} {'holds no token' if text else 'is empty'}. {HOW_TO_GET_ONE}")
    for token in tokens:
        protect(token)
        protect(token.rpartition("|")[2])
    if len(set(tokens)) > 1:
        raise UserError(f"{origin} holds {len(set(tokens))} tokens. Keep one, or put # before the others.")
    if re.search(r"\|[0-9a-f]{1,31}\n[0-9a-f]+$", text):
        raise UserError(f"The token in {origin} is broken over two lines. Join them.")
    return tokens[0], origin
