"""Crashes, passwords and rights, on a server that no other test uses."""

import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import capsa
from capsa.store.tables import scopes
from tests.http.serving import Site
from tests.postgres.support import control, own_server, sql
from tests.server.clients import GIVE_UP_SECONDS, LAUNCHER, environment, eventually, facts, key
from tests.stores import administer
from tests.support import SHOP, refused

pytestmark = pytest.mark.postgres

WRITERS, WRITES = 8, 12
SECRET = "zq" + "xv7731"


@pytest.fixture(scope="module")
def server():
    with own_server() as address:
        yield address


@contextmanager
def serving(store, folder):
    command = [*LAUNCHER, "--db", store, "serve", "--http", "--port", "0", "--json"]
    variables = environment(folder, PYTHONUNBUFFERED="1")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as process:
        try:
            announced = "".join(iter(process.stdout.readline, "}\n"))
            yield Site(json.loads(announced + "}")["url"])
        finally:
            process.kill()


def test_two_servers_lose_no_acknowledged_write_in_a_crash(server, tmp_path):
    store = f"{server}&schema=outage"
    with capsa.open(store) as memory:
        token = memory.create_token(projects=["a", "b"], write_profile="owner-current").token
    acknowledged, refusals, is_over = {}, [], threading.Event()

    def persist(call, *arguments, **fields):
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while (answer := call(*arguments, **fields))["status"] == "BLOCKED":
            assert answer["audit"]["retryable"] and time.monotonic() < deadline, answer
            refusals.append(answer["error_code"])
            time.sleep(0.1)
        return answer

    def write(writer):
        here, there = (
            sites[(writer + n) % 2].agent(token).at(project_id="ab"[writer // 4]) for n in (0, 1)
        )
        number, after = 0, 0
        while after < WRITES // 2:
            after += is_over.is_set()
            text = f"note w{writer}n{(number := number + 1)}"
            stored = persist(here.store, text, idempotency_key=key())
            acknowledged[stored["results"][0]["memory_id"]] = text
            assert facts(persist(there.search, text))[0] == text

    with ExitStack() as running, ThreadPoolExecutor(WRITERS) as pool:
        sites = [running.enter_context(serving(store, tmp_path)) for _ in range(2)]
        writers = [pool.submit(write, writer) for writer in range(WRITERS)]

        def reached(progress):
            eventually(lambda: progress() or any(writer.done() for writer in writers))

        try:
            reached(lambda: len(acknowledged) >= WRITERS * WRITES // 2)
            control("crash", server)
            reached(lambda: len(refusals) >= WRITERS)
            control("resume", server)
        finally:
            is_over.set()
        for writer in writers:
            writer.result()

    assert set(refusals) == {"BACKEND_UNAVAILABLE"} and len(acknowledged) >= WRITERS * WRITES
    held = sql(store, "SELECT memory_id, text FROM facts JOIN documents ON id = document_id")
    assert sorted(held) == sorted(acknowledged.items())
    with capsa.open(store) as memory:
        assert {fault.check for fault in memory.doctor().faults} <= {"model"}


def test_a_lost_connection_is_retryable_and_the_next_call_reconnects(server, encoder):
    def cut_off():
        administer(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
            "WHERE application_name = 'cut'",
            server,
        )

    with capsa.open(f"{server}&schema=cut&application_name=cut", model=encoder) as memory:
        database = memory.context.database
        with refused("BACKEND_UNAVAILABLE") as in_a_read, database.read() as tx:
            cut_off()
            scopes.find(tx, SHOP)
        with refused("BACKEND_UNAVAILABLE") as at_commit, database.write(SHOP) as tx:
            scopes.advance(tx, SHOP)
            cut_off()
        memory.add("one", scope=SHOP)
        cut_off()
        assert memory.add("two", scope=SHOP).status == "OK"
    assert in_a_read.value.retryable and "may or may not" in at_commit.value.message


def test_an_ordinary_role_is_told_what_it_lacks_and_never_its_password(server, cli):
    def run(password, *command, database="team"):
        store = server.replace("capsa@/postgres", f"ana:{password}@/{database}")
        result = cli("--db", store, *command)
        assert SECRET not in result.output
        return result.output

    team = server.replace("/postgres?", "/team?")
    administer(f"CREATE ROLE ana LOGIN PASSWORD '{SECRET}'", server)
    administer("CREATE DATABASE team", server)
    assert "refused the password" in run(f"{SECRET}x", "status")
    assert "no such database" in run(SECRET, "status", database="absent")
    assert "CREATE EXTENSION vector" in run(SECRET, "capsule", "init")
    administer("CREATE SCHEMA tools; CREATE EXTENSION vector SCHEMA tools", team)
    administer("GRANT USAGE ON SCHEMA tools TO ana", team)
    assert "needs CREATE" in run(SECRET, "capsule", "init")
    administer("CREATE SCHEMA capsa AUTHORIZATION ana", team)
    run(SECRET, "add", "Deploys run on Monday")
    assert "Monday" in run(SECRET, "search", "deploys", "--mode", "semantic")
    for command in ("status", "doctor", "schedule", "capsule stats", "capsule init"):
        assert "postgresql://ana@/team" in run(SECRET, *command.split())
