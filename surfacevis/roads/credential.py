"""database_credential.py, read as data and never executed."""

import ast
import re
from dataclasses import dataclass, field
from pathlib import Path

from surfacevis.errors import UserError, nearest, protect
from surfacevis.files import read_text

CREDENTIAL_FILE = "database_credential.py"
_KEYS = ["database", "user", "host", "port", "password"]
_ALIASES = {"dbname": "database", "db": "database", "username": "user", "hostname": "host", "passwd": "password"}
_FORM = 'Write one setting a line, with plain spaces and its value in straight quotes, such as: user = "me"'


@dataclass(frozen=True)
class Credential:
    database: str
    user: str
    host: str
    port: int = 5432
    password: str | None = field(default=None, repr=False)

    @property
    def identity(self) -> str:
        """Which database this is, without the password."""
        return f"{self.user}@{self.host}:{self.port}/{self.database}"


def read_credential(root: Path) -> Credential | None:
    """None if the workspace has no credential file. No message quotes a value: any might be the password."""
    path = root / CREDENTIAL_FILE
    if not path.exists():
        return None
    values = _assignments(path)
    password = protect(values.get("password", ""))
    for key in ("database", "user", "host"):
        if not values.get(key, "").strip():
            raise UserError(f"{path} does not set '{key}'. {_FORM}. To work without a database, delete the file.")
    port = values.get("port", "").strip() or "5432"
    if not (port.isdecimal() and len(port) < 6 and 0 < int(port) < 65536):
        raise UserError(f"{path}: 'port' should be a number from 1 to 65535, such as 5432.")
    database, user, host = (values[key].strip() for key in ("database", "user", "host"))
    return Credential(database, user, host, int(port), password or None)


def _assignments(path: Path) -> dict[str, str]:
    values: dict[str, str] = {}
    for statement in _parse(path):
        where = f"{path}, line {statement.lineno}"
        match statement:
            case ast.Expr(ast.Constant(str())) | ast.Import() | ast.ImportFrom():
                continue
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                key = _key(name, where)
            case _:
                raise UserError(f"{where} is not a setting. {_FORM}")
        match value:
            case ast.Constant(str() | int() | None as plain) | ast.Tuple([ast.Constant(str() | int() as plain)]):
                text = "" if plain is None else str(plain)  # a tuple is a value with a comma left behind it
            case _:
                raise UserError(f"{where}: '{key}' is not a plain value, and the file is never executed. {_FORM}")
        if "\0" in text:
            raise UserError(f"{where}: '{key}' holds a null character. Double the backslash before the 0.")
        values[key] = text
    return values


def _key(name: str, where: str) -> str:
    key = re.sub("^(db|pg|postgres)_", "", name.lower())
    key = _ALIASES.get(key, "database" if key == "name" else key)
    if key not in _KEYS:
        raise UserError(f"{where} sets something other than {', '.join(_KEYS)}. {nearest(key, _KEYS)}")
    return key


def _parse(path: Path) -> list[ast.stmt]:
    text = "\n".join(line.strip() for line in read_text(path, max_mb=0.1).splitlines())
    try:
        return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UserError(f"{path}, line {getattr(error, 'lineno', None) or 1} cannot be read. {_FORM}") from None
