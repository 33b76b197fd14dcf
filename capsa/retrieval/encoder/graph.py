"""Pieces for writing a transformer as an ONNX graph with int8 matrix products."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data

Weights = dict[str, NDArray[np.float32]]

_MICROSOFT_OPERATORS = {
    *("MatMulIntegerToFloat", "MultiHeadAttention", "RotaryEmbedding", "QuickGelu", "Gelu")
}
_ZERO_POINT = np.uint8(128)
_MATRICES = "matrices.bin"
# Also their alignment, which is what Windows asks of a mapping.
_SMALLEST_MAPPED = 2**16


class Quantised(NamedTuple):
    """Activations as bytes. `reach` is what byte 255 stands for: a number, or one per token."""

    tensor: str
    reach: str | float


class Graph:
    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []

    def input(self, name: str, shape: list[str | int]) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def constant(self, array: ArrayLike) -> str:
        values = np.asarray(array)
        if values.dtype == np.float64:
            values = values.astype(np.float32)
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(values, name))
        return name

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        output = f"value{len(self._nodes)}"
        domain = "com.microsoft" if operator in _MICROSOFT_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def halves(self, tensor: str) -> list[str]:
        outputs = [f"value{len(self._nodes)}-{half}" for half in range(2)]
        self._nodes.append(helper.make_node("Split", [tensor], outputs, axis=-1, num_outputs=2))
        return outputs

    def first_token(self, tensor: str, axis: int = 1) -> str:
        return self.op("Gather", tensor, [0], axis=axis)

    def quantise(self, tensor: str, reach: float | None = None) -> Quantised:
        """Without a fixed `reach`, each token gets its own scale.

        One scale for the whole tensor is too lossy, and makes a vector depend on its batch.
        """
        if reach is not None:
            return Quantised(self.op("QuantizeLinear", tensor, reach / 127, _ZERO_POINT), reach)
        largest = self.op("ReduceMax", self.op("Abs", tensor), [-1])
        scaled = self.op("Div", tensor, largest)
        return Quantised(self.op("QuantizeLinear", scaled, 1 / 127, _ZERO_POINT), largest)

    def linear(self, activations: Quantised, weights: NDArray[Any]) -> str:
        """Multiply by `weights`, whose shape is (outputs, inputs)."""
        integers, scales = quantise_weights(weights)
        tensor, reach = activations
        step = 1 / 127 if isinstance(reach, str) else reach / 127
        product = self.op("MatMulIntegerToFloat", tensor, integers.T, step, scales, _ZERO_POINT)
        return self.op("Mul", product, reach) if isinstance(reach, str) else product

    def files(self, output: str) -> Iterator[tuple[str, bytes]]:
        """The matrices lie beside the graph, where the runtime maps them instead of copying."""
        matrices = bytearray()
        for constant in self._constants:
            if len(data := constant.raw_data) >= _SMALLEST_MAPPED:
                set_external_data(constant, _MATRICES, len(matrices), len(data))
                constant.ClearField("raw_data")
                matrices += data + bytes(-len(data) % _SMALLEST_MAPPED)
        yield _MATRICES, bytes(matrices)
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "capsa", self._inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        yield "graph.onnx", bytes(model.SerializeToString())


def quantise_weights(weights: NDArray[Any]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Int8 weights with one scale per output, chosen so that no CPU can overflow on them.

    Without VNNI, x86 adds each two neighbouring products in 16 bits and saturates. Keeping every
    such pair of weights within 128 bounds that sum by 255 * 128, for a third of a bit of precision.
    So one graph is safe everywhere, and every machine computes the same products.
    """
    pair_sums = weights[:, 0::2] + weights[:, 1::2]
    largest = np.maximum(np.abs(weights).max(axis=1), np.abs(pair_sums).max(axis=1))
    scales = np.maximum(largest, 1e-12) / 127
    return np.rint(weights / scales[:, None]).astype(np.int8), scales.astype(np.float32)
