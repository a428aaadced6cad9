// Convolutions and matrix products, in float32 and 8-bit integers. See product_plan.h.

#include <algorithm>

#include "codegen/kernels/vector/product_plan.h"
#include "codegen/kernels/vector/requantizer.h"
#include "codegen/kernels/vector/strips.h"

namespace ingot::simd {
namespace {

class ProductKernel : public Kernel {
 public:
  ProductKernel(Convolution conv, Epilogue epilogue, const Simd& simd)
      : conv_(std::move(conv)), epilogue_(std::move(epilogue)), simd_(simd) {}

  bool FollowsSizes() const override { return !conv_.HasStoredWeights(); }
  bool SuitsValues() const override {
    if (MultipliesStrips(*conv_.graph)) return false;
    // Products of int16 are summed in 32 bits, and as they are stored.
    return conv_.input.type != DType::kI16 ||
           (conv_.quantized()->values.input_zero == 0 && LargestSum(conv_) <= INT32_MAX);
  }

  Settings Examine() const override {
    Settings facts = ProductPlan::Examine(conv_, simd_);
    if (conv_.quantized()) facts.merge(Requantizer::Examine(*conv_.graph, *conv_.node, simd_));
    return facts;
  }

  std::vector<Knob> Knobs(const KernelSpec& spec) const override {
    return ProductPlan(conv_, simd_, spec.facts).Knobs(spec.goal);
  }

  void Plan(const KernelSpec& spec, Arguments& arguments) override {
    plan_.emplace(conv_, simd_, spec.facts);
    plan_->Schedule(spec.schedule);
    input_ = arguments.Of(conv_.input.source);
    weights_ =
        conv_.HasStoredWeights() ? PackPanels(arguments) : arguments.Of(conv_.weights.source);
    if (conv_.quantized()) PlanRequantizer(spec.facts, arguments);
    epilogue_.Plan(arguments);
    const int cost = epilogue_.cost() + (requantizer_ ? requantizer_->cost() : 0);
    unrolls_epilogue_ = spec.goal != Goal::kSize && cost <= (requantizer_ ? 24 : 8);
  }

  KernelCode Emit() const override {
    const ProductPlan& plan = *plan_;
    const int64_t panels = plan.all_panels();
    KernelCode code{.rows = plan.blocks() * (plan.by_lines() ? 1 : panels)};
    CWriter c;
    code.scratch_bytes = EmitDeclarations(c);
    if (const std::string blocks = PresentBlocks(); !blocks.empty())
      c.Raw(ShareRows(code.rows, Substitute("($0) * $1", blocks, code.rows / plan.blocks())));
    if (plan.by_lines() || panels == 1) {
      Loop(c, "r", "begin", "end", 1, [&] {
        c.Line("const ptrdiff_t p0 = 0, p1 = $0;", panels);
        EmitBlock(c, "r", "");
      });
    } else {
      c.Block("for (ptrdiff_t r = begin; r < end;)", [&] {
        c.Line(
            "const ptrdiff_t p0 = r % $panels, most = p0 + (end - r < $batch ? end - r : $batch);",
            "panels"_a = panels, "batch"_a = plan.batch_panels);
        c.Line("const ptrdiff_t p1 = most < $0 ? most : $0;", panels);
        EmitBlock(c, Substitute("r / $0", panels), "if (r == begin || p0 == 0)");
        c.Line("r += p1 - p0;");
      });
    }
    code.body = c.text();
    epilogue_.AllowInPlace(code);
    if (plan.by_lines() && conv_.height > 1) conv_.DescribeRows(epilogue_, plan.is_staged, code);
    return code;
  }

 private:
  int64_t PaddedGroupChannels() const { return RoundUp(conv_.group_channels, simd_.lanes()); }

  std::string_view StoredWeight() const {
    return CType(conv_.graph->type(conv_.weights.source).dtype);
  }

  std::string PackPanels(Arguments& arguments) {
    if (plan_->pairs) return plan_->pairs->Pack(plan_->panels, conv_, simd_, arguments);
    if (!plan_->narrow) return plan_->panels.Pack(conv_, simd_, arguments);
    Panels floats = plan_->panels;
    floats.stored = DType::kF32;
    const auto pack = [floats, simd = simd_](const Convolution& conv, Arguments& to) {
      floats.Pack(conv, simd, to);
    };
    return plan_->narrow->Pack(conv_, pack, ChannelsOfLanes(), arguments);
  }

  // The layer's channel for each lane of all groups' vectors, or -1.
  std::vector<int64_t> ChannelsOfLanes() const {
    std::vector<int64_t> channels;
    for (int64_t i = 0; i < conv_.channels(); ++i) {
      channels.push_back(conv_.channel_order.Offset(i));
      if ((i + 1) % conv_.group_channels == 0)
        channels.resize(RoundUp(channels.size(), simd_.lanes()), -1);
    }
    return channels;
  }

  void PlanRequantizer(const Settings& facts, Arguments& arguments) {
    // Tiles multiply bytes as they are stored, so the bias takes away what the zero point adds.
    const auto corrections = [conv = conv_, staged = plan_->element,
                              center = plan_->pairs ? plan_->pairs->center() : 0] {
      if (staged == DType::kI16) return std::vector<int64_t>(conv.channels());
      const int32_t offset = StagingOffset(conv.input.type, staged) - center;
      std::vector<int64_t> sums = WeightSums(conv);
      for (int64_t& sum : sums) sum *= -(conv.quantized()->values.input_zero + offset);
      return sums;
    };
    requantizer_.emplace(*conv_.quantized(), simd_, facts, arguments, ChannelsOfLanes(),
                         corrections);
  }

  // Gives the bytes of scratch.
  int64_t EmitDeclarations(CWriter& c) const {
    const ProductPlan& plan = *plan_;
    const std::string_view word = conv_.quantized() ? "int32_t" : "float",
                           weight = CType(plan.panels.stored);
    c.Line("const $type* const in = (const $type*)$input + $start;",
           "type"_a = CType(conv_.input.type), "input"_a = input_, "start"_a = conv_.input.start);
    c.Line("const $type* const all_weights = $weights;",
           "type"_a = conv_.HasStoredWeights() ? weight : StoredWeight(), "weights"_a = weights_);
    if (requantizer_) requantizer_->Declare(c);
    epilogue_.Declare(c);
    Scratch scratch(simd_);
    const int64_t panel_bytes = plan.panels.vectors * plan.panels.vector_bytes(simd_);
    if (plan.stage) scratch.Declare(c, CType(plan.element), "staged", plan.stage->bytes());
    if (!conv_.HasStoredWeights())
      scratch.Declare(c, weight, "panel_data", plan.panels.steps() * panel_bytes);
    if (plan.slices > 1) scratch.Declare(c, word, "sums", plan.batch_panels * plan.sums_bytes());
    if (plan.pairs && plan.pairs->chain > 1) {
      scratch.Declare(c, word, "centers",
                      plan.panels.steps() / plan.slices / plan.pairs->chain * panel_bytes);
    }
    return scratch.bytes();
  }

  // How many blocks reach to the last element that exists, if that varies.
  std::string PresentBlocks() const {
    const ProductPlan& plan = *plan_;
    const auto scaled = [](const std::string& count, int64_t per_block, int64_t blocks) {
      return count.empty()
                 ? ""
                 : Substitute("($0 + $1) / $2 * $3", count, per_block - 1, per_block, blocks);
    };
    if (conv_.images > 1) return scaled(conv_.ImageReach().count, 1, plan.bands * plan.strips);
    if (plan.bands > 1) return scaled(conv_.LineReach().count, plan.band_lines, plan.strips);
    return scaled(plan.line.Covering(conv_.PixelReach().count), plan.strip_tiles, 1);
  }

  // The panels [p0, p1) of one block.
  void EmitBlock(CWriter& c, std::string_view block, std::string_view staging_test) const {
    const ProductPlan& plan = *plan_;
    const auto place = [&](int64_t below, int64_t count, int64_t step) {
      return Axis({{plan.blocks() / below / count, 0}, {count, step}, {below, 0}}).Offset(block);
    };
    DeclareIndex(c, "image", place(plan.bands * plan.strips, conv_.images, 1));
    DeclareIndex(c, "y0", place(plan.strips, plan.bands, plan.band_lines));
    const Reach images = conv_.ImageReach();
    std::string lines = conv_.LineReach().count;
    if (!lines.empty()) lines = Substitute("($0 + $1 - 1) / $1 * $1", lines, plan.tile_lines);
    DeclareIndex(c, "y1",
                 AtMost(Substitute("y0 + $band < $height ? y0 + $band : $height",
                                   "band"_a = plan.band_lines, "height"_a = conv_.height),
                        lines));
    DeclareIndex(c, "t0", place(1, plan.strips, plan.strip_tiles));
    DeclareIndex(c, "t1",
                 AtMost(Substitute("t0 + $strip < $tiles ? t0 + $strip : $tiles",
                                   "strip"_a = plan.strip_tiles, "tiles"_a = plan.line.count),
                        plan.line.Covering(conv_.PixelReach().count)));
    DeclareIndex(c, "x0", plan.line.Start("t0"));
    c.Line("const $type* const source = $image;", "type"_a = CType(conv_.input.type),
           "image"_a = Sum({"in", conv_.input.image.Offset("image")}));
    const std::string pixels =
        conv_.PixelReach().count.empty() ? "" : plan.line.Start("t1") + " - x0";
    const auto sweep = [&] {
      if (plan.stage) c.Block(staging_test, [&] { plan.stage->Emit(c, pixels); });
      Loop(c, "slice", plan.slices, [&] {
        if (plan.slices > 1) c.Line("$0* kept = sums;", conv_.quantized() ? "int32_t" : "float");
        Loop(c, "panel", "p0", "p1", 1, [&] { EmitPanel(c); });
      });
    };
    if (conv_.graph->sizes.empty()) return sweep();
    c.Block(Substitute("if (y0 < y1 && t0 < t1 && !($0))", images.IsGap("image")), sweep);
  }

  void EmitPanel(CWriter& c) const {
    const ProductPlan& plan = *plan_;
    DeclareIndex(c, "group",
                 conv_.groups == 1 ? "0" : Substitute("panel / $0", plan.group_panels()));
    DeclareIndex(
        c, "n",
        Axis({{conv_.groups, 0}, {plan.group_panels(), plan.panel_channels()}}).Offset("panel"));
    if (const Reach reach = conv_.ChannelReach(); !reach.count.empty() && !conv_.HasStoredWeights())
      c.Line("if (n >= $0) break;", reach.count);
    const int64_t whole = conv_.group_channels / plan.panel_channels() * plan.panel_channels();
    const int64_t rest = conv_.group_channels - whole;
    if (whole == 0 || rest == 0) return EmitSweep(c, rest == 0 ? plan.panel_channels() : rest);
    c.Block(Substitute("if (n < $0)", whole), [&] { EmitSweep(c, plan.panel_channels()); });
    c.Block("else", [&] { EmitSweep(c, rest); });
  }

  // One panel of `channels`, over one block.
  void EmitSweep(CWriter& c, int64_t channels) const {
    const ProductPlan& plan = *plan_;
    const int64_t vectors = CeilDiv(channels * plan.panels.fold, simd_.lanes());
    const int64_t steps = plan.panels.steps(), vector = plan.panels.vector_elements(simd_),
                  slice = steps / plan.slices * vectors * vector;
    std::string panel = "panel_data";
    if (conv_.HasStoredWeights()) {
      panel = Substitute("all_weights + (group * $group_lanes + n) * $depth",
                         "group_lanes"_a = plan.panels.group_vectors * simd_.lanes(),
                         "depth"_a = steps * vector / simd_.lanes());
    } else {
      c.Line("const $type* const weights = $image;", "type"_a = StoredWeight(),
             "image"_a = Sum({"all_weights", std::to_string(conv_.weights.start),
                              conv_.weights.image.Offset("image")}));
      DeclareIndex(c, "channel", Substitute("group * $0 + n", conv_.group_channels));
      const Axis& across = conv_.weights.channel;
      requantizer_ ? EmitIntegerPanelCopy(c, simd_, across, plan.Filter(), plan.Run(), channels)
                   : EmitPanelCopy(c, simd_, across, plan.Filter(), channels, conv_.PresentDepth());
    }
    if (requantizer_) requantizer_->Seek(c, Substitute("group * $0 + n", PaddedGroupChannels()));
    if (plan.narrow) plan.narrow->Seek(c, Substitute("group * $0 + n", PaddedGroupChannels()));
    c.Line("const $type* const slice_data = $panel + slice * $slice_size;",
           "type"_a = CType(plan.panels.stored), "panel"_a = panel, "slice_size"_a = slice);
    if (plan.pairs) plan.pairs->EmitCenters(c, steps / plan.slices, vectors);
    if (plan.prefetches) {
      // Tiles fetch what comes next: this slice of the next panel, or else the next slice of the
      // first panel, or after the last slice whatever follows it.
      c.Line("const ptrdiff_t back = slice < $last ? (panel - p0) * $panel_size : 0;",
             "last"_a = plan.slices - 1, "panel_size"_a = steps * plan.panels.vectors * vector);
      c.Line("const ptrdiff_t onward = panel + 1 < p1 ? $panel_size : $slice_size - back;",
             "panel_size"_a = plan.slices * slice, "slice_size"_a = slice);
      c.Line("const uintptr_t next = (uintptr_t)slice_data + sizeof *slice_data * (size_t)onward;");
      c.Line("uintptr_t ahead = next;");
    }
    Loop(c, "y", "y0", "y1", plan.tile_lines, [&] {
      Loop(c, "t", "t0", "t1", 1, [&] {
        DeclareIndex(c, "x", plan.line.Start("t"));
        if (plan.prefetches && !conv_.graph->sizes.empty())
          c.Line("if (ahead - next >= sizeof *slice_data * $0) ahead = next;", slice);
        plan.line.Dispatch(c, "t", [&](int64_t pixels) { EmitTile(c, pixels, vectors, channels); });
      });
    });
  }

  std::string TileInput() const {
    return Substitute(plan_->stage
                          ? "staged + ((y - y0) * $line + (x - x0) * $pixel + group * $group)"
                          : "source + (y * $line + x * $pixel + group * $group)",
                      "line"_a = plan_->line_stride, "pixel"_a = plan_->pixel_stride,
                      "group"_a = plan_->group_stride);
  }

  void EmitTile(CWriter& c, int64_t pixels, int64_t vectors, int64_t channels) const {
    const ProductPlan& plan = *plan_;
    Tile tile = plan.TileOf(pixels, vectors);
    tile.present_steps = conv_.PresentDepth();
    const auto each_kept = [&](const auto& statement) {
      for (size_t i = 0; i < tile.rows.size() * vectors; ++i) {
        c.Raw(statement(Tile::Sum(i / vectors, i % vectors),
                        Substitute("kept + $0", i * simd_.lanes())));
      }
    };
    if (requantizer_ && tile.fold == 1) {
      tile.Declare(c, simd_, [&](int64_t j) { return requantizer_->Start(j); });
    } else {
      tile.Declare(c, simd_);
    }
    if (plan.slices > 1) {
      c.Block("if (slice > 0)", [&] {
        each_kept([&](const std::string& sum, const std::string& at) {
          return sum + " = " + simd_.Load(at, simd_.lanes(), tile.type()) + ";";
        });
      });
    }
    tile.Accumulate(c, simd_, CType(plan.element),
                    Substitute("$0 + slice * $1", TileInput(), plan.slice_stride), "slice_data");
    if (plan.slices == 1) return EmitFinish(c, tile, pixels, channels);
    c.Block(Substitute("if (slice < $0)", plan.slices - 1), [&] {
      each_kept([&](const std::string& sum, const std::string& at) {
        return simd_.Store(at, sum, simd_.lanes(), tile.type());
      });
    });
    c.Block("else", [&] { EmitFinish(c, tile, pixels, channels); });
    c.Line("kept += $0;", tile.rows.size() * vectors * simd_.lanes());
  }

  void EmitFinish(CWriter& c, const Tile& tile, int64_t pixels, int64_t channels) const {
    const int64_t lanes = simd_.lanes(), vectors = CeilDiv(channels, lanes),
                  rows = tile.rows.size();
    const Epilogue::Place origin = {"image", "y", "x", "group", "n"};
    const auto delta = [&](const std::string& row, int64_t j) -> Epilogue::Place {
      return {"0", Axis({{rows / pixels, 1}, {pixels, 0}}).Offset(row),
              Axis({{rows / pixels, 0}, {pixels, 1}}).Offset(row), "0", std::to_string(j * lanes)};
    };
    const auto count = [&](int64_t j) { return std::min(lanes, channels - j * lanes); };
    const auto finish = [&](const std::string& sum, const std::string& row, int64_t j) {
      epilogue_.Emit(c,
                     requantizer_    ? requantizer_->Apply(sum, j)
                     : plan_->narrow ? plan_->narrow->Finish(sum, j)
                                     : sum,
                     origin, delta(row, j), count(j));
    };
    if (plan_->pairs) {
      plan_->pairs->EmitSpills(
          c, simd_, tile, Substitute("all_weights + $0", plan_->weight_bytes()),
          Substitute("group * $0 + n / $1", plan_->panels.group_vectors, lanes),
          plan_->WholeDepth(), TileInput());
    }
    tile.Unfold(c, simd_);
    for (int64_t i = 0; requantizer_ && tile.fold > 1 && i < rows * vectors; ++i) {
      c.Line("$sum = ingot_vi_add($sum, $start);", "sum"_a = Tile::Sum(i / vectors, i % vectors),
             "start"_a = requantizer_->Start(i % vectors));
    }
    epilogue_.Seek(c, origin);
    if (requantizer_ && requantizer_->CanStore(epilogue_)) {
      std::vector<Requantizer::Result> results;
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < vectors; ++j)
          results.push_back({Tile::Sum(i, j), j, count(j), delta(std::to_string(i), j)});
      }
      return requantizer_->Store(c, epilogue_, origin, results);
    }
    if (unrolls_epilogue_ || rows == 1) {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < vectors; ++j) finish(Tile::Sum(i, j), std::to_string(i), j);
      }
      return;
    }
    // A long epilogue is written once per row, which keeps the C quick to build.
    std::vector<std::string> sums;
    for (int64_t i = 0; i < rows * vectors; ++i)
      sums.push_back(Tile::Sum(i / vectors, i % vectors));
    c.Line("const $type done[] = {$sums};", "type"_a = simd_.Type(tile.type()),
           "sums"_a = fmt::join(sums, ", "));
    Loop(c, "i", rows, [&] {
      for (int64_t j = 0; j < vectors; ++j)
        finish(Substitute("done[i * $vectors + $j]", "vectors"_a = vectors, "j"_a = j), "i", j);
    });
  }

  Convolution conv_;
  Epilogue epilogue_;
  Simd simd_;
  std::optional<ProductPlan> plan_;
  std::optional<Requantizer> requantizer_;
  std::string input_, weights_;
  bool unrolls_epilogue_ = true;
};

}  // namespace

std::unique_ptr<Kernel> MatchProduct(const Graph& group, const Simd& simd) {
  auto conv = Convolution::Of(group, simd, /*with_int16=*/true);
  if (!conv || conv->weights.source < 0) return nullptr;
  auto epilogue = Epilogue::Of(group, simd, conv->node);
  if (!epilogue) return nullptr;
  if (!simd.keeps_lines() || conv->width < 4) conv->FlattenPixels();
  conv->OrderChannelsAsOutput(*epilogue);
  if (!epilogue->SetAxes(
          {conv->images, conv->height, conv->width, conv->groups, conv->group_channels})) {
    return nullptr;
  }
  if (epilogue->IsBetterTransposedLater()) return nullptr;
  return std::make_unique<ProductKernel>(std::move(*conv), std::move(*epilogue), simd);
}

}  // namespace ingot::simd
