"""Start the service and PostgreSQL as real processes, and put steady load on them."""

import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import httpx2
import psycopg


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def megabytes(pid, field="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return round(int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6)


def wait_for(condition, seconds=60, pause=0.02):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not true after {seconds} s")
        time.sleep(pause)
    return value


def quantile(values, fraction):
    return sorted(values)[min(len(values) - 1, int(len(values) * fraction))]


def show(name, results):
    print(name, json.dumps(results), flush=True)


class Served:
    """`toolbudget serve` with `folder` as its working folder."""

    def __init__(self, folder, *options, env=None, command=("toolbudget", "serve"), log=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = Path(log or Path(folder, f"{self.port}.log"))
        self.started = time.monotonic()
        arguments = [sys.executable, "-m", *command, "--port", str(self.port), *map(str, options)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(arguments, cwd=folder, stderr=log, env=os.environ | (env or {}))
        self.http = httpx2.Client(base_url=self.url, timeout=900, trust_env=False)

    def __enter__(self):
        try:
            wait_for(self.is_ready, 900)
        except BaseException:
            self.stop()
            raise
        self.ready_seconds = time.monotonic() - self.started
        return self

    def __exit__(self, *_):
        self.stop()

    def is_ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the service exited with {self.process.returncode}:\n{self.log.read_text()}")
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx2.TransportError:
            return False

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            return self.process.wait(40)
        finally:
            self.process.kill()
            self.http.close()

    def megabytes(self, field="VmRSS"):
        return megabytes(self.process.pid, field)

    def cpu_seconds(self):
        """Of the process and its workers."""
        pid = self.process.pid
        pids = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        fields = (Path(f"/proc/{one}/stat").read_text().rpartition(")")[2].split() for one in pids)
        return sum(int(one[11]) + int(one[12]) for one in fields) / os.sysconf("SC_CLK_TCK")


class Postgres:
    """A cluster of its own, in a temporary folder."""

    def __init__(self, fsync="on"):
        self._fsync = fsync

    @staticmethod
    def programs():
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or filter(None, [shutil.which("initdb")])
        return next((Path(path).resolve().parent for path in found), None)

    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="toolbudget-postgres-")), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self._names = (f"database{at}" for at in itertools.count())
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--username=toolbudget", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        self.start()
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self):
        """As a crash would: with no checkpoint, and no word to clients."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        server, name = f"postgresql://toolbudget@127.0.0.1:{self.port}", next(self._names)
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self.programs() / program, f"--pgdata={self.folder / 'data'}", *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL)


class Load:
    """Calls `send(http, number)` about `rate` times a second, for as long as the block lasts or `seconds` at most."""

    def __init__(self, url, send, rate, seconds=900):
        self.statuses, self.milliseconds = Counter(), []
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(url, send, rate, seconds))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def _run(self, url, send, rate, seconds):
        first = time.monotonic()
        with httpx2.Client(base_url=url, timeout=60, trust_env=False) as http:
            for number in range(int(rate * seconds)):
                started = time.monotonic()
                try:
                    self.statuses[send(http, number).status_code] += 1
                    self.milliseconds.append((time.monotonic() - started) * 1000)
                except httpx2.TransportError:
                    self.statuses["no answer"] += 1
                if self._done.wait(started + 1 / rate - time.monotonic()) or time.monotonic() > first + seconds:
                    return

    def summary(self):
        points = {"p50_ms": 0.5, "p99_ms": 0.99, "max_ms": 1}
        times = {name: round(quantile(self.milliseconds, at), 1) for name, at in points.items()}
        return {"statuses": dict(self.statuses), **times}
