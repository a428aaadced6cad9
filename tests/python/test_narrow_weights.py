"""Weights that are stored once and stay narrow, whatever the sizes of the inputs."""

from pathlib import Path

import pytest
from helpers import ingot_json, onnx_model, random_floats


@pytest.mark.parametrize("target", ["x86-64-v3", "raspberry_pi_5"])
def test_several_shapes_share_a_products_weights(target: str, tmp_path: Path) -> None:
    weights, file = random_floats(128, 384), tmp_path / "product.onnx"
    file.write_bytes(
        onnx_model("g (float[n,128] x) => (float[] y) { y = MatMul(x, w) }", w=weights)
    )
    shapes = [f"--shape=rows{rows}=x={rows},128" for rows in (1, 5, 64)]
    report = ingot_json("compile", file, "-t", target, "-o", tmp_path / "out", *shapes)
    assert report["weight_bytes"] < 1.1 * weights.nbytes
