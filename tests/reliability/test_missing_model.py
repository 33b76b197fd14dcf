"""Without its model Capsa still writes and searches, says what is missing, and recovers."""

import errno
import json
import os
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import close_session, constants, file_download

import capsa
from capsa.core.progress import no_progress
from capsa.retrieval.encoder import cache, models
from capsa.retrieval.encoder.fast import FastEncoder
from capsa.retrieval.encoder.models import GRANITE, Encoder
from tests.reliability import mock_hub, mock_proxy
from tests.support import SHOP, WordEncoder, refused, texts


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A first use: empty caches, and only the mock to download from."""
    with mock_hub.serving() as server:
        template = f"{server.url}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        # The client read HF_ENDPOINT and HF_HOME when it was imported.
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        no_waiting = SimpleNamespace(**vars(time) | {"sleep": lambda seconds: None})
        monkeypatch.setattr(file_download, "time", no_waiting)
        monkeypatch.setenv("CAPSA_CACHE", str(tmp_path / "cache"))
        monkeypatch.setitem(models.SOURCE_FILES, GRANITE, mock_hub.CHECKSUMS)
        monkeypatch.setattr(
            "capsa.retrieval.encoder.embedder.load_encoder", mock_hub.load_tiny_model
        )
        yield server


def works_without_the_model(cause):
    with capsa.open() as memory:
        (note,) = memory.add("Backups run nightly", scope=SHOP).notes
        assert cause in note
        assert memory.search("backups", scope=SHOP, mode="keyword").status == "OK"
        found = memory.search("backups", scope=SHOP)
        assert (texts(found), found.degradation) == (["Backups run nightly"], "SEMANTIC_PARTIAL")
        assert cause in memory.status().provider_status["message"]
        with refused("EMBEDDING_UNAVAILABLE"):
            memory.reindex()


def recovers():
    with capsa.open() as memory:
        memory.add("Backups run nightly", scope=SHOP)
        memory.reindex()
        found = memory.search("backups", scope=SHOP, mode="semantic")
        assert (texts(found), found.status) == (["Backups run nightly"], "OK")
        assert memory.doctor().faults == []


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("unreachable", "could not be downloaded"),
        ("overloaded", "could not be downloaded"),
        ("cut off", "could not be downloaded"),
        ("altered", "is not the published file"),
    ],
)
def test_a_failed_download_costs_only_the_vectors_until_the_next_reindex(hub, trouble, cause):
    hub.trouble = trouble
    works_without_the_model(cause)
    hub.trouble = None
    recovers()


def test_without_a_network_a_command_asks_once_and_does_not_wait(hub, cli):
    hub.trouble = "unreachable"
    assert cli("add", "Backups run nightly").exit_code == 0
    assert hub.requests == 1


def test_a_damaged_download_is_fetched_again_and_never_built_from(hub, tmp_path):
    recovers()
    (weights,) = (tmp_path / "hub").glob("**/snapshots/*/model.safetensors")
    weights.write_bytes(weights.read_bytes().replace(b"w", b"v", 1))
    cache.discard(cache.folder_of(GRANITE))
    recovers()


CACHE_DAMAGE = {
    "a file is cut off": lambda folder: (folder / "graph").write_bytes(b"WEI"),
    "a file is gone": lambda folder: (folder / "graph").unlink(),
    "the manifest is empty": lambda folder: (folder / "manifest.json").write_text(""),
    "the manifest is a list": lambda folder: (folder / "manifest.json").write_text("[1]"),
    "an entry is a number": lambda folder: (folder / "manifest.json").write_text('{"graph": 1}'),
}


@pytest.mark.parametrize("damage", CACHE_DAMAGE.values(), ids=CACHE_DAMAGE)
def test_a_damaged_cache_is_rebuilt_without_the_network(hub, damage):
    recovers()
    damage(cache.folder_of(GRANITE))
    hub.trouble = "unreachable"
    with capsa.open() as memory:
        assert memory.status().provider_status["cached"] is False
    recovers()


def test_doctor_finds_a_changed_byte_that_left_size_and_time_alone(hub):
    recovers()
    graph = cache.folder_of(GRANITE) / "graph"
    status = graph.stat()
    graph.write_bytes(graph.read_bytes().replace(b"W", b"V", 1))
    os.utime(graph, ns=(status.st_atime_ns, status.st_mtime_ns))
    with capsa.open() as memory:
        assert memory.doctor(repair=True).repaired == {"model": 1}


@pytest.mark.parametrize("blocked", ["cache", "hub"])
def test_a_folder_that_cannot_be_written_is_named_with_the_way_out(hub, tmp_path, blocked):
    # A file in the folder's place stops the superuser too, which a mode does not.
    (tmp_path / blocked).touch()
    works_without_the_model("CAPSA_CACHE and HF_HOME")
    (tmp_path / blocked).unlink()
    recovers()


def test_a_finished_cache_is_used_without_writing_or_asking_anything(hub, tmp_path):
    """So it can be read-only, as in a container's image."""

    def state():
        paths = [*tmp_path.glob("cache/**/*"), tmp_path / "cache", *tmp_path.glob("hub/**/*")]
        return hub.requests, {path: path.stat().st_mtime_ns for path in paths}

    recovers()
    before = state()
    recovers()
    assert state() == before


def test_a_build_that_fills_the_disk_gives_the_space_back(hub, tmp_path):
    def build(source):
        yield "first", b"x" * 1000
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with refused("EMBEDDING_UNAVAILABLE") as caught:
        cache.prepared(GRANITE, build, no_progress)
    assert "No space left" in caught.value.message
    assert not list(tmp_path.glob("cache/*/*"))


@pytest.mark.parametrize("saved", ["", "[]", "null", "{}", "[0.1]", "[7, 7]", "[NaN, 0]"])
def test_a_damaged_centre_is_worked_out_again(tmp_path, monkeypatch, saved):
    monkeypatch.setattr(Encoder, "centre", lambda self: np.array([0.5, 0.25], np.float32))
    encoder = object.__new__(FastEncoder)
    encoder._folder, encoder._settings = tmp_path, {"width": 2}
    (tmp_path / "centre.json").write_text(saved)
    assert encoder.centre().tolist() == [0.5, 0.25]
    assert json.loads((tmp_path / "centre.json").read_text()) == [0.5, 0.25]


def test_a_model_that_loads_but_cannot_run_is_reported_by_a_stores_first_write(memory, encoder):
    encoder.is_broken = True
    assert "could not be run" in memory.add("kept", scope=SHOP).notes[0]


def test_a_write_that_does_not_wait_for_the_model_says_so(monkeypatch):
    arrived = threading.Event()

    def load(name, *_):
        arrived.wait()
        return WordEncoder(name)

    monkeypatch.setattr("capsa.retrieval.encoder.embedder.load_encoder", load)
    with capsa.open(load_timeout=0) as memory:
        notes = memory.add("kept", scope=SHOP).notes
        arrived.set()
    assert "still loading" in notes[0]


@pytest.fixture
def proxy(hub, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    # The client reads the variables when it makes its session.
    close_session()
    with mock_proxy.serving(hub.server_address) as server:
        yield server
    close_session()


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_the_model_comes_through_a_socks_proxy(hub, proxy, monkeypatch, scheme):
    monkeypatch.setenv("all_proxy", f"{scheme}://127.0.0.1:{proxy.server_address[1]}")
    recovers()
    assert proxy.connections >= hub.requests > 0


def test_a_proxy_that_cannot_be_used_is_named(proxy, monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks4://127.0.0.1:{proxy.server_address[1]}")
    works_without_the_model("Check the proxy in all_proxy")
