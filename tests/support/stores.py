"""PostgreSQL, Redis and Consul servers of the tests' own, on loopback, and a relay that can fail.

`new_url` gives an empty store of any kind. `contents` reads one back with the driver alone.
"""

import atexit
import itertools
import json
import os
import select
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import threading
import time
from base64 import b64decode
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx2

from tests.support import programs

# Those that keep conversations too.
KINDS = ["sqlite", "postgresql", "redis"]
PASSWORD = "pa55/w@rd#of:the?store"
# For tests that are not about the time limit, which a busy machine must not reach.
PATIENT = "?timeout=120"
MASTER_TOKEN = "5f0c9b1e-7a42-4d6b-93e8-c1d27f60ab54"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class _Server:
    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="paladin-store-")), free_port()
        self.numbers, self.process = itertools.count(1), None
        atexit.register(self.close)

    def launch(self, command, **account):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, **account
            )
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(self.unready):
                return self.ping()
            time.sleep(0.05)
        raise RuntimeError((self.folder / "log").read_text())

    def stop(self):
        if self.process:
            self.process.send_signal(signal.SIGINT)
            self.process.wait(120)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(_Server):
    def __init__(self):
        import psycopg

        # Debian keeps these off PATH.
        found = shutil.which("initdb") or max(
            Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
        )
        self._initdb = Path(found or programs.missing("PostgreSQL is not installed")).resolve()
        super().__init__()
        self.unready = psycopg.OperationalError
        (self.folder / "password").write_text(PASSWORD)
        self._account = {}
        if os.name == "posix" and os.geteuid() == 0:
            self._account = {"user": "nobody"}
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "nobody")
        options = "-D data -U tester --pwfile=password -A password -E UTF8 --no-locale --no-sync"
        command = [self._initdb, *options.split()]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self._account)
        self.start()

    def start(self):
        settings = ["--fsync=off", "--unix_socket_directories=", "--max_connections=400"]
        place = f"-D data -h 127.0.0.1 -p {self.port}".split()
        self.launch([self._initdb.with_name("postgres"), *place, *settings], **self._account)

    def ping(self):
        run_sql(self.url("postgres"), "SELECT 1")

    def url(self, database):
        return f"postgresql://tester:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{database}"

    def new_url(self):
        name = f"store{next(self.numbers)}"
        run_sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)


class Redis(_Server):
    def __init__(self):
        import redis

        self._program = programs.require("redis-server")
        super().__init__()
        self.unready = redis.ConnectionError
        self.start()

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} --databases 1000 --save 3600 1".split()
        self.launch([self._program, *options, "--requirepass", PASSWORD])

    def ping(self):
        run_redis(self.url(0), "PING")

    def url(self, number):
        return f"redis://:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{number}"

    def new_url(self):
        return self.url(next(self.numbers))


class Consul(_Server):
    """An agent that is its own server. `settings` are laid over its configuration."""

    unready = httpx2.HTTPError

    def __init__(self, **settings):
        program = Path(__file__).parents[2] / ".tools/consul/bin/consul"
        if not program.exists():
            programs.missing("Consul is not installed: run .ci/install-consul.sh")
        super().__init__()
        self._command, self.tls_port = [program, "agent", "-config-file=agent.json"], free_port()
        ports = {"http": self.port, "server": free_port(), "serf_lan": free_port()}
        ports |= {"https": self.tls_port if "cert_file" in settings else -1}
        usual = {
            "server": True,
            "bootstrap": True,
            "node_name": "tests",
            "data_dir": "data",
            "bind_addr": "127.0.0.1",
            "client_addr": "127.0.0.1",
            "ports": ports | {"dns": -1, "grpc": -1, "serf_wan": -1},
            "disable_update_check": True,
            "performance": {"raft_multiplier": 1},
        }
        (self.folder / "agent.json").write_text(json.dumps(usual | settings))
        self.start()

    def start(self):
        self.launch(self._command)

    def ping(self):
        self.ask("PUT", "kv/ready").raise_for_status()

    def ask(self, method, path, **options):
        url, token = f"http://127.0.0.1:{self.port}/v1/{path}", {"X-Consul-Token": MASTER_TOKEN}
        return httpx2.request(method, url, headers=token, trust_env=False, timeout=120, **options)

    def new_url(self):
        return f"consul://127.0.0.1:{self.port}/store{next(self.numbers)}"

    def contents(self, url):
        """The values under a URL's prefix, by the rest of their keys."""
        prefix = urlsplit(url).path[1:] + "/"
        reply = self.ask("GET", f"kv/{prefix}?recurse")
        found = [] if reply.status_code == 404 else reply.json()
        values = {each["Key"]: b64decode(each["Value"] or "").decode() for each in found}
        return {key.removeprefix(prefix): value for key, value in values.items()}

    def put(self, url, key, value):
        self.ask("PUT", f"kv{urlsplit(url).path}/{key}", content=value).raise_for_status()


@cache
def server(kind):
    """This process's server of a kind, which starts on first use and stops at exit."""
    return {"postgresql": Postgres, "redis": Redis, "consul": Consul}[kind]()


def new_url(kind, folder):
    """An empty store, patiently waited for."""
    return (
        f"sqlite:///{folder}/store.db" if kind == "sqlite" else server(kind).new_url()
    ) + PATIENT


def run_sql(url, statement):
    """The rows of a statement, run by the driver alone."""
    url = url.partition("?")[0]
    if url.startswith("sqlite"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
    else:
        import psycopg

        connection = psycopg.connect(url, autocommit=True)
    with closing(connection):
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def run_redis(url, *command):
    import redis

    with redis.Redis.from_url(url.partition("?")[0], decode_responses=True) as client:
        return client.execute_command(*command)


def contents(url):
    """All that a store holds: rows by table, or values by key."""
    if url.startswith("redis"):
        read = {"hash": "HGETALL", "string": "GET"}
        names = sorted(run_redis(url, "KEYS", "*"))
        return {name: run_redis(url, read[run_redis(url, "TYPE", name)], name) for name in names}
    tables = (
        "SELECT name FROM sqlite_master WHERE type = 'table'"
        if url.startswith("sqlite")
        else "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    )
    return {t: sorted(run_sql(url, f"SELECT * FROM {t}")) for (t,) in run_sql(url, tables)}


class Relay:
    """Stands before a server, at `self.url`. `mode` is "up", "down" (hangs up) or "hung".

    Like a lost network, it never again passes anything on a connection that spoke while hung.
    """

    def __init__(self, url, timeout):
        self.mode, self._closed = "up", False
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        ours = f":{self._listener.getsockname()[1]}/"
        self.url = url.replace(f":{self._port}/", ours).replace(PATIENT, f"?timeout={timeout}")
        self._thread = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closed = True
        self._thread.join()
        self._listener.close()

    def _accept(self):
        while not self._closed:
            if select.select([self._listener], [], [], 0.02)[0]:
                client = self._listener.accept()[0]
                threading.Thread(target=self._carry, args=[client], daemon=True).start()

    def _carry(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._port)) as far:
            lost = False
            while not self._closed:
                for source in select.select([client, far], [], [], 0.02)[0]:
                    lost = lost or self.mode == "hung"
                    if not (data := source.recv(65536)) or self.mode == "down":
                        return
                    if not lost:
                        (far if source is client else client).sendall(data)


def parse_address(url):
    """The tests' one way to the private parser of a store's URL."""
    from paladin_nb.adapters.stores.connection import Address

    return Address.parse(url)


def keep_secret(monkeypatch, *keys):
    """For this test alone. A key that has been used is otherwise masked until Python restarts."""
    from paladin_nb.adapters import secrets

    monkeypatch.setattr(secrets, "_secrets", frozenset())
    for key in keys:
        secrets.guard(key)
