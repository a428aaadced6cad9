#include "passes/import/tflite/varying.h"

#include <algorithm>

#include "passes/import/sized_idioms.h"

namespace ingot::tflite {
namespace {

// The result has the shape that the inputs broadcast to.
constexpr std::string_view kBroadcastingBuiltins =
    " ADD ADD_N ATAN2 BITWISE_XOR DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS "
    "LESS_EQUAL"
    " LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU RIGHT_SHIFT SELECT_V2"
    " SQUARED_DIFFERENCE SUB ";

// The builder's rules give the results their sizes, or refuse.
constexpr std::string_view kSizeFollowingBuiltins =
    " ABS ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL CALL CAST CEIL CONCATENATION CONV_2D CONV_3D"
    " COS CUMSUM DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE ELU EMBEDDING_LOOKUP EXP EXPAND_DIMS"
    " FAKE_QUANT FLOOR FULLY_CONNECTED GATHER GATHER_ND GELU HARD_SWISH IF L2_NORMALIZATION "
    "L2_POOL_2D"
    " LEAKY_RELU LOG LOGICAL_NOT LOGISTIC LOG_SOFTMAX MAX_POOL_2D MEAN MIRROR_PAD NEG"
    " NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 PACK PAD PADV2 QUANTIZE RANK REDUCE_ALL "
    "REDUCE_ANY"
    " REDUCE_MAX REDUCE_MIN REDUCE_PROD RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 REVERSE_V2 ROUND RSQRT"
    " SELECT SIGN SIN SOFTMAX SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE STABLEHLO_COMPOSITE SUM TANH"
    " TRANSPOSE UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN UNIQUE UNPACK WHERE "
    "WHILE ";

Sizes ResultSizes(Operator& op, Sizes sizes) {
  return op.scope().context().Bounded(op.OutInfo().name, std::move(sizes), op.builder());
}

Value ReshapeBySizes(Operator& op) {
  const std::vector<int32_t> listed = op.OptionList<int32_t>("new_shape");
  const bool is_given = op.Has(1) && op.In(1).rank() == 1;
  if (!is_given && listed.empty()) RefuseSizes("RESHAPE without a shape", op.In(0));
  return ReshapeTo(op.In(0), is_given ? ResultSizes(op, SizesIn(op.In(1)))
                                      : Sizes(listed.begin(), listed.end()));
}

Value SqueezeBySizes(Operator& op) {
  const Value x = op.In(0);
  const std::vector<int32_t> axes = op.OptionList<int32_t>("axes");
  Sizes sizes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size size = SizeAlong(x, axis);
    if (axes.empty() && x.varies(axis) && size.least() <= 1) RefuseSizes("SQUEEZE without axes", x);
    const bool named = std::ranges::any_of(axes, [&](int32_t one) { return x.Axis(one) == axis; });
    if (named) CheckEqual(size, 1, op.builder());
    if (axes.empty() ? size != 1 : !named) sizes.push_back(size);
  }
  return ReshapeTo(x, sizes);
}

Value SliceBySizes(Operator& op) {
  Value x = op.In(0);
  const Sizes starts = SizesIn(op.In(1)), sizes = SizesIn(op.In(2));
  op.Require(starts.size() == x.rank() && sizes.size() == x.rank(),
             "there must be one start and one size per axis");
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size left = SizeAlong(x, axis) - starts[axis];
    const Size size = sizes[axis] == -1 ? left : sizes[axis];
    CheckAtMost(0, starts[axis], Fault::kIndex, op.builder());
    CheckAtMost(0, size, Fault::kShape, op.builder());
    CheckAtMost(size, left, Fault::kIndex, op.builder());
    x = SliceOf(x, axis, starts[axis], size);
  }
  return x;
}

Value StridedSliceBySizes(Operator& op) {
  constexpr int64_t kFar = int64_t{1} << 32;
  Value x = op.In(0);
  const Shape steps = op.Ints(3, "the steps of a slice");
  const int entries = static_cast<int>(steps.size());
  op.Require(entries < 32, "there are too many slices");
  if (op.Flag("offset")) RefuseSizes("STRIDED_SLICE with offsets", x);
  const auto marked = [&](std::string_view mask, int entry) {
    return (op.Option<uint32_t>(mask) >> entry & 1) != 0;
  };
  for (int i = 0, axis = 0; i < entries; ++i) {
    const int64_t first = steps[i] > 0 ? 0 : -1, last = steps[i] > 0 ? kFar : -kFar;
    const Size begin = marked("begin_mask", i) ? first : Size::Of(op.In(1), i);
    const Size end = marked("end_mask", i) ? last : Size::Of(op.In(2), i);
    const bool is_new = marked("new_axis_mask", i), shrinks = marked("shrink_mask", i);
    if (marked("ellipsis_mask", i)) {
      int later = 0;
      for (int j = i + 1; j < entries; ++j) later += marked("new_axis_mask", j) ? 0 : 1;
      axis = std::max(axis, x.rank() - later);
    } else if (is_new) {
      x = Unsqueeze(x, axis++);
    } else if (shrinks) {
      x = Gather(x, SignedIndicesInto(x, axis, begin.value(op.builder())), axis);
    } else {
      x = SliceBetween(x, axis++, begin, end, steps[i]);
    }
  }
  return x;
}

Value TopKBySizes(Operator& op) {
  const Value x = op.In(0);
  const Value positions = PositionsOfBest(x, x.Axis(-1), Size::Of(op.In(1)), /*largest=*/true);
  op.SetOut(1, Cast(positions, op.OutInfo(1).dtype()));
  return GatherElements(x, positions, -1);
}

Value ResizeBySizes(Operator& op) {
  Builder& b = op.builder();
  Value x = op.In(0, 4);
  const bool nearest = op.info().name == "RESIZE_NEAREST_NEIGHBOR";
  if (!nearest && !IsFloat(x.dtype())) RefuseSizes("RESIZE_BILINEAR on integers", x);
  const bool corners = op.Flag("align_corners"), centres = op.Flag("half_pixel");
  Sizes sizes = SizesOfAxes(x);
  for (const int axis : {1, 2}) sizes[axis] = Size::Of(op.In(1), axis - 1);
  sizes = ResultSizes(op, sizes);
  for (const int axis : {1, 2}) {
    const Value from = SizeAlong(x, axis).As(DType::kF32, b), to = sizes[axis].As(DType::kF32, b);
    Value scale = from / to;
    if (corners) scale = Select(Greater(to, 1.0), (from - 1.0) / (to - 1.0), scale);
    const Value sources =
        (Cast(IotaOf(b, sizes[axis]), DType::kF32) + (centres ? 0.5 : 0.0)) * scale;
    x = nearest ? SampledAt(x, axis, Apply(corners ? Fn::kRoundAway : Fn::kFloor, sources))
                : SampledBy(x, axis, LinearTaps(sources - (centres ? 0.5 : 0.0)));
  }
  return x;
}

using BySizes = Value (*)(Operator&);

BySizes FindImportBySizes(std::string_view name) {
  static const std::map<std::string_view, BySizes> kImports = {
      {"BROADCAST_TO",
       [](Operator& op) { return ExpandTo(op.In(0), ResultSizes(op, SizesIn(op.In(1)))); }},
      {"FILL",
       [](Operator& op) {
         return ExpandTo(Reshape(op.In(1), {}), ResultSizes(op, SizesIn(op.In(0))));
       }},
      {"RANGE",
       [](Operator& op) {
         return RangeBetween(op.scope().context(), op.OutInfo().name, op.In(0), op.In(1), op.In(2));
       }},
      {"RESHAPE", ReshapeBySizes},
      {"RESIZE_BILINEAR", ResizeBySizes},
      {"RESIZE_NEAREST_NEIGHBOR", ResizeBySizes},
      {"SHAPE",
       [](Operator& op) {
         return Cast(VectorOf(op.builder(), SizesOfAxes(op.In(0))), op.OutInfo().dtype());
       }},
      {"SLICE", SliceBySizes},
      {"SQUEEZE", SqueezeBySizes},
      {"STRIDED_SLICE", StridedSliceBySizes},
      {"TILE", [](Operator& op) { return TileBy(op.In(0), ResultSizes(op, SizesIn(op.In(1)))); }},
      {"TOPK_V2", TopKBySizes},
      {"ZEROS_LIKE",
       [](Operator& op) { return ExpandTo(Reshape(op.Zero(), {}), SizesOfAxes(op.In(0))); }},
  };
  const auto found = kImports.find(name);
  return found == kImports.end() ? nullptr : found->second;
}

Value ImportOnAny(const Row& row, Operator& op) {
  std::vector<Value> inputs;
  for (int i = 0; i < op.inputs(); ++i) {
    if (op.Has(i) && op.scope().Holds(op.info().inputs[i]) && op.InSlot(i).value)
      inputs.push_back(op.InSlot(i).value);
  }
  const auto varying = std::ranges::find_if(inputs, [](Value x) { return x.varies(); });
  const BySizes by_sizes = FindImportBySizes(row.name);
  if (varying != inputs.end()) {
    if (by_sizes) return by_sizes(op);
    const std::string word = fmt::format(" {} ", row.name);
    if (kBroadcastingBuiltins.find(word) != std::string_view::npos) {
      // In a model, a fixed size is no stand-in. Only the checks of this are kept.
      AgreeBroadcast(inputs, Fixed::kIsTheSize);
    } else if (kSizeFollowingBuiltins.find(word) == std::string_view::npos ||
               (row.name == "GATHER" && op.Option<int32_t>("batch_dims") != 0)) {
      RefuseSizes(op.info().name, *varying);
    }
    return row.import(op);
  }
  // The usual definition comes first, so that a model of fixed shapes stays one.
  try {
    return row.import(op);
  } catch (const Error& error) {
    const bool is_bindable = error.diagnostic().code == code::kNeedsConstant;
    if (!by_sizes || (!is_bindable && error.diagnostic().code != code::kDynamicShape)) throw;
    const bool has_bound = op.scope().context().options().max_shapes.contains(op.OutInfo().name);
    if (is_bindable && !has_bound && !op.builder().has_sizes()) throw;
    return by_sizes(op);
  }
}

}  // namespace

Value ImportAtAnySize(const Row& row, Operator& op) {
  const Value result = ImportOnAny(row, op);
  return result ? FoldSizes(op.scope().context().Bounded(op.OutInfo().name, result)) : result;
}

}  // namespace ingot::tflite
