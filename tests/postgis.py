"""A throwaway PostGIS server: a container where a Docker engine runs, otherwise a cluster from local binaries.

SURFACEVIS_TEST_POSTGIS=local or =docker chooses one. Scripts use `with running_server() as server`.
"""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg2
import pytest

IMAGE, PLATFORM = "postgis/postgis:15-3.5", "linux/amd64"
HOST = "127.0.0.1"
ADMIN, ADMIN_PASSWORD = "postgres", "throwaway-admin"
USER, PASSWORD = "surveyor", "p@ss w/ord%:'7"  # needs escaping in a URL, in SQL and in a connection string
OSMOSIS_SCRIPTS = Path("/usr/share/doc/osmosis/examples")


class UnavailableError(Exception):
    pass


def _run(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stdout}{done.stderr}")


class Server:
    def __init__(self):
        with socket.socket() as probe:
            probe.bind((HOST, 0))
            self.port = probe.getsockname()[1]

    def sql(self, statement, *values, database="postgres", user=ADMIN, password=ADMIN_PASSWORD):
        """Run a statement, by default as the superuser, and return its rows."""
        connection = psycopg2.connect(host=HOST, port=self.port, dbname=database, user=user, password=password)
        connection.autocommit = True
        with closing(connection), connection.cursor() as cursor:
            cursor.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def wait(self):
        deadline = time.monotonic() + 120
        while True:
            try:
                return self.sql("SELECT 1")
            except psycopg2.OperationalError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def restart(self):
        """Crash the server, and start it again."""
        self.stop()
        self.start()

    def prepare(self):
        self.sql(f"CREATE ROLE {USER} LOGIN PASSWORD %s", PASSWORD)
        self.sql("CREATE DATABASE spatial")
        self.sql("CREATE EXTENSION postgis; CREATE EXTENSION hstore", database="spatial")

    def new_database(self):
        """An empty database with PostGIS, in which an ordinary user may make schemas."""
        name = f"osm_{uuid.uuid4().hex[:8]}"
        self.sql(f"CREATE DATABASE {name} TEMPLATE spatial")
        self.sql(f"GRANT CREATE ON DATABASE {name} TO {USER}")
        return Database(self, name)


class Container(Server):
    def create(self):
        self.name = f"surfacevis-test-{self.port}"
        options = ["--name", self.name, "-p", f"{HOST}:{self.port}:5432", "-e", f"POSTGRES_PASSWORD={ADMIN_PASSWORD}"]
        _run("docker", "create", "--platform", PLATFORM, *options, IMAGE)

    def start(self):
        _run("docker", "start", self.name)
        self.wait()

    def stop(self):
        _run("docker", "kill", self.name)

    def destroy(self):
        subprocess.run(["docker", "rm", "--force", "--volumes", self.name], capture_output=True)


class Cluster(Server):
    def __init__(self):
        super().__init__()
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
        initdb = installed[-1] if installed else shutil.which("initdb")
        if not initdb:
            raise UnavailableError("needs a Docker engine, or PostgreSQL with PostGIS (postgresql-15-postgis-3)")
        self.programs = Path(initdb).parent
        self.folder = Path(tempfile.mkdtemp(prefix="surfacevis-postgis-"))
        self.owner = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root

    def _program(self, name, *arguments):
        _run(self.programs / name, "-D", self.folder / "data", *arguments, user=self.owner, cwd=self.folder)

    def create(self):
        if self.owner:
            shutil.chown(self.folder, self.owner)
        (self.folder / "password").write_text(ADMIN_PASSWORD)
        access = ["-U", ADMIN, "--pwfile=password", "--auth=scram-sha-256"]
        self._program("initdb", *access, "--no-sync", "--encoding=UTF8", "--locale=C")

    def start(self):
        options = f"-p {self.port} -c listen_addresses={HOST} -c unix_socket_directories='' -c fsync=off"
        self._program("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self):
        self._program("pg_ctl", "stop", "--wait", "--mode=immediate")

    def destroy(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)


@dataclass
class Database:
    server: Server
    name: str

    def sql(self, statement, *values):
        """As the ordinary user."""
        return self.server.sql(statement, *values, database=self.name, user=USER, password=PASSWORD)

    def admin(self, statement, *values):
        return self.server.sql(statement, *values, database=self.name)

    def write_credential(self, root, **changes):
        """Make the workspace at `root` use this database."""
        values = {"database": self.name, "user": USER, "host": HOST, "port": self.server.port, "password": PASSWORD}
        root.mkdir(parents=True, exist_ok=True)
        lines = [f"{key} = {value!r}\n" for key, value in (values | changes).items()]
        (root / "database_credential.py").write_text("".join(lines))

    def load_with_osmosis(self, extract, *, linestring=False):
        """Fill a pgsnapshot schema with the real osmosis. The ordinary user may only read it."""
        for option in ["", "_linestring"] if linestring else [""]:
            self.admin((OSMOSIS_SCRIPTS / f"pgsnapshot_schema_0.6{option}.sql").read_text())
        read = "--read-pbf" if extract.suffix == ".pbf" else "--read-xml"
        login = [f"host={HOST}:{self.server.port}", f"database={self.name}", f"user={ADMIN}"]
        _run("osmosis", "-q", read, f"file={extract}", "--write-pgsql", *login, f"password={ADMIN_PASSWORD}")
        self.admin(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {USER}")


def _engine_runs():
    return shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextmanager
def running_server():
    kind = os.environ.get("SURFACEVIS_TEST_POSTGIS") or ("docker" if _engine_runs() else "local")
    server = {"docker": Container, "local": Cluster}[kind]()
    try:
        server.create()
        server.start()
        server.prepare()
        yield server
    finally:
        server.destroy()


def _missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def postgis():
    """The server. In CI its tests never skip."""
    try:
        with running_server() as server:
            yield server
    except UnavailableError as error:
        _missing(str(error))


@pytest.fixture
def database(postgis):
    """A new database."""
    made = postgis.new_database()
    yield made
    postgis.sql(f"DROP DATABASE {made.name} WITH (FORCE)")


@pytest.fixture(scope="session")
def osmosis():
    """For tests that call `load_with_osmosis`."""
    if not (shutil.which("osmosis") and OSMOSIS_SCRIPTS.is_dir()):
        _missing("needs Debian's osmosis, with its examples under /usr/share/doc")
