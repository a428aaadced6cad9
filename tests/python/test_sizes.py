"""Sizes that are decided at run time, against ONNX Runtime."""

from typing import Any

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from helpers import onnx_model, random_floats

import ingot


def ints(*numbers: int) -> Any:
    return np.array(numbers, np.int64)


LISTS = {"zero": ints(0), "one": ints(1), "two": ints(2), "last": ints(-1), "far": ints(1 << 40)}


def graph_of(inputs: str, nodes: str, **weights: Any) -> bytes:
    """Every tensor whose name starts with y (float) or k (int64) is an output."""
    made = [
        name.strip() for line in nodes.splitlines() for name in line.partition("=")[0].split(",")
    ]
    kinds = {"y": "float", "k": "int64"}
    outputs = ", ".join(f"{kinds[name[0]]}[] {name}" for name in made if name[:1] in kinds)
    used = {name: value for name, value in LISTS.items() if name in nodes}
    return onnx_model(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", **used, **weights)


def expect_same(file: bytes, sets: list[dict[str, Any]], **options: Any) -> None:
    peer = onnxruntime.InferenceSession(file)
    model = ingot.load(file, **options)
    for feeds in sets:
        for port, ours, theirs in zip(
            model.outputs, model.run(feeds), peer.run(None, feeds), strict=True
        ):
            assert ours.shape == theirs.shape, port.name
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4, err_msg=port.name)


@pytest.mark.parametrize(("target", "threads"), [("host", 3), ("c", 1)])
def test_a_sequence_of_any_length(target: str, threads: int) -> None:
    file = graph_of(
        "float[1,n,32] x",
        """q = MatMul(x, w)
           t = Transpose<perm = [0, 2, 1]>(x)
           s = MatMul(q, t)
           p = Softmax(s)
           y_attention = MatMul(p, x)
           y_norm = LayerNormalization(q, gain)
           y_mean = ReduceMean<axes = [1]>(q)
           y_columns = Softmax<axis = 1>(x)
           k_best = ArgMax<axis = 1>(q)
           y_joined = Concat<axis = 1>(x, q)
           y_tail = Slice(y_joined, one, far, one, two)
           y_flat = Reshape(t, last)
           y_sums = CumSum(x, axis)
           k_shape = Shape(y_tail)
           steps = Transpose<perm = [1, 0, 2]>(x)
           y_all, y_last = GRU<hidden_size = 4>(steps, gates, loop)""",
        w=random_floats(32, 32) / 4,
        gain=random_floats(32),
        axis=np.array(1),
        gates=random_floats(1, 12, 32),
        loop=random_floats(1, 12, 4),
    )
    sets = [{"x": random_floats(1, n, 32)} for n in (70, 1, 33, 2, 16)]
    expect_same(
        file, sets, input_shapes={"x": (1, range(1, 71), 32)}, target=target, threads=threads
    )


@pytest.mark.parametrize("target", ["host", "c"])
def test_a_picture_of_any_size(target: str) -> None:
    file = graph_of(
        "float[1,16,h,w] x",
        """a = Conv<pads = [1, 1, 1, 1]>(x, dense)
           b = Conv<pads = [1, 1, 1, 1], strides = [2, 2], group = 16>(a, each)
           y_pool = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(b)
           y_mean = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)
           y_all = GlobalAveragePool(b)
           y_up = ConvTranspose<strides = [2, 2]>(b, dense)
           y_shuffled = DepthToSpace<blocksize = 2>(a)
           y_large = Resize<mode = "linear">(b, , scales)
           y_mirror = Pad<mode = "reflect">(x, pads)""",
        dense=random_floats(16, 16, 3, 3) / 8,
        each=random_floats(16, 1, 3, 3),
        scales=np.array([1, 1, 1.5, 2], "f4"),
        pads=ints(0, 0, 1, 0, 0, 0, 1, 1),
    )
    sets = [{"x": random_floats(1, 16, *size)} for size in ((20, 24), (2, 3), (7, 24), (19, 10))]
    shapes = {"x": (1, 16, range(2, 21), range(2, 25))}
    expect_same(file, sets, input_shapes=shapes, target=target)


def test_sizes_that_depend_on_the_data() -> None:
    file = graph_of(
        "float[1,12,4] boxes, float[1,2,12] scores, float limit",
        """k_kept = NonMaxSuppression(boxes, scores, far, overlap, limit)
           chosen = Gather<axis = 1>(k_kept, two)
           y_boxes = Gather<axis = 1>(boxes, chosen)
           above = Greater(scores, limit)
           k_places = NonZero(above)
           mask = Reshape(above, last)
           y_scores = Compress(scores, mask)
           y_sum = ReduceSum(y_scores)
           count = Size(y_scores)
           k_steps = Range(start, count, step)""",
        overlap=np.array(0.3, "f4"),
        start=np.array(1),
        step=np.array(2),
    )
    feeds = {"boxes": random_floats(1, 12, 4), "scores": random_floats(1, 2, 12)}
    expect_same(file, [{**feeds, "limit": np.array(at, "f4")} for at in (-2, 2, 0.5, 0)])


REPEAT = """total = ReduceSum<keepdims = 0>(counts)
            k_frames = Range(start, total, step)"""


def test_a_size_that_nothing_bounds() -> None:
    file = graph_of("int64[n] counts", REPEAT, start=np.array(0), step=np.array(1))
    shapes = {"counts": (range(1, 5),)}
    with pytest.raises(ingot.Error, match="--max-shape 'k_frames="):
        ingot.load(file, input_shapes=shapes)
    model = ingot.load(file, input_shapes=shapes, max_shapes={"k_frames": (10,)})
    with pytest.raises(ingot.Error, match="(?i)bound"):
        model.run({"counts": ints(5, 6)})
    assert model.run({"counts": ints(4, 3, 3)})[0].tolist() == list(range(10))


def test_sizes_that_do_not_fit_each_other() -> None:
    file = graph_of("float[n] a, float[m] b", "y = Add(a, b)")
    model = ingot.load(file, input_shapes={"a": (range(2, 9),), "b": (range(2, 6),)})
    assert model.run({"a": [1, 2], "b": [3, 4]})[0].tolist() == [4, 6]
    with pytest.raises(ingot.Error, match="(?i)shape"):
        model.run({"a": [1, 2, 3], "b": [3, 4]})


def test_an_operator_that_needs_fixed_sizes_says_so() -> None:
    file = graph_of("float[1,n,1] x", "y = DFT<axis = 1>(x)")
    with pytest.raises(ingot.Error, match=r"DFT.*float32\[1,2\.\.8,1\]"):
        ingot.load(file, input_shapes={"x": (1, range(2, 9), 1)})


def test_samplers_and_pools_that_round_up() -> None:
    file = graph_of(
        "float[n,2,h,w] x, float[k,4] boxes, int64[k] images",
        """y_max = MaxPool<kernel_shape = [3, 2], strides = [2, 3], ceil_mode = 1>(x)
           y_mean = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], """
        """ceil_mode = 1, count_include_pad = 1>(x)
           grid = Transpose<perm = [0, 2, 3, 1]>(x)
           y_warped = GridSample<padding_mode = "reflection">(x, grid)
           y_cubic = Resize<mode = "cubic">(x, , scales)
           y_gram = Einsum<equation = "bchw,bdhw->bcd">(x, x)
           y_boxes = RoiAlign<output_height = 2, spatial_scale = 5.0>(x, boxes, images)""",
        scales=np.array([1, 1, 1.5, 2], "f4"),
    )
    sets = [
        {
            "x": random_floats(n, 2, h, w),
            "boxes": np.sort(abs(random_floats(k, 4))),
            "images": np.arange(k) % n,
        }
        for n, h, w, k in ((2, 9, 10, 4), (1, 3, 3, 1), (2, 6, 5, 3), (1, 8, 7, 0))
    ]
    shapes = {"x": (range(1, 3), 2, range(3, 10), range(3, 11)), "boxes": (range(5), 4)}
    expect_same(file, sets, input_shapes=shapes)


def test_a_forest_scores_a_batch_of_any_size() -> None:
    file = graph_of(
        "float[n,2] x",
        """s = ai.onnx.ml.Scaler<offset = [0.1, 0.2], scale = [2.0, 1.0]>(x)
           k_label, y_odds = ai.onnx.ml.LinearClassifier<coefficients = [1.0, 0.0, 0.0, 1.0], """
        """intercepts = [0.0, 0.5], classlabels_ints = [7, 9], post_transform = "SOFTMAX">(s)
           y_trees = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, """
        """nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [1, 0, 0], """
        """nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.0, 0.0, 0.0], """
        """nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], target_ids = [0, 0], """
        """target_treeids = [0, 0], target_nodeids = [1, 2], target_weights = [1.0, 2.0]>(s)""",
    )
    sets = [{"x": random_floats(n, 2)} for n in (9, 1, 4)]
    expect_same(file, sets, input_shapes={"x": (range(1, 10), 2)})


def test_a_cache_grows_until_it_is_full() -> None:
    file = onnx_model(
        """g (bool[1] cached, float[1,2,n,4] x, float[1,2,p,4] past_self, float[1,2,1,4] past_first)
             => (float[] y, float[] next_self, float[] next_first) {
           y, next_self, next_first = If(cached) <
             then_branch = later () => (float[] a, float[] b, float[] c) {
               b = Concat<axis = 2>(past_self, x)
               sum = ReduceSum(b, two)
               a = Add(sum, past_first)
               c = Constant<value = float[0,2,1,4] {}>() },
             else_branch = first () => (float[] d, float[] e, float[] f) {
               e = Identity(x)
               f = ReduceSum(x, two)
               d = Add(f, f) }> }""",
        two=ints(2),
    )
    shapes = {"x": (1, 2, range(1, 4), 4), "past_self": (1, 2, range(7), 4)}
    model = ingot.load(file, input_shapes=shapes, states={"next_*": "past_*"})
    tokens = random_floats(1, 2, 7, 4)
    for _ in range(2):
        for start, end in (0, 2), (2, 3), (3, 6):
            (y,) = model.run({"cached": [start > 0], "x": tokens[:, :, start:end]})
            expected = tokens[:, :, :end].sum(2) + tokens[:, :, :2].sum(2)
            np.testing.assert_allclose(y[:, :, 0], expected, atol=1e-5)
        with pytest.raises(ingot.Error, match="(?i)bound"):
            model.run({"cached": [True], "x": tokens[:, :, 6:]})


def test_a_loop_that_collects_and_the_best_of_distinct_values() -> None:
    file = onnx_model(
        """g (float[n] x) => (float[] halves, float[] distinct, int64[] counts, float[] best) {
           coarse = Round(x)
           distinct, first, which, counts = Unique(coarse)
           k = Shape(distinct)
           best, places = TopK(x, k)
           top = ReduceMax<keepdims = 0>(x)
           go = Greater(top, half)
           end, halves = Loop(most, go, top) <body = b (int64 i, bool c, float v)
               => (bool more, float next, float kept) {
             next = Mul(v, half)
             kept = Identity(v)
             more = Greater(next, half) }> }""",
        most=np.array(9),
        half=np.array(0.5, "f4"),
    )
    sets = [{"x": np.abs(random_floats(n)) * n + 1} for n in (12, 1, 5)]
    expect_same(file, sets, input_shapes={"x": (range(1, 13),)})


def test_group_query_attention_takes_a_prompt_and_then_tokens() -> None:
    file = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (float[1,n,64] q, float[1,n,32] k, float[1,2,p,16] past_k, float[1,2,p,16] past_v,
           int32[1] last, int32 total) => (float[] y, float[] next_k, float[] next_v) {
          v = Neg(k)
          y, next_k, next_v = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
            q, k, v, past_k, past_v, last, total) }"""
    ).SerializeToString()
    shapes = {"q": (1, range(1, 6)), "past_k": (1, 2, range(9))}
    model = ingot.load(file, input_shapes=shapes, states={"next_*": "past_*"})
    peer = onnxruntime.InferenceSession(file)
    keys = values = np.zeros((1, 2, 0, 16), "f4")
    for count, total in (4, 4), (1, 5), (1, 6):
        feeds = {"q": random_floats(1, count, 64), "k": random_floats(1, count, 32) * total}
        feeds |= {"last": np.array([total - 1], "i4"), "total": np.array(total, "i4")}
        expected, keys, values = peer.run(None, {**feeds, "past_k": keys, "past_v": values})
        np.testing.assert_allclose(model.run(feeds)[0], expected, atol=1e-4)


def test_precisions_are_chosen_on_samples_of_several_sizes() -> None:
    file = graph_of(
        "float[b,n,64] x",
        """h = MatMul(x, first)
           y = MatMul(h, second)""",
        first=random_floats(64, 64),
        second=random_floats(64, 32),
    )
    samples = [random_floats(*sizes, 64) for sizes in ((2, 9), (1, 3))]
    shapes = {"x": (range(1, 3), range(1, 10), 64)}
    model = ingot.load(
        file, input_shapes=shapes, quantize="auto", max_error=0.03, calibration=samples
    )
    assert model.report["weight_bytes"] < 1.3 * 64 * 96
    (want,) = onnxruntime.InferenceSession(file).run(None, {"x": samples[1]})
    assert np.linalg.norm(model.run({"x": samples[1]})[0] - want) < 0.03 * np.linalg.norm(want)
