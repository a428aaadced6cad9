#include "passes/ir/windows.h"

#include <algorithm>

#include "passes/ir/extents.h"
#include "passes/ir/infer.h"
#include "passes/ir/limits.h"
#include "passes/ir/varying.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

void RequireSlides(const Window& window, const Shape& input) {
  const auto valid = [&](const Shape& list) {
    return list.size() + 2 == input.size() && std::all_of(list.begin(), list.end(), [](int64_t v) {
             return v > 0 && v <= limits::kTensorElements;
           });
  };
  if (!valid(window.size) || !valid(window.stride) || !valid(window.dilation)) {
    Fail(code::kInvalidModel,
         "the window's size, stride and dilation need one positive value per spatial axis of [{}]",
         fmt::join(input, ","));
  }
}

void RequireSmallWhenFilledOut(const Window& window) {
  int64_t positions = 1;
  for (int i = 0; i < window.rank(); ++i) {
    positions *= std::min(RoundUp(window.Span(i), window.stride[i]), limits::kTransposedWindow + 1);
    if (positions > limits::kTransposedWindow) {
      Fail(code::kOverLimit,
           "a transposed window of [{}] with strides [{}] and dilations [{}] covers more than {} "
           "positions",
           fmt::join(window.size, ","), fmt::join(window.stride, ","),
           fmt::join(window.dilation, ","), limits::kTransposedWindow);
    }
  }
}

// Pads one axis only.
Value PadAxis(Value x, int axis, int64_t before, int64_t after, Operand fill) {
  Shape befores(x.rank(), 0), afters(x.rank(), 0);
  befores[axis] = before;
  afters[axis] = after;
  return Pad(x, befores, afters, fill);
}

Value SplitAxis(Value x, int axis, int64_t inner) {
  Shape shape = x.shape();
  shape[axis] /= inner;
  shape.insert(shape.begin() + axis + 1, inner);
  return Reshape(x, shape);
}

// Merges `axis` with the next one.
Value MergeAxes(Value x, int axis) {
  Shape shape = x.shape();
  shape[axis] *= shape[axis + 1];
  shape.erase(shape.begin() + axis + 1);
  return Reshape(x, shape);
}

// With a stride, how much padding gives ceil(size / stride) outputs depends on the size. So an axis
// that varies is padded beforehand.
Value PadAtRunTime(Value x, const Op& op, Window& window) {
  const Window::Same side = std::exchange(window.same, Window::Same::kNo);
  for (int i = 0; side != Window::Same::kNo && i + 2 < x.rank() && i < window.rank(); ++i) {
    if (!x.varies(i + 1) || window.stride[i] == 1) continue;
    const Size size = SizeAlong(x, i + 1);
    const Size total =
        (size.CeilOver(window.stride[i]) - 1) * window.stride[i] + window.Span(i) - size;
    const Size before = (total.AtLeast(0) + (side == Window::Same::kBefore ? 1 : 0)).FloorOver(2);
    x = PadBy(x, i + 1, before, total - before, x.builder().Const(*PaddingOf(op, x.dtype())));
    window.pad_before[i] = window.pad_after[i] = 0;
  }
  return x;
}

}  // namespace

void PadToSame(Window& window, const Shape& input, bool larger_half_before) {
  RequireSlides(window, input);
  window.pad_before.resize(window.rank());
  window.pad_after.resize(window.rank());
  for (int i = 0; i < window.rank(); ++i) {
    const int64_t last = (CeilDiv(input[i + 1], window.stride[i]) - 1) * window.stride[i];
    const int64_t total = std::max<int64_t>(0, last + window.Span(i) - input[i + 1]);
    window.pad_before[i] = (total + (larger_half_before ? 1 : 0)) / 2;
    window.pad_after[i] = total - window.pad_before[i];
    if (window.stride[i] > 1 && window.Span(i) > 1)
      window.same = larger_half_before ? Window::Same::kBefore : Window::Same::kAfter;
  }
}

Value AddWindowed(Op op, std::vector<Value> operands) {
  Builder& b = operands.at(0).builder();
  std::visit(
      [&](auto& kind) {
        if constexpr (requires { kind.window; })
          operands[0] = PadAtRunTime(operands[0], op, kind.window);
      },
      op);
  if (operands[0].rank() != 3) return b.Add(std::move(op), operands);
  std::visit(
      [](auto& kind) {
        if constexpr (requires { kind.window; }) {
          Window& w = kind.window;
          for (Shape* list : {&w.size, &w.stride, &w.dilation}) list->insert(list->begin(), 1);
          for (Shape* list : {&w.pad_before, &w.pad_after}) list->insert(list->begin(), 0);
        }
      },
      op);
  for (Value& operand : operands) operand = Unsqueeze(operand, 1);
  return Squeeze(b.Add(std::move(op), operands), 1);
}

Value WindowCounts(Builder& b, const Shape& input, const Window& window, DType type, Value pooled) {
  const Shape output = WindowedShape(input, window);
  Value counts = b.Literal(DType::kI32, 1);
  for (int i = 0; i < window.rank(); ++i) {
    const auto number = [](int64_t value) { return static_cast<double>(value); };
    const bool varies = pooled && pooled.varies(i + 1);
    if (varies && window.same != Window::Same::kNo && window.stride[i] > 1)
      Fail(code::kDynamicShape, "a strided average with same padding needs fixed sizes");
    if (window.pad_before[i] == 0 && window.pad_after[i] == 0) {
      counts = counts * number(window.size[i]);
      continue;
    }
    // The taps that fall before position p of the input number ceil((p - first) / dilation).
    const Value first =
        Positions(b, output, i + 1) * number(window.stride[i]) - number(window.pad_before[i]);
    const auto taps_before = [&](const Size& position) {
      const Value end = (position + (window.dilation[i] - 1)).As(DType::kI32, b);
      const Value taps = (end - first) / number(window.dilation[i]);
      return Clamp(taps, 0.0, number(window.size[i]));
    };
    const Value past = taps_before(
        varies ? SizeAlong(pooled, i + 1) + (input[i + 1] - pooled.dim(i + 1)) : input[i + 1]);
    counts = counts * (past - taps_before(0));
  }
  return Cast(counts, type);
}

Value TransposedConv(Value x, Value weights, const Window& window, const Shape& output,
                     Operand zero_weight, const PhaseConv& conv) {
  RequireSlides(window, x.shape());
  if (weights.rank() != x.rank() || output.size() != window.rank() ||
      window.pad_before.size() != window.rank()) {
    Fail(code::kInvalidModel, "the weights, padding and output size must fit an input of {}",
         x.type().ToString());
  }
  RequireSmallWhenFilledOut(window);
  const Value zero = zero_weight.Beside(weights);
  const int64_t channels = weights.dim(0);
  Window plain = Window::Of(window.size);
  Shape skipped;  // Leading positions of the shuffled result that the layer does not give.
  for (int i = 0; i < window.rank(); ++i) {
    const int axis = i + 1;
    const int64_t stride = window.stride[i], pad = window.pad_before[i];
    CheckType({x.dtype(), {output[i]}});
    if (pad < -limits::kTensorElements || pad > limits::kTensorElements) {
      Fail(code::kInvalidModel, "the padding {} is out of range", pad);
    }
    // Spread dilated taps out, then deal tap k to phase k % stride.
    weights = Unsqueeze(weights, axis + 1);
    weights = MergeAxes(PadAxis(weights, axis + 1, 0, window.dilation[i] - 1, zero), axis);
    const int64_t taps = CeilDiv(window.Span(i), stride);
    weights = PadAxis(weights, axis, 0, taps * stride - weights.dim(axis), zero);
    weights = Reverse(SplitAxis(weights, axis, stride), axis);
    weights = MergeAxes(MoveAxis(weights, axis + 1, 1), 0);

    // Step q of the convolution gives the positions q * stride + phase - pad.
    const int64_t first = std::min(pad >= 0 ? pad / stride : -CeilDiv(-pad, stride), taps - 1);
    const int64_t end = CeilDiv(output[i] + pad, stride);
    plain.size[i] = taps;
    plain.pad_before[i] = taps - 1 - first;
    plain.pad_after[i] = std::max<int64_t>(0, end - x.dim(axis));
    skipped.push_back(pad - first * stride);
  }

  Value y = conv(weights, plain, Product(window.stride));
  Shape spread = y.shape(), merged = y.shape();
  spread.back() = merged.back() = channels;
  spread.insert(spread.end(), window.stride.begin(), window.stride.end());
  std::vector<int> order = {0};
  for (int i = 0; i < window.rank(); ++i) {
    order.insert(order.end(), {i + 1, x.rank() + i});
    merged[i + 1] *= window.stride[i];
  }
  order.push_back(x.rank() - 1);
  y = Reshape(Transpose(Reshape(y, spread), order), merged);
  for (int i = 0; i < window.rank(); ++i) {
    const Size shortfall = (x.dim(i + 1) - SizeAlong(x, i + 1)) * window.stride[i];
    y = y.varies(i + 1) ? SliceOf(y, i + 1, skipped[i], output[i] - shortfall)
                        : Slice(y, i + 1, skipped[i], output[i]);
  }
  return y;
}

}  // namespace ingot
