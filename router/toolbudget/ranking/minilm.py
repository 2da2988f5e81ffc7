"""Build the default encoder: the hub's MiniLM plus our low-rank difference, as a fused int8 ONNX graph."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

LAYERS, HEADS, WIDTH = 6, 12, 384
EPSILON = 1e-12
Weights = dict[str, NDArray[np.float32]]


def read_weights(hub_file: Path) -> Weights:
    """The hub model's weights under BERT's usual names. Matrices are (inputs, outputs)."""
    graph = onnx.load(hub_file).graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:  # the exporter left the matrices anonymous, but named the nodes that use them
        if node.op_type == "MatMul" and node.input[1] in weights:
            weights[node.name.strip("/").replace("/", ".").replace("MatMul", "weight")] = weights.pop(node.input[1])
    return weights


def apply_difference(weights: Weights, difference: Weights) -> Weights:
    """A matrix changes by `down @ up`; a vector by its own entry."""
    tuned = dict(weights)
    for name, base in weights.items():
        if f"{name}.down" in difference:
            down, up = (difference[f"{name}.{factor}"].astype(np.float64) for factor in ("down", "up"))
            tuned[name] = (base + down @ up).astype(np.float32)
        elif name in difference:
            tuned[name] = base + difference[name].astype(np.float32)
    return tuned


def write_model(weights: Weights, path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    logging.getLogger().addFilter(quiet := lambda record: "pre-processing" not in record.getMessage())
    try:
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(_fused_graph(weights), full := Path(folder, "full.onnx"))
            # Seven-bit weights: with eight, sums overflow on processors that lack VNNI.
            options = {"DefaultTensorType": TensorProto.FLOAT}
            quantize_dynamic(
                full, path, ["MatMul", "Attention"], per_channel=True, reduce_range=True, extra_options=options
            )
    finally:
        logging.getLogger().removeFilter(quiet)


def _fused_graph(weights: Weights) -> onnx.ModelProto:
    """One unpadded text in, a vector per token out."""
    nodes: list[onnx.NodeProto] = []
    tensors: dict[str, NDArray[np.generic]] = dict(weights)

    def add(operator: str, *inputs: str, **attributes: float) -> str:
        domain = "com.microsoft" if operator in ("Attention", "BiasGelu") else ""
        outputs = [f"{operator}_{len(nodes)}"]
        nodes.append(helper.make_node(operator, inputs, outputs, outputs[0], domain=domain, **attributes))  # type: ignore[arg-type]
        return outputs[0]

    def normalise(value: str, skip: str, block: str) -> str:
        # The fused SkipLayerNormalization is five times slower than these two.
        scales = (f"{block}.LayerNorm.weight", f"{block}.LayerNorm.bias")
        return add("LayerNormalization", add("Sum", value, skip), *scales, epsilon=EPSILON)

    def add_and_normalise(value: str, skip: str, block: str) -> str:
        return normalise(add("Add", add("MatMul", value, f"{block}.dense.weight"), f"{block}.dense.bias"), skip, block)

    tensors["words"] = weights["embeddings.word_embeddings.weight"].astype(np.float16)
    first_segment = weights["embeddings.token_type_embeddings.weight"][0]
    tensors["positions"] = (weights["embeddings.position_embeddings.weight"] + first_segment)[None]
    tensors["zero"], tensors["one"] = np.array([0], np.int64), np.array([1], np.int64)
    words = add("Cast", add("Gather", "words", "input_ids"), to=TensorProto.FLOAT)
    positions = add("Slice", "positions", "zero", add("Shape", "input_ids", start=1), "one")
    hidden = normalise(words, positions, "embeddings")
    for layer in (f"encoder.layer.{at}" for at in range(LAYERS)):
        for kind in ("weight", "bias"):
            parts = [weights[f"{layer}.attention.self.{part}.{kind}"] for part in ("query", "key", "value")]
            tensors[f"{layer}.qkv.{kind}"] = np.concatenate(parts, axis=-1)
        mixed = add("Attention", hidden, f"{layer}.qkv.weight", f"{layer}.qkv.bias", num_heads=HEADS)
        hidden = add_and_normalise(mixed, hidden, f"{layer}.attention.output")
        wide = add("MatMul", hidden, f"{layer}.intermediate.dense.weight")
        hidden = add_and_normalise(add("BiasGelu", wide, f"{layer}.intermediate.dense.bias"), hidden, f"{layer}.output")
    used = dict.fromkeys(name for node in nodes for name in node.input if name in tensors)
    graph = helper.make_graph(
        nodes,
        "toolbudget-minilm",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT32, [1, "tokens"])],
        [helper.make_tensor_value_info(hidden, TensorProto.FLOAT, [1, "tokens", WIDTH])],
        [numpy_helper.from_array(tensors[name], name) for name in used],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)
