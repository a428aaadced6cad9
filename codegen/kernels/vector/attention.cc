// Attention without the score matrix: softmax(f(Q K)) V, where f is any epilogue.
//
// Vectors run along the queries. So the softmax needs nothing across lanes, every head size fills
// the vectors, and keys and values are read where they lie, as rows of the usual tiles. Keys come
// in blocks whose scores stay in the first-level cache; when a block raises a query's maximum, what
// has been summed so far is scaled down to match.

#include <algorithm>

#include "codegen/kernels/vector/convolution.h"
#include "codegen/kernels/vector/panels.h"
#include "codegen/kernels/vector/tile_shape.h"
#include "passes/ir/extents.h"

namespace ingot::simd {
namespace {

// It decides how results round, so it is not a knob.
constexpr int64_t kKeysPerBlock = 96;

class AttentionKernel : public Kernel {
 public:
  AttentionKernel(Matrices queries, Matrices keys, Matrices values, Epilogue scores,
                  Epilogue epilogue, const Simd& simd)
      : q_(std::move(queries)),
        k_(std::move(keys)),
        v_(std::move(values)),
        scores_(std::move(scores)),
        epilogue_(std::move(epilogue)),
        simd_(simd) {}

  // `scores` is the result of the first product.
  void FollowSizes(const Graph& group, const Node& scores) {
    const int64_t queries = q_.row.size(), keys = k_.column.size();
    const ValueId result = scores.results[0];
    present_heads_ = {group, result, q_.matrix.size(), queries * keys};
    present_queries_ = Reach(group, result, queries, keys).count;
    present_keys_ = Reach(group, result, keys, 1).count;
  }

  bool FollowsSizes() const override { return true; }

  std::vector<Knob> Knobs(const KernelSpec&) const override {
    const int64_t vectors =
        Partition(CeilDiv(q_.row.size(), simd_.lanes()), simd_.registers() / 8).size;
    return {KnobOf("tile_vectors", {1, 2}, vectors)};
  }

  void Plan(const KernelSpec& spec, Arguments& arguments) override {
    width_ = spec.schedule.at("tile_vectors") * simd_.lanes();
    for (const Matrices* m : {&q_, &k_, &v_}) arguments_.push_back(arguments.Of(m->source));
    scores_.Plan(arguments);
    epilogue_.Plan(arguments);
  }

  KernelCode Emit() const override {
    const int64_t queries = q_.row.size(), blocks = CeilDiv(queries, width_),
                  rest = queries % width_;
    CWriter c;
    scores_.Declare(c);
    epilogue_.Declare(c);
    Scratch scratch(simd_);
    scratch.Declare(c, "float", "panel_data", q_.column.size() * width_ * 4);
    scratch.Declare(c, "float", "scores", kKeysPerBlock * width_ * 4);
    scratch.Declare(c, "float", "sums", v_.column.size() * width_ * 4);
    scratch.Declare(c, "float", "results", RoundUp(v_.column.size(), simd_.lanes()) * width_ * 4);
    if (CopiesValues()) scratch.Declare(c, "float", "copied", kKeysPerBlock * v_.column.size() * 4);
    Loop(c, "r", "begin", "end", 1, [&] {
      DeclareIndex(c, "head", Substitute("r / $0", blocks));
      DeclareIndex(c, "channel",
                   Substitute("r % $blocks * $width", "blocks"_a = blocks, "width"_a = width_));
      if (!present_heads_.count.empty()) c.Line("if (head >= $0) break;", present_heads_.count);
      SkipGap(c, present_heads_, "head");
      if (!present_queries_.empty()) c.Line("if (channel >= $0) continue;", present_queries_);
      const auto declare = [&](std::string_view name, const Matrices& m,
                               const std::string& argument) {
        c.Line("const float* const $name = (const float*)$argument + ($start + $matrix);",
               "name"_a = name, "argument"_a = argument, "start"_a = m.start,
               "matrix"_a = m.matrix.Offset("head"));
      };
      declare("weights", q_, arguments_[0]);
      declare("keys", k_, arguments_[1]);
      declare("values", v_, arguments_[2]);
      if (!present_queries_.empty() && std::min(width_, queries) > simd_.lanes()) {
        // One vector serves the last few queries, such as a decoder's only one.
        c.Block(Substitute("if ($present - channel <= $lanes && channel + $lanes <= $queries)",
                           "present"_a = present_queries_, "lanes"_a = simd_.lanes(),
                           "queries"_a = queries),
                [&] {
                  EmitQueries(c, simd_.lanes());
                  c.Line("continue;");
                });
      }
      if (blocks == 1 || rest == 0) return EmitQueries(c, rest == 0 ? width_ : rest);
      c.Block(Substitute("if (channel < $0)", queries - rest), [&] { EmitQueries(c, width_); });
      c.Block("else", [&] { EmitQueries(c, rest); });
    });
    return {.body = c.text(), .rows = q_.matrix.size() * blocks, .scratch_bytes = scratch.bytes()};
  }

 private:
  // Tiles pass over a block's values several times. Rows that lie far apart share few cache sets.
  bool CopiesValues() const {
    return v_.column.is_contiguous() && v_.column.size() >= 32 && v_.row.stride() % 128 == 0;
  }

  void EmitQueries(CWriter& c, int64_t count) const {
    const int64_t vectors = CeilDiv(count, simd_.lanes()), keys = k_.column.size();
    EmitPanelCopy(c, simd_, q_.row, q_.column, count);
    // A finite start keeps a block that is wholly masked from giving NaN.
    c.Unroll(vectors,
             "ingot_vf top$0 = ingot_vf_splat(-3.40282347e38f), total$0 = ingot_vf_zero();");
    c.Line("ingot_zero_floats(sums, $0);", v_.column.size() * vectors * simd_.lanes());
    const Partition blocks(keys, kKeysPerBlock);
    const int64_t whole = keys / blocks.size * blocks.size;
    Loop(c, "key", "0", AtMost(std::to_string(whole), present_keys_), blocks.size,
         [&] { EmitKeys(c, blocks.size, count); });
    if (whole < keys) {
      c.Block("", [&] {
        DeclareIndex(c, "key", std::to_string(whole));
        IfBelow(c, "key", present_keys_, [&] { EmitKeys(c, keys - whole, count); });
      });
    }
    EmitResults(c, count);
  }

  // Calls `finish` after each tile of `count` rows; the variable `i` is its first row.
  void EmitTiles(CWriter& c, int64_t count, int64_t vectors, const Axis& rows, Digit depth,
                 std::string_view input, std::string_view weights, std::string_view present_rows,
                 const std::string& present_depth,
                 const std::function<void(int64_t rows)>& finish) const {
    const Partition tiles(count, MostRows(simd_, Arithmetic::kFloat, vectors));
    Loop(c, "t", "0", AtMost(std::to_string(tiles.count), tiles.Covering(present_rows)), 1, [&] {
      DeclareIndex(c, "i", tiles.Start("t"));
      tiles.Dispatch(c, "t", [&](int64_t size) {
        Tile tile{.vectors = vectors, .depth = {depth}, .unroll = simd_.is_neon() ? 4 : 2};
        tile.present_steps = present_depth;
        for (int64_t i = 0; i < size; ++i) tile.rows.push_back(rows.Offset(i));
        tile.Declare(c, simd_);
        tile.Accumulate(
            c, simd_, "float",
            Substitute("$input + i * $stride", "input"_a = input, "stride"_a = rows.stride()),
            weights);
        finish(size);
      });
    });
  }

  void EmitKeys(CWriter& c, int64_t keys, int64_t count) const {
    const int64_t lanes = simd_.lanes(), vectors = CeilDiv(count, lanes), pitch = vectors * lanes;
    const auto each_sum = [&](int64_t rows, std::string_view array, const auto& body) {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < vectors; ++j)
          body(i, j,
               Substitute("$array + i * $pitch + $offset", "array"_a = array, "pitch"_a = pitch,
                          "offset"_a = i * pitch + j * lanes));
      }
    };
    const std::string present = present_keys_.empty() ? "" : "left";
    const std::string end = present.empty() ? std::to_string(keys) : present;
    if (!present.empty())
      DeclareIndex(c, present, AtMost(present_keys_ + " - key", std::to_string(keys)));
    c.Unroll(vectors, "ingot_vf scale$0 = top$0;");
    EmitTiles(c, keys, vectors, k_.column, {k_.row.size(), k_.row.stride()},
              Substitute("keys + key * $0", k_.column.stride()), "panel_data", present, "",
              [&](int64_t rows) {
                const Epilogue::Place origin = {"head", "key + i", "channel"};
                scores_.Seek(c, origin);
                each_sum(rows, "scores", [&](int64_t i, int64_t j, const std::string& address) {
                  scores_.Emit(c, Tile::Sum(i, j), origin,
                               {"0", std::to_string(i), std::to_string(j * lanes)},
                               std::min(lanes, count - j * lanes));
                  if (!present.empty() && i > 0) c.Line("if (i + $0 < left)", i);
                  c.Line("top$j = ingot_vf_max($sum, top$j);", "j"_a = j,
                         "sum"_a = Tile::Sum(i, j));
                  c.Raw(simd_.Store(address, Tile::Sum(i, j), lanes));
                });
              });
    c.Unroll(vectors, "scale$0 = ingot_vf_exp_bounded(scale$0 - top$0), total$0 *= scale$0;");
    Loop(c, "i", "0", end, 1, [&] {
      each_sum(1, "scores", [&](int64_t, int64_t j, const std::string& address) {
        c.Line("const ingot_vf p$j = ingot_vf_exp_bounded(ingot_vf_load($address) - top$j);",
               "j"_a = j, "address"_a = address);
        c.Line("ingot_vf_store($address, p$j), total$j += p$j;", "j"_a = j, "address"_a = address);
      });
    });
    if (CopiesValues()) {
      Loop(c, "i", "0", end, 1, [&] {
        c.Line("ingot_copy_floats(copied + i * $size, values + (key + i) * $stride, $size);",
               "size"_a = v_.column.size(), "stride"_a = v_.row.stride());
      });
    }
    EmitTiles(
        c, v_.column.size(), vectors, v_.column,
        {keys, CopiesValues() ? v_.column.size() : v_.row.stride()},
        CopiesValues() ? "copied" : Substitute("values + key * $0", v_.row.stride()), "scores", "",
        present, [&](int64_t rows) {
          each_sum(rows, "sums", [&](int64_t i, int64_t j, const std::string& address) {
            c.Line(
                "ingot_vf_store($address, ingot_vf_fma($sum, ingot_vf_load($address), scale$j));",
                "address"_a = address, "sum"_a = Tile::Sum(i, j), "j"_a = j);
          });
        });
  }

  // Divides by the totals, and turns the sums so that vectors run along each query's results.
  void EmitResults(CWriter& c, int64_t count) const {
    const int64_t lanes = simd_.lanes(), vectors = CeilDiv(count, lanes), size = v_.column.size();
    const int64_t pitch = RoundUp(size, lanes);
    c.Unroll(vectors, "total$0 = 1.0f / total$0;");
    Loop(c, "i", size, [&] {
      c.Line("float* const row = sums + i * $0;", vectors * lanes);
      c.Unroll(vectors,
               "ingot_vf_store(row + $i * $lanes, ingot_vf_load(row + $i * $lanes) * total$i);",
               "lanes"_a = lanes);
    });
    Loop(c, "j", "0", std::to_string(count), lanes, [&] {
      ForEachVector(c, simd_, "k", size, [&](int64_t rows) {
        c.Line(
            "ingot_vf_transpose(results + j * $pitch + k, $pitch, sums + k * $sums_pitch + j, "
            "$sums_pitch, $rows, $lanes);",
            "pitch"_a = pitch, "sums_pitch"_a = vectors * lanes, "rows"_a = rows,
            "lanes"_a = lanes);
      });
    });
    Loop(c, "i", count, [&] {
      const Epilogue::Place origin = {"head", "channel + i", "0"};
      epilogue_.Seek(c, origin);
      ForEachVector(c, simd_, "k", size, [&](int64_t used) {
        epilogue_.Emit(c, simd_.Load(Substitute("results + i * $0 + k", pitch), used), origin,
                       {"0", "0", "k"}, used);
      });
    });
  }

  Matrices q_, k_, v_;
  Epilogue scores_, epilogue_;
  Simd simd_;
  int64_t width_ = 0;  // Queries per row of the kernel.
  std::vector<std::string> arguments_;
  Reach present_heads_;
  std::string present_queries_, present_keys_;
};

// The first product, the softmax and the second product, if those are the group's anchors.
std::vector<const Node*> AttentionAnchors(const Graph& group) {
  std::vector<const Node*> anchors = AnchorsOf(group);
  if (anchors.size() != 3 || !anchors[0]->as<op::MatMul>() || !anchors[2]->as<op::MatMul>())
    return {};
  const TensorType& scores = group.type(anchors[1]->results[0]);
  const Node* weights = group.producer(anchors[2]->operands[0]);
  if (weights && weights->as<op::Reshape>()) weights = group.producer(weights->operands[0]);
  const bool is_softmax = anchors[1]->op == Op(op::Softmax{scores.rank() - 1}) &&
                          scores.dtype == DType::kF32 &&
                          scores.shape.back() == group.shape(anchors[0]->results[0]).back();
  return is_softmax && weights == anchors[1] ? anchors : std::vector<const Node*>();
}

}  // namespace

std::unique_ptr<Kernel> MatchAttention(const Graph& group, const Simd& simd) {
  const std::vector<const Node*> anchors = AttentionAnchors(group);
  if (anchors.empty() || group.type(anchors[0]->results[0]).dtype != DType::kF32) return nullptr;
  auto q = Matrices::Of(group, *anchors[0], 0), k = Matrices::Of(group, *anchors[0], 1);
  auto v = Matrices::Of(group, *anchors[2], 1);
  auto scores = Epilogue::Of(group, simd, anchors[0], anchors[1]->operands[0]);
  auto epilogue = Epilogue::Of(group, simd, anchors[2]);
  if (!q || !k || !v || !scores || !epilogue || !scores->output().is_contiguous()) return nullptr;
  const int64_t heads = q->matrix.size(), queries = q->row.size(), keys = k->column.size();
  const Axis keys_first({{heads, queries * keys}, {queries, 1}, {keys, queries}});
  if (2 * queries < simd.lanes() || v->matrix.size() != heads || v->row.size() != keys ||
      !k->row.is_linear() || !k->column.is_linear() || !v->row.is_linear() ||
      !v->column.is_linear() || !scores->Reorder(keys_first, {}) ||
      !scores->SetAxes({heads, keys, queries}) ||
      !epilogue->SetAxes({heads, queries, v->column.size()})) {
    return nullptr;
  }
  // A mask that differs between queries is read lane by lane. That pays only if it saves much
  // memory.
  if (scores->reads_lane_by_lane() && queries * keys <= 1 << 17) return nullptr;
  // Of the sums, only those over the keys may vary, and all three nodes must see them so.
  const std::string present_keys = SizeNames(group, anchors[0]->results[0]).back();
  if (NeedsExactSizes(group, *anchors[0]) ||
      SizeNames(group, anchors[1]->operands[0]).back() != present_keys ||
      SizeNames(group, anchors[2]->operands[0]).back() != present_keys) {
    return nullptr;
  }
  auto kernel =
      std::make_unique<AttentionKernel>(*q, *k, *v, std::move(*scores), std::move(*epilogue), simd);
  kernel->FollowSizes(group, *anchors[0]);
  return kernel;
}

}  // namespace ingot::simd
