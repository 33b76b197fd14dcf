"""A BERT cross-encoder, as an int8 graph from summed embeddings to one relevance logit."""

from collections.abc import Iterator
from typing import Any

from capsa.retrieval.encoder.graph import Graph, Quantised, Weights


def build_graph(config: dict[str, Any], weights: Weights) -> Iterator[tuple[str, bytes]]:
    graph = Graph()

    def normalise(tensor: str, name: str) -> str:
        gain, bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return graph.op("LayerNormalization", tensor, gain, bias, epsilon=config["layer_norm_eps"])

    def dense(inputs: Quantised, name: str) -> str:
        product = graph.linear(inputs, weights[f"{name}.weight"])
        return graph.op("Add", product, weights[f"{name}.bias"])

    def add_and_normalise(stream: str, update: str, name: str) -> str:
        projected = dense(graph.quantise(update), f"{name}.dense")
        return normalise(graph.op("Add", stream, projected), name)

    tokens = graph.input("tokens", ["batch", "length", config["hidden_size"]])
    stream = normalise(tokens, "bert.embeddings")
    layers = config["num_hidden_layers"]
    for layer in range(layers):
        name = f"bert.encoder.layer.{layer}"
        inputs = graph.quantise(stream)
        parts = (
            dense(inputs, f"{name}.attention.self.{part}") for part in ("query", "key", "value")
        )
        attended = graph.op("MultiHeadAttention", *parts, num_heads=config["num_attention_heads"])
        if layer == layers - 1:
            attended, stream = graph.first_token(attended), graph.first_token(stream)
        stream = add_and_normalise(stream, attended, f"{name}.attention.output")
        hidden = graph.op("Gelu", dense(graph.quantise(stream), f"{name}.intermediate.dense"))
        stream = add_and_normalise(stream, hidden, f"{name}.output")
    pooled = graph.op("Tanh", dense(graph.quantise(stream), "bert.pooler.dense"))
    return graph.files(dense(graph.quantise(pooled), "classifier"))
