"""Bulk work on a GPU. Where there is none, torch's CPU device takes its place."""

import numpy as np
import pytest
import torch

import capsa
from capsa.retrieval.encoder import accelerator, torch_model
from capsa.retrieval.encoder.fast import FastEncoder
from tests.support import SHOP, texts

SAMPLE = [
    "Deploys run from the release branch",
    "发布在每周二进行。",
    "Кэш сбрасывается при выходе из системы.",
    "تصدر النسخ يوم الثلاثاء.",
    "The tokenizer's own markers, such as <|endoftext|>, are only text here.",
    " ".join(f"Step {number} of the runbook restarts a worker." for number in range(9)),
]


@pytest.fixture
def device_runs(monkeypatch):
    """The size of each call that reaches the device."""
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: device)
    monkeypatch.setattr(accelerator, "BULK_SEQUENCES", 3)
    monkeypatch.setattr(accelerator, "WORTHWHILE_TOKENS", 100)
    monkeypatch.setattr(torch_model, "_BATCH_TOKENS", 200)
    sizes, run = [], torch_model.TorchModel.run

    def counted(model, sequences):
        sizes.append(len(sequences))
        return run(model, sequences)

    monkeypatch.setattr(torch_model.TorchModel, "run", counted)
    return sizes


def test_only_long_bulk_work_moves_to_the_device_and_its_vectors_mix(device_runs):
    encoder = FastEncoder()
    encoder.encode(SAMPLE[:3])
    on_cpu = np.concatenate([encoder.encode([text]) for text in SAMPLE])
    assert device_runs == []
    cosines = (encoder.encode(SAMPLE) * on_cpu).sum(axis=1)
    assert device_runs == [len(SAMPLE)]
    assert 0.995 < cosines.min() < 0.99999


def test_a_store_filled_on_the_device_is_searched_by_the_fast_path(device_runs, db):
    with capsa.open(db) as memory:
        memory.add("Invoices go out monthly", scope=SHOP)
        memory.add_many(SAMPLE, scope=SHOP)
    assert device_runs[-1] == len(SAMPLE)
    with capsa.open(db) as memory:
        found = memory.search("When is the cache cleared?", scope=SHOP, mode="semantic")
    assert (found.status, texts(found)[0]) == ("OK", SAMPLE[2])


@pytest.mark.parametrize("fault", ["out of memory", "wrong vectors"])
def test_a_failing_device_is_reported_and_the_cpu_goes_on(device_runs, monkeypatch, caplog, fault):
    def run(model, sequences):
        device_runs.append(len(sequences))
        if fault == "out of memory":
            raise torch.OutOfMemoryError
        return np.full((len(sequences), 384), 384**-0.5, np.float32)

    monkeypatch.setattr(torch_model.TorchModel, "run", run)
    encoder = FastEncoder()
    on_cpu = np.concatenate([encoder.encode([text]) for text in SAMPLE])
    for _ in range(2):
        np.testing.assert_allclose(encoder.encode(SAMPLE), on_cpu, atol=1e-6)
    assert device_runs == [len(SAMPLE)]
    assert "The GPU failed" in caplog.text
