#include "codegen/kernels/vector/product_plan.h"

#include <algorithm>

#include "codegen/kernels/vector/emitters.h"

namespace ingot::simd {

ProductPlan::ProductPlan(const Convolution& convolution, const Simd& target, const Settings& facts)
    : conv(convolution),
      simd(target),
      narrow(NarrowPanels::Of(facts, target)),
      pairs(BytePairs::Of(facts, conv.width * conv.height)) {
  shares_weights = facts.contains(kSharedWeights);
  if (narrow) panels.stored = narrow->stored();
  if (conv.quantized()) ChooseArithmetic(facts);
  if (facts.contains("float16")) {
    panels.arithmetic = Arithmetic::kFloat16;
    element = panels.stored = DType::kU16;
  }
  const auto& input = conv.input;
  const bool is_strided = input.y.is_linear() && input.x.is_linear() && input.channel.is_linear();
  // Reading planes in place is fine while the cache can follow each of them.
  const bool is_near = conv.HasDenseRows() || (conv.taps() == 1 && input.channel.is_contiguous()) ||
                       (Stage::IsPlanar(conv) && conv.group_inputs <= 8);
  is_staged = conv.window.IsPadded() || element != input.type || !is_strided || !is_near ||
              Run() % ElementsPerStep(panels.arithmetic) != 0;
  ChooseFold();
  ListTaps();
  // The fold does not depend on chains, which were chosen for it.
  if (pairs) panels.arithmetic = pairs->arithmetic();
}

Settings ProductPlan::Examine(const Convolution& conv, const Simd& simd) {
  if (!conv.quantized()) {
    Settings facts = NarrowPanels::Examine(conv);
    const auto narrow = NarrowPanels::Of(facts, simd);
    const bool halves = simd.target().float16 && conv.HasStoredWeights() &&
                        (!narrow || SizeOf(narrow->stored()) == 2) && LargestWeight(conv) <= 65504;
    return halves ? Settings{{"float16", 1}} : facts;
  }
  const bool fit = WeightsFitBytes(conv);
  if (simd.has_byte_dot()) return {{"byte_weights", fit ? 1 : 0}};
  if (!fit) return {};
  Settings facts = {{"proved_bytes", 1}};
  if (simd.unit().bytes != VectorUnit::kPairs || conv.input.type == DType::kI16) return facts;
  const ProductPlan plan(conv, simd, {{"proved_bytes", 1}, {"proved_pairs", 1}});
  const int64_t run =
      CeilDiv(plan.Run(), plan.panels.fold * ElementsPerStep(Arithmetic::kBytePairs));
  facts.merge(BytePairs::Examine(plan.panels, conv, simd, run));
  return facts;
}

void ProductPlan::ChooseArithmetic(const Settings& facts) {
  const bool fit =
      simd.has_byte_dot() ? facts.at("byte_weights") != 0 : facts.contains("proved_bytes");
  panels.stored = conv.HasStoredWeights() ? DType::kI8 : DType::kI16;
  panels.keeps_zero = conv.HasStoredWeights() && !fit;
  panels.arithmetic = pairs                        ? Arithmetic::kBytePairs
                      : fit && simd.has_byte_dot() ? Arithmetic::kBytes
                                                   : Arithmetic::kHalves;
  // Matrices would waste products on a single row, and on the end of a short run.
  if (fit && simd.unit().bytes == VectorUnit::kMatrices &&
      (shares_weights || conv.width * conv.height > 1) &&
      2 * RoundUp(Run(), 8) <= 3 * RoundUp(Run(), 4)) {
    panels.arithmetic = Arithmetic::kByteMatrices;
  }
  if (conv.input.type == DType::kI16) panels.arithmetic = Arithmetic::kHalves;
  element = panels.arithmetic == Arithmetic::kHalves ? DType::kI16
            : simd.unit().unsigned_bytes             ? DType::kU8
                                                     : DType::kI8;
}

bool ProductPlan::JoinsTaps() const {
  return conv.groups == 1 && conv.window.dilation[1] == 1 && !Stage::IsPlanar(conv);
}

int64_t ProductPlan::Run() const {
  if (Stage::IsPlanar(conv)) return 1;
  return conv.group_inputs * (JoinsTaps() ? conv.window.size[1] : 1);
}

TileProblem ProductPlan::Problem(int64_t fold) const {
  const int64_t runs = conv.taps() * conv.group_inputs / Run();
  const int64_t spacing = Stage::IsPlanar(conv) ? 1
                          : is_staged           ? conv.input_channels()
                                                : std::abs(conv.input.x.stride());
  return {.arithmetic = panels.arithmetic,
          .width = conv.width,
          .height = by_lines() ? 1 : conv.height,
          .vectors = CeilDiv(conv.group_channels * fold, simd.lanes()),
          .steps = runs * CeilDiv(Run(), fold * ElementsPerStep(panels.arithmetic)),
          .row_bytes = spacing * conv.window.stride[1] * SizeOf(element),
          .suits_any_rows = shares_weights};
}

void ProductPlan::ChooseFold() {
  double best = ChooseTile(simd, Problem(1)).cycles;
  for (const int64_t fold : {2, 4}) {
    const bool may_overread = conv.quantized() && is_staged;
    const TileProblem problem = Problem(fold);
    if (!simd.is_x86() || !conv.HasStoredWeights() || narrow || shares_weights ||
        problem.vectors > 3 ||
        (!may_overread && Run() % (fold * ElementsPerStep(panels.arithmetic)) != 0)) {
      continue;
    }
    const double unfolding = 1.25 * fold * CeilDiv(problem.vectors, 2);
    const double cycles =
        ChooseTile(simd, problem).cycles + unfolding * problem.width * problem.height;
    if (cycles < 0.95 * best) {
      best = cycles;
      panels.fold = fold;
    }
  }
  panels.group_vectors = Problem(panels.fold).vectors;
}

Axis ProductPlan::Filter() const {
  const auto& w = conv.weights;
  return Stage::IsPlanar(conv) ? Axis::Join({w.input, w.y, w.x}) : Axis::Join({w.y, w.x, w.input});
}

void ProductPlan::ListTaps() {
  const Axis filter = Filter();
  const int64_t run = Run(), size = filter.size();
  const int64_t excess = RoundUp(run, panels.fold * ElementsPerStep(panels.arithmetic)) - run;
  for (int64_t k = 0; k < size; ++k) {
    panels.taps.push_back(filter.Offset(k));
    if ((k + 1) % run == 0) panels.taps.insert(panels.taps.end(), excess, Panels::kNoWeight);
  }
}

std::vector<Knob> ProductPlan::Knobs(Goal goal) const {
  std::vector<Knob> knobs = TileKnobs(simd, Problem(panels.fold), goal);
  if (panels.fold > 1) {
    // Folded lanes are added up within one panel.
    const int64_t most = MostRows(simd, panels.arithmetic, panels.group_vectors);
    knobs[0] = KnobOf("tile_rows", {std::max<int64_t>(1, most / 2), most},
                      knobs[1].preferred == panels.group_vectors ? knobs[0].preferred : most);
    knobs[1] = KnobOf("tile_vectors", {}, panels.group_vectors);
  }
  if (by_lines()) return knobs;
  // Weights that leave the cache should be fetched for as few blocks as possible.
  const bool is_large = weight_bytes() > 256 << 10 || !conv.HasStoredWeights();
  const auto up_to = [](int64_t bytes) {
    return [bytes](int64_t kib) { return std::min(kib << 10, bytes); };
  };
  const int64_t pixel_elements = std::max(
      conv.input_channels() * conv.window.stride[0] * conv.window.stride[1], conv.channels());
  int64_t block_kib = is_large ? 512 : conv.taps() > 1 ? 64 : 16;
  if (simd.is_x86() && is_large && conv.taps() > 1) block_kib = 256;
  // Without staging or slices, a larger block takes no scratch.
  if (simd.is_x86() && !is_staged && weight_bytes() > 64 << 10 && weight_bytes() <= 192 << 10) {
    block_kib = std::max<int64_t>(block_kib, 64);
  }
  knobs.push_back(KnobOf("block_kib", {8, 16, 32, 64, 128, 256, 512, 1024}, block_kib,
                         up_to(conv.height * conv.width * pixel_elements * SizeOf(element))));
  const int64_t widest_panel = panels.steps() * knobs[1].choices.back() * panels.vector_bytes(simd);
  knobs.push_back(KnobOf("slice_kib", {16, 32, 48, 96, 192, 4096}, 192,
                         up_to(conv.HasStoredWeights() ? widest_panel : 0)));
  knobs.push_back(KnobOf("prefetch", {0, 1}, weight_bytes() > 64 << 10 ? 1 : 0));
  return knobs;
}

void ProductPlan::Schedule(const Settings& schedule) {
  const TileProblem problem = Problem(panels.fold);
  const TileShape shape = ScheduledTile(simd, problem, schedule);
  panels.vectors = shape.vectors;
  unroll = pairs && pairs->chain > 1 ? pairs->chain : schedule.at("unroll");
  tile_lines = LinesPerTile(problem, shape.rows);
  line = Partition(conv.width, shape.rows);
  const bool has_caches = !by_lines();
  // Slices would change how sums in float16 round.
  if (has_caches && panels.arithmetic != Arithmetic::kFloat16)
    CutSlices(schedule.at("slice_kib") << 10);
  CutBlocks(has_caches ? schedule.at("block_kib") << 10 : 0);
  if (is_staged) {
    stage.emplace(conv, simd, element, band_lines, std::min(conv.width, strip_tiles * line.size));
  }
  LayOutDepth();
  constexpr int64_t kSumsBytes = 384 << 10;
  batch_panels =
      slices == 1 ? all_panels() : Partition(all_panels(), CeilDiv(kSumsBytes, sums_bytes())).size;
  prefetches =
      has_caches && schedule.at("prefetch") != 0 && conv.HasStoredWeights() && block_tiles() > 1;
}

void ProductPlan::CutBlocks(int64_t block_bytes) {
  const Shape& stride = conv.window.stride;
  const int64_t channels =
      conv.input_channels() / (conv.taps() == 1 && conv.groups == 1 ? slices : 1);
  const int64_t pixel_bytes = channels * SizeOf(element) * stride[0] * stride[1];
  if (by_lines()) {
    // Scratch is scarce. Whole lines let a driver run row by row, so only a long line is cut.
    block_bytes = conv.height > 1 ? conv.width * pixel_bytes : 4096;
  } else if (weight_bytes() <= 256 << 10) {
    // Small inputs with much work still make enough blocks for threads, and their outputs stay
    // near.
    const int64_t output_bytes = conv.channels() * SizeOf(conv.input.type);
    block_bytes = std::min(block_bytes, 4 * block_bytes * pixel_bytes / output_bytes);
  }
  // Each block finds the centers of chains anew.
  const int64_t fewest = panels.arithmetic == Arithmetic::kByteChains && !by_lines() ? 96 : 1;
  const int64_t pixels = std::max(fewest, block_bytes / pixel_bytes);
  // A band restages the rows that it shares with the next, so it should not be thinner than those.
  const int64_t least = is_staged && !by_lines() ? conv.window.Span(0) / stride[0] : 1;
  const bool cuts_lines = pixels * (conv.height > 1 ? 4 : 1) < conv.width;
  const int64_t lines = std::max({pixels / conv.width, least, tile_lines});
  band_lines = Partition(conv.height / tile_lines, lines / tile_lines).size * tile_lines;
  bands = CeilDiv(conv.height, band_lines);
  strip_tiles = cuts_lines ? Partition(line.count, CeilDiv(pixels, line.size)).size : line.count;
  strips = CeilDiv(line.count, strip_tiles);
}

std::vector<Digit> ProductPlan::Depth(int64_t y, int64_t x, int64_t channel) const {
  const Window& window = conv.window;
  const int64_t step = panels.fold * ElementsPerStep(panels.arithmetic);
  const Digit down{window.size[0], y * window.dilation[0]};
  const Digit across{JoinsTaps() ? 1 : window.size[1], x * window.dilation[1]};
  std::vector<Digit> digits = {down, across, {CeilDiv(Run(), step), step}};
  if (Stage::IsPlanar(conv)) digits = {{conv.group_inputs, channel}, down, across};
  std::erase_if(digits, [](const Digit& digit) { return digit.size == 1; });
  return digits;
}

void ProductPlan::CutSlices(int64_t slice_bytes) {
  const int64_t wanted =
      CeilDiv(panels.steps() * panels.vectors * panels.vector_bytes(simd), slice_bytes);
  if (wanted == 1 || !conv.HasStoredWeights() || line.count * conv.height == tile_lines) return;
  const std::vector<Digit> digits = Depth(0, 0, 0);
  const int64_t outermost = digits[0].size / (pairs && digits.size() == 1 ? pairs->chain : 1);
  for (int64_t count = 2; count <= std::min(outermost, 2 * wanted); ++count) {
    if (outermost % count == 0 && slices < wanted) slices = count;
  }
}

void ProductPlan::LayOutDepth() {
  const int64_t y = stage ? stage->y_stride() : conv.input.y.stride();
  const int64_t x = stage ? stage->x_stride() : conv.input.x.stride();
  const int64_t channel = stage ? stage->channel_stride() : conv.input.channel.stride();
  line_stride = y * conv.window.stride[0];
  pixel_stride = x * conv.window.stride[1];
  group_stride = channel * conv.group_inputs;
  depth = Depth(y, x, channel);
  if (slices == 1) return;
  depth[0].size /= slices;
  slice_stride = depth[0].size * depth[0].stride;
}

Axis ProductPlan::WholeDepth() const {
  return Axis::Join({Axis({{slices, slice_stride}}), Axis(depth)});
}

Tile ProductPlan::TileOf(int64_t pixels, int64_t vectors) const {
  Tile tile{.arithmetic = panels.arithmetic,
            .stored = panels.stored,
            .vectors = vectors,
            .depth = depth,
            .fold = panels.fold,
            .unroll = unroll,
            .chain = pairs ? pairs->chain : 1,
            .narrow = narrow ? &*narrow : nullptr};
  if (panels.keeps_zero) {
    const bool is_signed = IsSigned(conv.graph->type(conv.weights.source).dtype);
    tile.weight_zero = is_signed ? "(int16_t)weight_zero" : "(int16_t)(weight_zero - 128)";
  }
  for (int64_t i = 0; i < tile_lines * pixels; ++i) {
    tile.rows.push_back(i / pixels * line_stride + i % pixels * pixel_stride);
  }
  // Between them, the tiles of a block fetch the next slice.
  if (prefetches)
    tile.prefetch = static_cast<double>(vectors * panels.vector_bytes(simd)) /
                    conv.FetchingTiles(block_tiles());
  return tile;
}

}  // namespace ingot::simd
