"""From a model's published files to the files that the fast path runs. Imported only to build."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

import ml_dtypes  # noqa: F401 - teaches numpy the bfloat16 type that the weights are stored in
import numpy as np
from safetensors.numpy import load_file

from capsa.retrieval.encoder import bert, bpe, modernbert
from capsa.retrieval.encoder.token_table import token_directions

_TOKEN_TABLE = "embeddings.tok_embeddings.weight"


def granite_files(source: Path, max_tokens: int) -> Iterator[tuple[str, bytes]]:
    config = json.loads((source / "config.json").read_bytes())
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    settings = {
        "pattern": tokenizer["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"],
        "first_token": config["cls_token_id"],
        "last_token": config["sep_token_id"],
        "width": config["hidden_size"],
        "band": config["local_attention"] // 2,
    }
    yield "settings.json", json.dumps(settings).encode()
    yield "vocabulary.bin", bpe.vocabulary_table(tokenizer)
    del tokenizer
    stored = load_file(source / "model.safetensors")
    table = stored.pop(_TOKEN_TABLE)
    yield "tokens.bf16", table.tobytes()
    yield "directions.int8", token_directions(table.astype(np.float32)).tobytes()
    weights = {name: array.astype(np.float32) for name, array in stored.items()}
    yield from modernbert.build_graph(config, weights, max_tokens)


def reranker_files(source: Path) -> Iterator[tuple[str, bytes]]:
    weights = load_file(source / "model.safetensors")
    yield "tokenizer.json", (source / "tokenizer.json").read_bytes()
    for table in ("word", "position", "token_type"):
        buffer = io.BytesIO()
        np.save(buffer, weights[f"bert.embeddings.{table}_embeddings.weight"])
        yield f"{table}.npy", buffer.getvalue()
    config = json.loads((source / "config.json").read_bytes())
    yield from bert.build_graph(config, weights)
