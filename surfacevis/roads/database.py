"""Connecting to PostGIS, and saying what its errors mean for the user."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import psycopg2
import sqlalchemy as sa
from psycopg2 import errorcodes

from surfacevis.errors import SurfacevisError, TryLaterError, UserError, redact
from surfacevis.roads.credential import CREDENTIAL_FILE, Credential

# Keepalives end the wait for a server that vanished without closing the connection.
_OPTIONS = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "application_name": "surfacevis"}
# A refused login carries no error code, only the server's words, in the server's language.
_REFUSED_LOGIN = re.compile(
    r"password|passwor[td]|authenti|pg_hba|does not exist|existiert nicht|n'existe pas|permission denied|"
    r"not permitted to log in|keine berechtigung",
    re.IGNORECASE,
)
_TEMPORARY_ERRORS = ("08", "40", "53", "55P03", "57")  # connection, deadlock, resources, locks, shutdown


@contextmanager
def connect(credential: Credential) -> Iterator[sa.Connection]:
    """One transaction, committed if the block succeeds. Database errors become ours, without the password."""
    try:
        with _engine(credential).begin() as connection:
            yield connection
    except (sa.exc.DBAPIError, psycopg2.Error) as error:
        raise _explain(getattr(error, "orig", error), credential) from None


@lru_cache(maxsize=1)
def _engine(credential: Credential) -> sa.Engine:
    login = {"dbname": credential.database, "user": credential.user, "host": credential.host, "port": credential.port}
    return sa.create_engine(
        "postgresql+psycopg2://",
        creator=lambda: psycopg2.connect(**login, password=credential.password, client_encoding="utf8", **_OPTIONS),
        pool_size=0,  # as many as there are workers
        pool_pre_ping=True,
        use_native_hstore=False,
    )


def _explain(error: BaseException, credential: Credential) -> SurfacevisError:
    code = getattr(error, "pgcode", None) or ""
    message = redact(str(error).strip().partition("\n")[0].rpartition("FATAL:")[2].removeprefix("ERROR:").strip())
    database = f"The database {credential.identity}"
    if code == errorcodes.INSUFFICIENT_PRIVILEGE:
        return UserError(
            f"{database} denies a permission ({message}). Ask its owner for: GRANT CREATE ON DATABASE "
            f"{credential.database} TO {credential.user}, and for SELECT on the osmosis tables if you use them."
        )
    if code == errorcodes.READ_ONLY_SQL_TRANSACTION:
        return UserError(f"{database} is read-only, and matching needs a schema of its own. Use a writable database.")
    if not code and _REFUSED_LOGIN.search(message):
        return UserError(f"{database} refuses the login ({message}). Correct {CREDENTIAL_FILE}.")
    if code.startswith(_TEMPORARY_ERRORS) or (
        not code and isinstance(error, psycopg2.OperationalError | psycopg2.InterfaceError)
    ):
        return TryLaterError(
            f"{database} is not available ({message}). Finished work is kept: run again when it is back, "
            f"or correct {CREDENTIAL_FILE}."
        )
    if code in (errorcodes.UNDEFINED_TABLE, errorcodes.INVALID_SCHEMA_NAME):
        return TryLaterError(f"{database} lost a table during the run ({message}). Run again to recreate it.")
    return SurfacevisError(f"{database} reported an error: {message}")


def require_postgis(connection: sa.Connection, credential: Credential) -> str:
    """PostGIS's version."""
    if not connection.scalar(sa.text("SELECT to_regprocedure('postgis_lib_version()') IS NOT NULL")):
        raise UserError(
            f"The database {credential.identity} has no PostGIS on its search path. "
            "Ask its owner to run: CREATE EXTENSION postgis"
        )
    return str(connection.scalar(sa.select(sa.func.postgis_lib_version())))


def check(credential: Credential) -> str:
    """A line for `doctor`. Raises if step 3 could not use the database."""
    with connect(credential) as connection:
        version = require_postgis(connection, credential)
        with connection.begin_nested() as trial:
            connection.execute(sa.text("CREATE SCHEMA surfacevis_trial; CREATE TEMPORARY TABLE trial ()"))
            trial.rollback()
        holds_roads = connection.scalar(sa.text("SELECT to_regclass('way_nodes') IS NOT NULL"))
    return f"{credential.identity}, PostGIS {version}" + (", with osmosis tables" if holds_roads else "")
