#include "passes/ir/routines.h"

#include <algorithm>

#include "passes/ir/fourier.h"
#include "passes/ir/sequence.h"
#include "passes/ir/varying.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

// The widths of bands are multiples of this where they can be, so that their loops unroll.
constexpr int64_t kBandGranule = 4;

Value WindowedSamples(Value x, Value weights, int64_t shift) {
  const Value wide = Cast(x, DType::kI32), product = wide * Cast(weights, DType::kI32);
  const Value scaled = Apply(Fn::kShiftRight, product, static_cast<double>(shift));
  return Cast(Clamp(scaled, INT16_MIN, INT16_MAX), DType::kI16);
}

Value HeadroomOf(Value samples, bool restarts) {
  const Value x = Cast(samples, DType::kI32), is_lowest = Equal(x, INT16_MIN);
  Value counted = Not(is_lowest);
  if (restarts) {
    const Value at = Iota(x.builder(), x.dim(-1));
    const Value last = Reduce(Select(is_lowest, at, -1), Combine::kMax, {-1});
    Shape before(x.rank(), 0), after(x.rank(), 0);
    before.back() = 1;
    after.back() = -1;
    const Value rises = Greater(x, Pad(x, before, after, 0)), passed = And(rises, Less(x, 0));
    const Value earlier = LessEqual(at, last);
    const Value first = Reduce(Select(Or(earlier, passed), INT32_MAX, at), Combine::kMin, {-1});
    counted = GreaterEqual(at, Select(Less(last, 0), 0, first));
  }
  const Value peak = Reduce(Select(counted, Abs(x), 0), Combine::kMax, {-1});
  const Value room = Apply(Fn::kLeadingZeros, peak) - 17;
  return restarts ? Select(Equal(peak, 0), 0, room) : room;
}

Value PairEnergies(Value x, int64_t start, int64_t end) {
  const Value pairs = Cast(Reshape(x, WithLastSizes(x.shape(), {x.dim(-1) / 2, 2})), DType::kI32);
  const Value sums =
      Reduce(Cast(pairs * pairs, DType::kU32), Combine::kSum, {-1}, /*keep_dims=*/false);
  const Shape none(x.rank(), 0);
  return Pad(Slice(sums, -1, start, end - start), WithLastSizes(none, {start}),
             WithLastSizes(none, {sums.dim(-1) - end}), 0);
}

Value BandSums(Value x, Value weights, const Shape& bands) {
  Builder& b = x.builder();
  const int64_t count = std::ssize(bands) / 2;
  int64_t widest = 1;
  for (int64_t band = 0; band < count; ++band) widest = std::max(widest, bands[2 * band + 1]);
  // Narrower bands are filled out with a zero that is put after each operand.
  Shape bins, taps;
  for (int64_t band = 0, next = 0; band < count; ++band) {
    for (int64_t i = 0; i < widest; ++i) {
      const bool inside = i < bands[2 * band + 1];
      bins.push_back(inside ? bands[2 * band] + i : x.dim(-1));
      taps.push_back(inside ? next++ : weights.elements());
    }
  }
  const auto spread = [&](Value from, const Shape& indices) {
    const Shape none(from.rank(), 0);
    const Value padded = Pad(from, none, WithLastSizes(none, {1}), 0);
    const Value chosen = Gather(padded, Reshape(b.Ints(DType::kI32, indices), {count, widest}), -1);
    return Cast(chosen, IsFloat(x.dtype()) ? x.dtype() : DType::kU64);
  };
  const Value terms = spread(x, bins);
  return Reduce(terms * spread(weights, taps), Combine::kSum, {-1}, /*keep_dims=*/false);
}

Value NearestRoot(Value x) {
  // The root in float64 is at most one off.
  Value root = Cast(Min(Sqrt(Cast(x, DType::kF64)), UINT32_MAX), DType::kU64);
  root = root - Cast(Less(x, root * root), DType::kU64);
  const Value twice = root * 2;
  root = root + Cast(Less(twice, x - root * root), DType::kU64);
  const Value nearer_above = Less(root, x - root * root), can_rise = NotEqual(root, UINT16_MAX);
  return Cast(Min(root + Cast(And(nearer_above, can_rise), DType::kU64), UINT32_MAX), DType::kU32);
}

Value SlidState(Value state, Value fresh) {
  const int64_t count = fresh.elements();
  const Value kept = Slice(Reshape(state, {-1}), 0, count, state.elements() - count);
  return Reshape(Concat({kept, Reshape(fresh, {count})}, 0), state.shape());
}

bool AreBandsOf(const Shape& bands, int64_t bins, int64_t weights) {
  for (size_t i = 0; i + 1 < bands.size(); i += 2) {
    if (bands[i] < 0 || bands[i + 1] < 0 || bands[i] + bands[i + 1] > bins) return false;
    weights -= bands[i + 1];
  }
  return bands.size() % 2 == 0 && weights == 0;
}

}  // namespace

Shape WithLastSizes(Shape shape, const Shape& last) {
  shape.pop_back();
  shape.insert(shape.end(), last.begin(), last.end());
  return shape;
}

std::string_view RoutineName(RoutineKind kind) {
  constexpr std::string_view kNames[] = {"window",       "headroom",  "fourier",     "energy",
                                         "filter_bank",  "root",      "softmax",     "slide",
                                         "time_filters", "lstm_cell", "lstm_hidden", "bilinear"};
  return kNames[static_cast<int>(kind)];
}

TensorType RoutineType(const op::Routine& routine, const std::vector<TensorType>& in) {
  const auto require = [&](bool holds) {
    if (holds) return;
    std::vector<std::string> types;
    for (const TensorType& type : in) types.push_back(type.ToString());
    Fail(code::kInvalidModel, "cannot apply this {} to {}", RoutineName(routine.kind),
         fmt::join(types, ", "));
  };
  require(!in.empty() && in[0].rank() > 0);
  const Shape& settings = routine.settings;
  const TensorType& x = in[0];
  TensorType per_row{DType::kI32, WithLastSizes(x.shape, {1})};
  const int64_t size = x.shape.back();
  switch (routine.kind) {
    case RoutineKind::kWindow:
      require(in.size() == 2 && x.dtype == DType::kI16 && in[1] == TensorType{x.dtype, {size}});
      require(settings.size() == 1 && settings[0] >= 0 && settings[0] < 32);
      break;
    case RoutineKind::kHeadroom:
      require(in.size() == 1 && x.dtype == DType::kI16 && settings.size() == 1);
      return per_row;
    case RoutineKind::kFourier:
      require(in.size() == 1 || (in.size() == 2 && x.dtype == DType::kI16 && in[1] == per_row));
      require(settings.size() == 1 && HasFastRealTransform(settings[0]) && size <= settings[0]);
      require(IsFloat(x.dtype) || x.dtype == DType::kI16 || x.dtype == DType::kI32);
      return {x.dtype, WithLastSizes(x.shape, {settings[0] / 2 + 1, 2})};
    case RoutineKind::kEnergy:
      require(in.size() == 1 && x.dtype == DType::kI16 && size % 2 == 0 && settings.size() == 2);
      require(settings[0] >= 0 && settings[0] <= settings[1] && settings[1] <= size / 2);
      return {DType::kU32, WithLastSizes(x.shape, {size / 2})};
    case RoutineKind::kFilterBank:
      require(in.size() == 2 && in[1].rank() == 1 && AreBandsOf(settings, size, in[1].elements()));
      require(IsFloat(x.dtype) ? in[1].dtype == x.dtype
                               : x.dtype == DType::kU32 && in[1].dtype == DType::kU16);
      return {IsFloat(x.dtype) ? x.dtype : DType::kU64,
              WithLastSizes(x.shape, {std::ssize(settings) / 2})};
    case RoutineKind::kRoot:
      require(in.size() == 1 && x.dtype == DType::kU64);
      return {DType::kU32, x.shape};
    case RoutineKind::kSlide:
      require(in.size() == 2 && in[1].dtype == x.dtype && in[1].elements() <= x.elements());
      break;
    default: {
      const std::optional<TensorType> type = SequenceRoutineType(routine, in);
      require(type.has_value());
      return type.value();
    }
  }
  return x;
}

Value DecomposeRoutine(const op::Routine& routine, const std::vector<Value>& in) {
  switch (routine.kind) {
    case RoutineKind::kWindow:
      return WindowedSamples(in[0], in[1], routine.settings[0]);
    case RoutineKind::kHeadroom:
      return HeadroomOf(in[0], routine.settings[0] != 0);
    case RoutineKind::kFourier:
      return DecomposeRealFourier(
          in.size() == 1 ? in[0] : Apply(Fn::kShiftLeft, in[0], Cast(And(in[1], 15), DType::kI16)),
          routine.settings[0]);
    case RoutineKind::kEnergy:
      return PairEnergies(in[0], routine.settings[0], routine.settings[1]);
    case RoutineKind::kFilterBank:
      return BandSums(in[0], in[1], routine.settings);
    case RoutineKind::kRoot:
      return NearestRoot(in[0]);
    case RoutineKind::kSlide:
      return SlidState(in[0], in[1]);
    default:
      return DecomposeSequenceRoutine(routine, in);
  }
}

Value Routine(RoutineKind kind, const std::vector<Value>& operands, Shape settings) {
  const op::Routine routine{kind, std::move(settings)};
  const Value x = operands.at(0);
  if (std::ranges::none_of(operands, [](const Value& v) { return v.varies(); }))
    return x.builder().Add(routine, operands);
  if (kind != RoutineKind::kFourier || operands.size() > 1)
    return DecomposeRoutine(routine, operands);
  Value y = x.builder().Add(routine, {x.varies(x.rank() - 1) ? Filled(x, 0) : Whole(x)});
  for (int axis = 0; axis + 1 < x.rank(); ++axis) {
    if (x.varies(axis)) y = Limited(y, axis, SizeAlong(x, axis));
  }
  return y;
}

Value FilterBank(Value x, const std::vector<std::vector<double>>& weights) {
  Shape bands;
  std::vector<double> stored;
  for (const std::vector<double>& row : weights) {
    int64_t start = 0, end = std::ssize(row);
    while (end > 0 && row[end - 1] == 0) --end;
    while (start < end && row[start] == 0) ++start;
    const int64_t width =
        std::min(RoundUp(std::max<int64_t>(end - start, 1), kBandGranule), std::ssize(row));
    start = std::min(start, std::ssize(row) - width);
    bands.insert(bands.end(), {start, width});
    stored.insert(stored.end(), row.begin() + start, row.begin() + start + width);
  }
  const TensorType type{IsFloat(x.dtype()) ? x.dtype() : DType::kU16, {std::ssize(stored)}};
  return Routine(RoutineKind::kFilterBank,
                 {x, x.builder().Const(Tensor::FromDoubles(type, stored))}, bands);
}

}  // namespace ingot
