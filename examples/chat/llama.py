"""Writes a Llama, as Hugging Face stores it, as an ONNX model with a key-value cache."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def read_safetensors(path: Path) -> list[TensorProto]:
    """The tensors of a file that has only bfloat16."""
    data = memoryview(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    entries = json.loads(bytes(data[8:start]))
    entries.pop("__metadata__", None)
    return [
        TensorProto(
            name=name,
            data_type={"BF16": TensorProto.BFLOAT16}[entry["dtype"]],
            dims=entry["shape"],
            raw_data=bytes(data[start:][slice(*entry["data_offsets"])]),
        )
        for name, entry in entries.items()
    ]


class _Graph:
    def __init__(self, config: dict[str, Any], weights: list[TensorProto]) -> None:
        self.config = config
        self.constants = list(weights)
        self.nodes: list[onnx.NodeProto] = []

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        result = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [result], **attributes))
        return result

    def constant(self, value: Any, dtype: str = "int64") -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def weight(self, name: str) -> str:
        return self.add("Cast", f"model.{name}.weight", to=TensorProto.FLOAT)

    def linear(self, x: str, name: str) -> str:
        return self.add("MatMul", x, self.add("Transpose", self.weight(name)))

    def norm(self, x: str, name: str) -> str:
        epsilon = self.config["rms_norm_eps"]
        return self.add("RMSNormalization", x, self.weight(name), epsilon=epsilon)

    def attention(self, x: str, layer: int, positions: list[str]) -> str:
        name = f"layers.{layer}.self_attn"
        parts = [self.linear(x, f"{name}.{part}_proj") for part in "qkv"]
        self.nodes.append(
            helper.make_node(
                "GroupQueryAttention",
                [*parts, f"past.{layer}.key", f"past.{layer}.value", *positions],
                [name, f"present.{layer}.key", f"present.{layer}.value"],
                domain="com.microsoft",
                num_heads=self.config["num_attention_heads"],
                kv_num_heads=self.config["num_key_value_heads"],
                do_rotary=1,
            )
        )
        return self.linear(name, f"{name}.o_proj")

    def feed_forward(self, x: str, layer: int) -> str:
        gate, up = (self.linear(x, f"layers.{layer}.mlp.{part}_proj") for part in ("gate", "up"))
        gated = self.add("Mul", self.add("Mul", gate, self.add("Sigmoid", gate)), up)
        return self.linear(gated, f"layers.{layer}.mlp.down_proj")


def export(config: dict[str, Any], weights: list[TensorProto], context: int) -> onnx.ModelProto:
    """`tokens` follow those in the cache. The result is the logits of the token after them."""
    g = _Graph(config, weights)
    depth = config["hidden_size"] // config["num_attention_heads"]
    layers = range(config["num_hidden_layers"])
    angles = np.outer(range(context), config["rope_theta"] ** (-np.arange(0, depth, 2) / depth))
    held, fresh = g.add("Shape", "past.0.key", start=2, end=3), g.add("Shape", "tokens", start=1)
    total = g.add("Cast", g.add("Add", held, fresh), to=TensorProto.INT32)
    positions = [g.add("Sub", total, g.constant(1, "int32")), g.add("Squeeze", total)]
    positions += [g.constant(wave(angles), "float32") for wave in (np.cos, np.sin)]

    x = g.add("Gather", g.weight("embed_tokens"), "tokens")
    for i in layers:
        x = g.add("Add", x, g.attention(g.norm(x, f"layers.{i}.input_layernorm"), i, positions))
        x = g.add("Add", x, g.feed_forward(g.norm(x, f"layers.{i}.post_attention_layernorm"), i))
    last = g.norm(g.add("Gather", x, g.constant(-1), axis=1), "norm")
    logits = g.linear(last, "embed_tokens")

    def cache(kind: str) -> list[onnx.ValueInfoProto]:
        shape = [1, config["num_key_value_heads"], kind, depth]
        names = [f"{kind}.{i}.{part}" for i in layers for part in ("key", "value")]
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names]

    inputs = [helper.make_tensor_value_info("tokens", TensorProto.INT64, [1, "n"]), *cache("past")]
    outputs = [helper.make_tensor_value_info(logits, TensorProto.FLOAT, None), *cache("present")]
    return helper.make_model(
        helper.make_graph(g.nodes, "llama", inputs, outputs, g.constants),
        ir_version=11,
        opset_imports=[helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)],
    )
