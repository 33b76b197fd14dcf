"""Fuzz the .capsule.md reader: it must give a briefing that is safe to print, or a CapsaError.

    pip install atheris
    python -m tests.fuzz.handoff_reader -max_total_time=600

Half of the inputs are files as they are. The others edit the JSON of a valid file, since random
bytes seldom get past the parser.
"""

import json
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["capsa.handoff", "capsa.core"]):
    from capsa.core.errors import CapsaError
    from capsa.core.text import printable
    from capsa.handoff import codec
    from capsa.handoff.export import ExportOptions, build
    from capsa.handoff.prompt import briefing
    from capsa.records.checkpoints.model import Checkpoint

HOME = "/home/dana"
NOW = datetime(2026, 3, 1, tzinfo=UTC)
ODD_VALUES = (
    *(None, True, 0, 1, 1.0, -1, 1e308, 2**70, "", " ", "\ud83d", "auto", "deep", "external"),
    *("0001-01-01T00:00+23:59", HOME, codec.FENCE, [], [[]], [{}], ["a"] * 101, [{}] * 51, {}),
)


def valid_file():
    state = {"goal": "Ship", "decisions": ["Use tags"], "nextSteps": ["Tag"], "constraints": ["c"]}
    checkpoint = Checkpoint.parse(
        {"id": "e", "checkpointId": "ck_" + "1" * 12, "timestamp": NOW, "portableState": state}
    )
    options = ExportOptions.parse(
        {
            "tier": "deep",
            "sender": f"{HOME}/agent",
            "integrationPlan": ["Build", "Publish"],
            "verbatimPayloads": [{"name": "a", "content": "b\n"}],
        }
    )
    return build(checkpoint, options, now=NOW, home=HOME).payload


PAYLOAD = valid_file()
PAYLOAD_JSON = PAYLOAD.model_dump_json()


def edited(source):
    data = json.loads(PAYLOAD_JSON)
    for _ in range(source.ConsumeIntInRange(1, 4)):
        parent, key = None, None
        value = data
        while isinstance(value, dict | list) and value and (parent is None or source.ConsumeBool()):
            keys = list(value) if isinstance(value, dict) else list(range(len(value)))
            parent, key = value, source.PickValueInList(keys)
            value = parent[key]
        edit = source.ConsumeIntInRange(0, 2)
        if edit == 0:
            del parent[key]
        elif edit == 1:
            parent[key] = json.loads(json.dumps(source.PickValueInList(list(ODD_VALUES))))
        else:
            parent[key] = source.ConsumeUnicode(source.ConsumeIntInRange(0, 120))
    return f"{codec.FENCE}\n{json.dumps(data)}\n```\n".encode()


def read(data):
    is_edit = data[:1] and data[0] % 2 == 0
    content = edited(atheris.FuzzedDataProvider(data[1:])) if is_edit else data
    try:
        payload = codec.decode(content, HOME)[0]
    except CapsaError as error:
        json.dumps(error.envelope(), ensure_ascii=False).encode()
        return
    text = briefing(payload)
    assert printable(text, keep="\n\t") == text
    assert codec.FENCE not in text
    assert sum(line.startswith("<<<") for line in text.splitlines()) == 2
    assert codec.decode(codec.encode(payload), HOME)[0] == payload


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        Path(corpus, "valid").write_bytes(codec.encode(PAYLOAD))
        Path(corpus, "edit").write_bytes(bytes(range(64)))
        atheris.Setup([*sys.argv, corpus], read)
        atheris.Fuzz()
