"""Weights that are stored once and stay narrow, whatever the sizes of the inputs."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import ROOT, ingot_json, onnx_model, random_floats

import ingot


@pytest.mark.parametrize("target", ["x86-64-v3", "raspberry_pi_5"])
def test_several_shapes_share_a_products_weights(target: str, tmp_path: Path) -> None:
    weights, file = random_floats(128, 384), tmp_path / "product.onnx"
    file.write_bytes(
        onnx_model("g (float[n,128] x) => (float[] y) { y = MatMul(x, w) }", w=weights)
    )
    shapes = [f"--shape=rows{rows}=x={rows},128" for rows in (1, 5, 64)]
    report = ingot_json("compile", file, "-t", target, "-o", tmp_path / "out", *shapes)
    assert report["weight_bytes"] < 1.1 * weights.nbytes


@pytest.mark.parametrize(("scheme", "threads"), [("4w", 1), ("d8a4w", 3)])
def test_narrow_products_take_any_number_of_rows(scheme: str, threads: int) -> None:
    """The weights have 4 bits already. 200 rows of floats make more than one band."""
    weights = np.random.default_rng(0).integers(-7, 8, (1024, 40)).astype(np.float32)
    weights[::32] = -8
    file = onnx_model("g (float[n,1024] x) => (float[] y) { y = MatMul(x, w) }", w=weights)
    shapes = {"x": (range(1, 201), 1024)}
    model = ingot.load(file, input_shapes=shapes, quantize=scheme, threads=threads)
    for rows in 200, 1, 7, 9, 131:
        x = random_floats(rows, 1024)
        (y,) = model.run({"x": x})
        np.testing.assert_allclose(y, x @ weights, atol=2 if scheme == "d8a4w" else 0.01)


def test_the_chat_example_follows_onnx_runtime(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.syspath_prepend(ROOT / "examples/chat")
    chat = importlib.import_module("chat")
    config = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config |= {"num_hidden_layers": 1, "rope_theta": 10000}
    layer = {"input_layernorm": (64,), "post_attention_layernorm": (64,)}
    shapes = {f"layers.0.{name}": shape for name, shape in layer.items()} | {
        "norm": (64,),
        "embed_tokens": (300, 64),
        **{f"layers.0.self_attn.{part}_proj": (64, 64) for part in "qo"},
        **{f"layers.0.self_attn.{part}_proj": (32, 64) for part in "kv"},
        **{f"layers.0.mlp.{part}_proj": (64, 64) for part in ("gate", "up", "down")},
    }
    weights = [
        onnx.numpy_helper.from_array(random_floats(*shape) / 2, f"model.{name}.weight")
        for name, shape in shapes.items()
    ]
    exported = chat.llama.export({**config, "rms_norm_eps": 1e-5}, weights, chat.CONTEXT)
    model = chat.load(exported, config, quantize="f16w")
    peer = onnxruntime.InferenceSession(exported.SerializeToString())
    cache: dict[str, Any] = {
        f"past.0.{part}": np.zeros((1, 2, 0, 16), np.float32) for part in ("key", "value")
    }
    for tokens in list(range(11)), [299], [7]:
        expected, *present = peer.run(None, {"tokens": [tokens], **cache})
        cache = dict(zip(cache, present, strict=True))
        np.testing.assert_allclose(model.run({"tokens": [tokens]})[0], expected, atol=0.02)
