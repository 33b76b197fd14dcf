"""Bulk writes, whose batches are checked and written beside the model."""

import re
import threading

import pytest

from capsa.records.facts import additions
from capsa.transfer import importer
from tests.admin.support import on_disk
from tests.support import SHOP, refused, texts

LINES = [f"Service {number} listens on port {8000 + number}" for number in range(40)]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for module in (additions, importer):
        monkeypatch.setattr(module, "BATCH", 10)


@pytest.fixture(params=["add_many", "import"])
def store_lines(request, memory, tmp_path):
    def store(lines):
        if request.param == "add_many":
            return memory.add_many(lines, scope=SHOP)
        (tmp_path / "lines.txt").write_text("\n".join(lines))
        return memory.import_files(tmp_path / "lines.txt", scope=SHOP, approve=True)

    return store


def stored(memory):
    return texts(memory.list_facts(scope=SHOP, limit=None))[::-1]


def test_a_batch_is_written_while_the_next_is_encoded(memory, store_lines, encoder, monkeypatch):
    encode, append, both = (
        encoder.encode,
        additions.revisions.Writer.append,
        threading.Barrier(2, timeout=20),
    )

    def meeting_encode(batch):
        if LINES[10] in batch:
            both.wait()
        return encode(batch)

    def meeting_append(writer, rows, embeddings, **options):
        if rows[0].text == LINES[0]:
            both.wait()
        return append(writer, rows, embeddings, **options)

    monkeypatch.setattr(encoder, "encode", meeting_encode)
    monkeypatch.setattr(additions.revisions.Writer, "append", meeting_append)
    store_lines(LINES)
    assert stored(memory) == LINES
    assert memory.search("port", scope=SHOP).status == "OK"


def test_repeats_across_batches_are_stored_once_and_known_texts_not_encoded(
    memory, store_lines, encoder, monkeypatch
):
    store_lines([*LINES[:12], *LINES[5:25]])
    assert stored(memory) == LINES[:25]
    encoded, encode = [], encoder.encode
    monkeypatch.setattr(encoder, "encode", lambda batch: encoded.extend(batch) or encode(batch))
    store_lines(LINES)
    assert encoded == LINES[25:]


def test_a_failed_batch_stops_the_later_ones(memory, store_lines, monkeypatch):
    append = additions.revisions.Writer.append

    def failing_append(writer, rows, embeddings, **options):
        if rows[0].text == LINES[10]:
            raise additions.CapsaError(additions.Code.BACKEND_UNAVAILABLE, "The disk is full.")
        return append(writer, rows, embeddings, **options)

    monkeypatch.setattr(additions.revisions.Writer, "append", failing_append)
    with refused("BACKEND_UNAVAILABLE"):
        store_lines(LINES)
    assert stored(memory) == LINES[:10]


def test_a_large_write_leaves_the_keyword_index_in_one_segment(memory, store_lines, monkeypatch):
    def segments():
        with memory.context.database.read() as tx:
            return tx.value("SELECT count(DISTINCT segid) FROM terms_idx")

    monkeypatch.setattr("capsa.retrieval.index.writer._FEWEST_WRITTEN", 30)
    monkeypatch.setattr("capsa.store.sqlite.indexes._MERGED_PAGES", 1)
    monkeypatch.setattr("capsa.store.sqlite.indexes._MERGED_PAGES", 1)
    store_lines([f"Short note {number}" for number in range(25)])
    assert segments() == 3
    store_lines(
        [" ".join([line, *(f"w{n}x{i}" for i in range(50))]) for n, line in enumerate(LINES)]
    )
    assert segments() == 1
    assert len(memory.search("note port", scope=SHOP, mode="keyword", limit=100).results) == 65


def test_forgetting_during_a_merge_leaves_no_term_behind(memory, db, monkeypatch):
    monkeypatch.setattr("capsa.store.sqlite.indexes._MERGED_PAGES", 1)
    stems = [f"zq{number * 7919 % 1000:03d}x" for number in range(30)]
    lines = [" ".join(f"{stem}{number:03d}" for number in range(150)) for stem in stems]
    added = memory.add_many(lines, scope=SHOP)
    for gone in range(8):
        with memory.context.database.write() as tx:
            tx.keywords.merge_some(is_first=gone == 0)
        assert memory.forget(added[gone].memory_id).status == "OK"
        left = {stem.decode() for stem in re.findall(rb"zq\d{3}x", on_disk(db))}
        assert left == set(stems[gone + 1 :])
    assert memory.doctor().faults == []
