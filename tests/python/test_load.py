"""Models that run in this process."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from helpers import ADD, RUNNING_SUM, onnx_model, random_floats

import ingot

DENSE = "g (float[1,8] x) => (float[1,4] y) { y = MatMul(x, w) }"


def without_tools(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("grpc.insecure_channel", None)
    monkeypatch.setattr("subprocess.run", None)


def test_runs_as_an_inference_session_does() -> None:
    model = ingot.load(onnx.load_from_string(ADD))
    (first,) = model.run({"a": np.array([1], "f4"), "b": np.array([2], "f4")})
    assert model.run([np.array([1], "f4"), np.array([2], "f4")]) == [3]
    assert model.run(["sum"], {0: 5, "b": [6]}) == model.run(None, {"a": 4, "b": 7}) == [11]
    assert first.tolist() == [3]
    assert [port.name for port in model.get_inputs()] == ["a", "b"]
    feeds: Any
    for feeds, message in [
        ({"a": 1}, "'b' has no value"),
        ({"a": 1, "b": 2, "c": 3}, "no tensor 'c'"),
        ({"a": 1, "b": np.zeros(2, "f4")}, r"not \[2\]"),
        (np.zeros(2), "a dictionary"),
    ]:
        with pytest.raises(ingot.Error, match=message):
            model.run(feeds)
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda n: model.run({"a": n, "b": n})[0].item(), range(200))
    assert list(sums) == list(range(0, 400, 2))
    assert "ms a run" in model._repr_html_()


def test_each_instance_keeps_its_own_state() -> None:
    first, second = (ingot.load(RUNNING_SUM, states={"next": "total"}) for _ in range(2))
    assert [first.run({"x": [1, 10]})[0].tolist() for _ in range(2)] == [[-1, -10], [-2, -20]]
    assert second.run({"x": [3, 4]})[0].tolist() == [-3, -4]
    first.reset()
    assert first.run({"x": [1, 1]})[0].tolist() == [-1, -1]
    first.close()
    with pytest.raises(ingot.Error, match="closed"):
        first.run({"x": [1, 1]})


def test_sizes_vary_from_run_to_run() -> None:
    graph = """g (float[N,2] x) => (float[N,2] y, float[1,2] sum) {
        y = Neg(x)
        sum = ReduceSum(x, axes) }"""
    model = ingot.load(onnx_model(graph, axes=np.array([0])), input_shapes={"x": (range(1, 6), 2)})
    for rows in (3, 5, 1):
        x = random_floats(rows, 2)
        y, total = model.run({"x": x})
        assert y.tolist() == (-x).tolist()
        np.testing.assert_allclose(total, x.sum(0, keepdims=True), atol=1e-6)
    with pytest.raises(ingot.Error, match=r"is from \[1, 2\] to \[5, 2\], not \[6, 2\]"):
        model.run({"x": random_floats(6, 2)})


def test_the_cache_serves_until_a_file_changes(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    path, x, weights = tmp_path / "m.onnx", random_floats(1, 8), random_floats(8, 4)
    proto = onnx.load_from_string(onnx_model(DENSE, w=weights))
    onnx.save(proto, path, save_as_external_data=True, location="w", size_threshold=0)
    ingot.load(path).save(tmp_path / "m.so")
    saved = ingot.load(tmp_path / "m.so")
    (tmp_path / "w").write_bytes((-weights).tobytes())
    ingot.load(path).save(tmp_path / "m.so")

    without_tools(monkeypatch)
    for model, sign in ((saved, 1), (ingot.load(path), -1), (ingot.load(tmp_path / "m.so"), -1)):
        np.testing.assert_allclose(model.run({"x": x})[0], sign * x @ weights, atol=1e-6)
    (tmp_path / "mine.so").write_text("mine")
    with pytest.raises(ingot.Error, match="would-overwrite"):
        saved.save(tmp_path / "mine.so")
    with pytest.raises(ingot.Error, match="invalid-model"):
        ingot.load(tmp_path / "mine.so")


def test_samples_may_be_a_folder_paths_or_arrays(tmp_path: Path) -> None:
    model, stack = onnx_model(DENSE, w=random_floats(8, 4)), random_floats(3, 8)
    paths = [tmp_path / f"s {index}.npy" for index in range(3)]
    for path, sample in zip(paths, stack, strict=True):
        np.save(path, sample)
    forms = [tmp_path, paths, list(stack), stack, {"x": stack}]
    modules = [
        ingot.compile(model, "c", quantize="8a8w", calibration=form, integer_io=True)
        for form in forms
    ]
    assert modules[0].inputs[0].dtype == np.int8
    assert all(module.sources == modules[0].sources for module in modules)


def test_a_sample_of_several_inputs_is_a_tuple_or_a_dictionary() -> None:
    a, b = random_floats(1), 9 * random_floats(1)
    first, second = (
        ingot.compile(ADD, "c", quantize="8a8w", calibration=[sample], integer_io=True)
        for sample in ((a, b), {"b": b, "a": a})
    )
    assert first.inputs == second.inputs
    assert first.inputs[0].scale != first.inputs[1].scale


def test_options_are_the_programs_flags_or_the_apis_fields() -> None:
    model = onnx_model("g (float[N,2] x) => (float[N,2] y) { y = Neg(x) }")
    by_flags = ingot.compile(model, "c", shape={"one": {"x": (1, 2)}}, ram_limit="4K", emit="c")
    shapes = [{"label": "one", "input_shapes": {"x": {"sizes": [1, 2]}}}]
    assert (
        ingot.compile(model, "c", shapes=shapes, ram_limit=4096, threads=0).files == by_flags.files
    )
    for options in ({"ram_limit": "much"}, {"calibration": 3}, {"output": "here"}, {"bind": 1}):
        with pytest.raises(ingot.Error, match="invalid-option"):
            ingot.compile(model, **options)


def test_saving_spares_the_users_files(tmp_path: Path) -> None:
    module = ingot.compile(ADD, "c")
    (tmp_path / "model.c").write_text("mine")
    with pytest.raises(ingot.Error, match="would-overwrite"):
        module.save(tmp_path)
    with pytest.raises(ingot.Error, match="would-overwrite"):
        module.export_archive(tmp_path / "model.c")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
