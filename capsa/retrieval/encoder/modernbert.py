"""ModernBERT with CLS pooling, as an int8 graph from token vectors to the text's vector."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsa.retrieval.encoder.graph import Graph, Quantised, Weights

# A rotated, normalised activation is close to a standard normal, so four deviations cover it.
_NORMALISED_REACH = 4.0


def build_graph(
    config: dict[str, Any], weights: Weights, max_tokens: int
) -> Iterator[tuple[str, bytes]]:
    """The residual stream is kept in a randomly rotated basis.

    That spreads the model's few huge channels over all of them, so that layer inputs quantise
    well with one fixed scale. The rotation is folded into the weights and costs nothing to run.
    """
    width, heads = config["hidden_size"], config["num_attention_heads"]
    layers, head_width = config["num_hidden_layers"], width // heads
    rotation = _mean_preserving_rotation(width)
    graph = Graph()
    tokens = graph.input("tokens", ["batch", "length", width])
    band = graph.input("band", [1, 1, "length", "length"])
    rotary = {
        kind: _rotary_tables(graph, config[f"{kind}_rope_theta"], head_width, max_tokens)
        for kind in ("global", "local")
    }

    def normalise(tensor: str, gain: NDArray[Any]) -> str:
        return graph.op("LayerNormalization", tensor, gain, epsilon=config["norm_eps"])

    def layer_input(stream: str, norm: str, matrix: str) -> tuple[Quantised, NDArray[Any]]:
        """The normalised stream, and the matrix with the norm's gain and the rotation in it."""
        inputs = graph.quantise(normalise(stream, np.ones(width)), _NORMALISED_REACH)
        return inputs, (weights[matrix] * weights[norm]) @ rotation

    def placed(inputs: Quantised, matrix: NDArray[Any], kind: str) -> str:
        """Projected, then turned by each token's position."""
        shape = {"num_heads": len(matrix) // head_width, "rotary_embedding_dim": head_width}
        return graph.op(
            "RotaryEmbedding", graph.linear(inputs, matrix), [0], *rotary[kind], **shape
        )

    def add_to(stream: str, update: str, matrix: str) -> str:
        projected = graph.linear(graph.quantise(update), rotation.T @ weights[matrix])
        return graph.op("Add", stream, projected)

    embedded = normalise(tokens, weights["embeddings.norm.weight"])
    stream = graph.op("MatMul", embedded, rotation)
    for layer in range(layers):
        name = f"layers.{layer}.{{}}.weight".format
        kind = "local" if layer % config["global_attn_every_n_layers"] else "global"
        bias = band if kind == "local" else ""
        if layer == 0:
            inputs, matrix = graph.quantise(embedded), weights[name("attn.Wqkv")]
        else:
            inputs, matrix = layer_input(stream, name("attn_norm"), name("attn.Wqkv"))
        if layer < layers - 1:
            query, key = graph.halves(placed(inputs, matrix[: 2 * width], kind))
        else:
            # Only the first token goes on from here, and its position turns nothing.
            first = inputs._replace(tensor=graph.first_token(inputs.tensor))
            query = graph.linear(first, matrix[:width])
            key = placed(inputs, matrix[width : 2 * width], kind)
            stream, bias = graph.first_token(stream), bias and graph.first_token(bias, axis=2)
        value = graph.linear(inputs, matrix[2 * width :])
        attended = graph.op("MultiHeadAttention", query, key, value, "", "", bias, num_heads=heads)
        stream = add_to(stream, attended, name("attn.Wo"))
        inputs, matrix = layer_input(stream, name("mlp_norm"), name("mlp.Wi"))
        hidden, gate = (graph.linear(inputs, half) for half in np.split(matrix, 2))
        # QuickGelu with an alpha of 1 is SiLU in one pass.
        gated = graph.op("Mul", graph.op("QuickGelu", hidden, alpha=1.0), gate)
        stream = add_to(stream, gated, name("mlp.Wo"))
    unrotated = graph.op("MatMul", stream, rotation.T)
    return graph.files(normalise(unrotated, weights["final_norm.weight"]))


def _mean_preserving_rotation(width: int) -> NDArray[np.float64]:
    """An orthogonal matrix that fixes the all-ones direction, so it commutes with LayerNorm."""
    random = np.random.default_rng(0)
    bases = []
    for _ in range(2):
        matrix = random.standard_normal((width, width))
        matrix[:, 0] = 1
        bases.append(np.linalg.qr(matrix)[0])
    return np.asarray(bases[0] @ bases[1].T, np.float64)


def _rotary_tables(graph: Graph, theta: float, head_width: int, length: int) -> tuple[str, str]:
    angles = np.arange(length)[:, None] * theta ** (-np.arange(0, head_width, 2) / head_width)
    return graph.constant(np.cos(angles)), graph.constant(np.sin(angles))
