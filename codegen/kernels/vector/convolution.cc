#include "codegen/kernels/vector/convolution.h"

#include <algorithm>

namespace ingot::simd {
namespace {

// The axes of `layout`, as a tensor of `sizes`.
bool SplitInto(const std::optional<Layout>& layout, const Shape& sizes, ValueId& source,
               int64_t& start, const std::vector<Axis*>& axes) {
  const auto parts = layout ? layout->axis.Split(sizes) : std::nullopt;
  if (!parts) return false;
  source = layout->source;
  start = layout->start;
  for (size_t i = 0; i < axes.size(); ++i) *axes[i] = (*parts)[i];
  return true;
}

bool DescribeMatMul(Convolution& conv) {
  const auto a = Matrices::Of(*conv.graph, *conv.node, 0),
             b = Matrices::Of(*conv.graph, *conv.node, 1);
  if (!a || !b) return false;
  conv.images = a->matrix.size();
  conv.width = a->row.size();
  conv.group_inputs = a->column.size();
  conv.group_channels = b->column.size();
  conv.input = {DType::kF32, a->source, a->start, a->matrix, Axis(), a->row, a->column};
  conv.weights = {.source = b->source,
                  .start = b->start,
                  .image = b->matrix,
                  .channel = b->column,
                  .input = b->row};
  return true;
}

bool DescribeWindowed(Convolution& conv, const Window& window, std::optional<int64_t> groups) {
  if (window.rank() != 2) return false;
  const Graph& graph = *conv.graph;
  const std::vector<ValueId>& operands = conv.node->operands;
  const Shape& result = graph.shape(conv.node->results[0]);
  conv.window = window;
  conv.images = result[0];
  conv.height = result[1];
  conv.width = result[2];
  conv.groups = groups.value_or(result[3]);
  conv.group_channels = result[3] / conv.groups;
  conv.group_inputs = graph.shape(operands[0])[3] / conv.groups;
  auto& x = conv.input;
  auto& w = conv.weights;
  return SplitInto(LayoutOf(graph, operands[0]), graph.shape(operands[0]), x.source, x.start,
                   {&x.image, &x.y, &x.x, &x.channel}) &&
         (!groups || SplitInto(LayoutOf(graph, operands[1]), graph.shape(operands[1]), w.source,
                               w.start, {&w.channel, &w.y, &w.x, &w.input}));
}

}  // namespace

std::optional<Matrices> Matrices::Of(const Graph& graph, const Node& product, int operand) {
  const ValueId id = product.operands[operand];
  Shape shape = graph.shape(product.results[0]);
  const int64_t rows = shape.end()[-2] = graph.shape(id).end()[-2];
  const int64_t columns = shape.back() = graph.shape(id).back();
  auto layout = LayoutOf(graph, id);
  if (layout) layout = ThroughBroadcast(graph.shape(id), shape, *layout);
  Matrices m;
  if (!SplitInto(layout, {Product(shape) / (rows * columns), rows, columns}, m.source, m.start,
                 {&m.matrix, &m.row, &m.column})) {
    return {};
  }
  return m;
}

std::optional<Convolution> Convolution::Of(const Graph& graph, const Simd& simd, bool with_int16) {
  Convolution conv{.graph = &graph, .node = AnchorOf(graph)};
  if (!conv.node || conv.node->operands.empty()) return {};
  const DType type = conv.input.type = graph.type(conv.node->operands[0]).dtype;
  const bool is_float = type == DType::kF32;
  const bool is_bytes = (type == DType::kI8 || type == DType::kU8) && !simd.is_scalar();
  const Overloaded describe{
      [&](const op::MatMul&) { return is_float && DescribeMatMul(conv); },
      [&](const op::Conv& o) { return is_float && DescribeWindowed(conv, o.window, o.groups); },
      [&](const op::Pool& o) {
        return (is_float || is_bytes) && DescribeWindowed(conv, o.window, {});
      },
      [&](const op::QAveragePool& o) { return is_bytes && DescribeWindowed(conv, o.window, {}); },
      [&](const op::QConv& o) {
        if (with_int16 && type == DType::kI16 && !simd.is_scalar()) {
          // Windows that keep channels apart would fill one lane.
          return o.accumulator == DType::kI64 && !o.raw &&
                 DescribeWindowed(conv, o.window, o.groups) && conv.group_channels > 1 &&
                 conv.HasStoredWeights() && SizeOf(graph.type(conv.weights.source).dtype) == 1;
        }
        return is_bytes && o.accumulator == DType::kI32 &&
               DescribeWindowed(conv, o.window, o.groups);
      },
      [](const auto&) { return false; },
  };
  if (!std::visit(describe, conv.node->op)) return {};
  conv.channel_order = Axis({{conv.channels(), 1}});
  return conv;
}

bool Convolution::HasStoredWeights() const {
  return graph->values[weights.source].is_stored() && weights.image.is_broadcast();
}

bool Convolution::HasDenseRows() const {
  return Axis::Join({input.x, input.channel}).is_contiguous();
}

std::string Convolution::PresentDepth() const {
  return node->as<op::MatMul>() ? SizeNames(*graph, node->operands[0]).back() : "";
}

void Convolution::FlattenPixels() {
  if (ReachOf(images * height * width, channels()).has_gaps()) return;
  const Axis pixels = Axis::Join({input.image, input.y, input.x});
  if (!IsPointwise() || !weights.image.is_broadcast() || !pixels.is_linear() ||
      pixels.size() != images * height * width) {
    return;
  }
  window = Window::Of({1, 1});
  width = pixels.size();
  images = height = 1;
  input.image = input.y = weights.image = Axis();
  input.x = pixels;
}

void Convolution::OrderChannelsAsOutput(Epilogue& epilogue) {
  const int64_t pixels = images * height * width;
  const auto output = epilogue.output().Split({pixels, channels()});
  if (groups > 1 || !HasStoredWeights() || !output) return;
  const Axis key = Axis::Join({Axis({{pixels, 2 * epilogue.output().size()}}), (*output)[1]});
  Axis order = Axis::Join({Axis({{pixels, 0}}), channel_order});
  if (epilogue.Reorder(key, {&order})) channel_order = (*order.Split({pixels, channels()}))[1];
}

void Convolution::DescribeRows(const Epilogue& epilogue, bool reads_first, KernelCode& code) const {
  const auto index = std::find(graph->inputs.begin(), graph->inputs.end(), input.source);
  const Axis whole = Axis::Join({input.y, input.x, input.channel});
  if (images > 1 || index == graph->inputs.end() || !epilogue.output().is_contiguous()) return;
  code.inputs.resize(graph->inputs.size());
  for (InputUse& other : code.inputs) {
    if (other.rows_independent) other.rows = {.count = height};
  }
  InputUse& use = code.inputs[index - graph->inputs.begin()];
  if (!whole.is_contiguous() || whole.size() != graph->type(input.source).elements() ||
      epilogue.Reads(input.source) || weights.source == input.source) {
    use.rows = InputRows::Whole();
    return;
  }
  const int64_t rows = input.y.size();
  use.rows = {rows, window.stride[0], window.pad_before[0], window.Span(0)};

  const int64_t input_row = graph->type(input.source).bytes() / rows;
  const int64_t output_row = graph->type(graph->outputs[0]).bytes() / height;
  int64_t lead = 0;
  for (int64_t y = 0; y < height; ++y) {
    const int64_t reader = y + (reads_first ? 1 : 0);
    const int64_t needed = std::max<int64_t>(0, reader * window.stride[0] - window.pad_before[0]);
    if (reader < height) lead = std::max(lead, (y + 1) * output_row - needed * input_row);
  }
  use.lead = lead;
}

}  // namespace ingot::simd
