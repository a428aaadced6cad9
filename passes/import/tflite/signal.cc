// TensorFlow Lite Micro's signal operators, and the audio front end that came before them.
#include "passes/import/sensor/micro.h"
#include "passes/import/tflite/operator.h"
#include "passes/ir/fourier.h"
#include "passes/ir/routines.h"

namespace ingot::tflite {
namespace {

// The last axis of `x` after its history, which is renewed.
Value AfterHistory(const Operator& op, Value x) {
  Value& history = op.OwnState();
  const Value joined = Concat({history, x}, -1);
  history = Slice(joined, -1, x.dim(-1), history.dim(-1));
  return joined;
}

Value SignalDelay(Operator& op) {
  op.Count("delay_length");
  return Slice(AfterHistory(op, op.In(0)), -1, 0, op.In(0).dim(-1));
}

Value SignalFramer(Operator& op) {
  Builder& b = op.builder();
  const int64_t size = op.Count("frame_size"), step = op.Count("frame_step"),
                length = op.In(0).dim(-1);
  op.Require(step > 0 && step <= size && length % step == 0,
             "the step must fit a frame, and divide the input");
  const Value starts = Unsqueeze(Iota(b, length / step), 1) * static_cast<double>(step);
  const Value sound = AfterHistory(op, op.In(0));
  // The frames are not valid until the history holds real samples.
  const int64_t missing = op.Count("prefill") != 0 ? 0 : (size - 1) / step * step;
  Value& seen = op.OwnState(1);
  op.SetOut(1, GreaterEqual(seen, static_cast<double>(missing)));
  seen = Min(seen + static_cast<double>(length), static_cast<double>(missing));
  return length == step ? Unsqueeze(Slice(sound, -1, 0, size), -2)
                        : Gather(sound, starts + Iota(b, size), -1);
}

Value SignalStacker(Operator& op) {
  const Value x = op.In(0, 1);
  const int64_t left = op.Count("stacker_left_context"), step = op.Count("stacker_step");
  const int64_t frames = left + op.Count("stacker_right_context") + 1;
  op.Require(x.dim(0) == op.Count("num_channels") && step > 0 && step <= frames,
             "the options do not fit the input");
  // One more than the frames that wait in the history, or zero before the first, which fills it.
  Value& waiting = op.OwnState(1);
  const Value is_first = Equal(waiting, 0), copies = Tile(x, {frames - 1});
  op.OwnState() = Select(is_first, copies, op.OwnState());
  const Value held = Select(is_first, static_cast<double>(left + 1), waiting);
  const Value valid = GreaterEqual(held, static_cast<double>(frames));
  waiting = Select(valid, held - static_cast<double>(step), held) + 1;
  op.SetOut(1, valid);
  return AfterHistory(op, x);
}

Value SignalOverlapAdd(Operator& op) {
  const Value frames = op.In(0);
  const int64_t size = frames.dim(-1), step = op.Count("frame_step");
  op.Require(step > 0 && step <= size && frames.dim(-2) > 0, "the step must fit a frame");
  const DType wide = IsFloat(frames.dtype()) ? frames.dtype() : DType::kI32;
  const Shape none(frames.rank() - 1, 0);
  Value& overlap = op.OwnState();
  const Value blank =
      Full(op.builder(), {frames.dtype(), WithLastSizes(frames.shape(), {step})}, 0);
  const Values last = Repeat(
      op.builder(), frames.dim(-2), {overlap, blank}, [&](Value index, const Values& before) {
        const Value frame = Cast(Gather(frames, index, -2), wide);
        Value sum = frame + Cast(Pad(before[0], none, WithLastSizes(none, {step}), 0), wide);
        if (!IsFloat(wide)) sum = Saturated(sum, frames.dtype());
        return Values{Slice(sum, -1, step, size - step),
                      DynamicUpdate(before[1], -2, index, Unsqueeze(Slice(sum, -1, 0, step), -2))};
      });
  overlap = last[0];
  return Reshape(last[1], WithLastSizes(overlap.shape(), {-1}));
}

Value SignalWindow(Operator& op) {
  const Value weights = op.In(1, 1), rows = Reshape(op.In(0), {-1, weights.dim(0)});
  return Reshape(Routine(RoutineKind::kWindow, {rows, weights}, {op.Count("shift")}),
                 op.In(0).shape());
}

Value SignalAutoScale(Operator& op) {
  const Value shift = Routine(RoutineKind::kHeadroom, {op.In(0, 1)}, {1});
  op.SetOut(1, Reshape(shift, {}));
  return Apply(Fn::kShiftLeft, op.In(0), Cast(shift, DType::kI16));
}

Value SignalRfft(Operator& op) {
  const Value x = op.In(0);
  const int64_t length = op.Count("fft_length");
  op.Require(length % 2 == 0 && length >= x.dim(-1),
             "the transform's length must be even, and cover the input");
  // The transform can scale its samples as it reads them.
  const Value count =
      x.Is(Fn::kShiftLeft) && x.operand(1).As<op::Cast>() ? x.operand(1).operand(0) : Value();
  const bool is_scaled =
      count && count.As<op::Routine>() && x.rank() == 1 && HasFastRealTransform(length);
  const Value spectrum = is_scaled ? Routine(RoutineKind::kFourier, {x.operand(0), count}, {length})
                                   : RealFourier(x, length);
  return Reshape(spectrum, WithLastSizes(x.shape(), {length + 2}));
}

Value SignalIrfft(Operator& op) {
  const Value x = op.In(0);
  const int64_t length = op.Count("fft_length");
  op.Require(length > 0 && length % 2 == 0 && x.dim(-1) == length + 2,
             "the transform's length must be even, and fit the input");
  return InverseRealFourier(Reshape(x, WithLastSizes(x.shape(), {length / 2 + 1, 2})), length);
}

Value SignalEnergy(Operator& op) {
  return Routine(RoutineKind::kEnergy, {op.In(0, 1)},
                 {op.Count("start_index"), op.Count("end_index")});
}

// Each run of bins falls towards one band by its weights, and rises towards the next by the others.
Value SignalFilterBank(Operator& op) {
  const auto table = [&](int input) { return op.Ints(input, "a filter bank"); };
  const Shape falling = table(1), rising = table(2), bins = table(3), starts = table(4),
              widths = table(5);
  const int64_t bands = op.Count("num_channels"), size = op.In(0, 1).dim(0);
  op.Require(std::ssize(bins) > bands && starts.size() == bins.size() &&
                 widths.size() == bins.size() && rising.size() == falling.size() &&
                 bands * size <= 1 << 24,
             "the filter bank's tables do not fit one another");
  std::vector<std::vector<double>> rows(bands, std::vector<double>(size));
  for (int64_t run = 0; run <= bands; ++run) {
    for (int64_t i = 0; i < widths[run]; ++i) {
      const int64_t at = starts[run] + i, bin = bins[run] + i;
      op.Require(at >= 0 && at < std::ssize(falling) && bin >= 0,
                 "a band lies outside the filter bank's tables");
      if (falling[at] == 0 && rising[at] == 0) continue;  // Padding, which may pass the last bin.
      op.Require(bin < size, "a band lies outside the spectrum");
      if (std::min(falling[at], rising[at]) < 0) op.Unsupported("negative weights");
      if (run > 0) rows[run - 1][bin] += static_cast<double>(falling[at]);
      if (run < bands) rows[run][bin] += static_cast<double>(rising[at]);
    }
  }
  return FilterBank(op.In(0), rows);
}

Value SignalSquareRoot(Operator& op) {
  const Value roots = Routine(RoutineKind::kRoot, {op.In(0)});
  return Apply(Fn::kShiftRight, roots, And(Cast(Reshape(op.In(1), {}), DType::kU32), 31));
}

Value SignalSubtraction(Operator& op) {
  op.Require(op.In(0, 1).dim(0) == op.Count("num_channels"), "the options do not fit the input");
  const sensor::NoiseRule rule{
      {op.Count("smoothing"), op.Count("alternate_smoothing")},
      {op.Count("one_minus_smoothing"), op.Count("alternate_one_minus_smoothing")},
      op.Count("min_signal_remaining"),
      op.Count("smoothing_bits"),
      op.Count("spectral_subtraction_bits"),
      op.Count("clamping") != 0};
  const Value signal = sensor::SubtractNoise(op.In(0), op.OwnState(), rule);
  op.SetOut(1, op.OwnState());
  return signal;
}

Value SignalGainControl(Operator& op) {
  op.Require(op.In(2, 1).dim(0) >= 125, "the table of gains is too short");
  return sensor::ControlGain(op.In(0), op.In(1), op.In(2), op.Count("snr_shift"));
}

Value SignalLog(Operator& op) {
  const Value x =
      Apply(Fn::kShiftLeft, op.In(0), static_cast<double>(op.Count("input_correction_bits")));
  return Cast(Min(sensor::ScaledLog(x, op.Count("output_scale")), INT16_MAX), DType::kI16);
}

Value AudioMicrofrontend(Operator& op) {
  Builder& b = op.builder();
  const int64_t rate = op.Count("sample_rate");
  const auto number = [&](const char* key) { return static_cast<float>(op.Number(key)); };
  const sensor::MicroSettings settings{rate,
                                       op.Count("window_size") * rate / 1000,
                                       op.Count("window_step") * rate / 1000,
                                       op.Count("num_channels"),
                                       number("lower_band_limit"),
                                       number("upper_band_limit"),
                                       op.Count("smoothing_bits"),
                                       number("even_smoothing"),
                                       number("odd_smoothing"),
                                       number("min_signal_remaining"),
                                       op.Count("enable_pcan") != 0,
                                       number("pcan_strength"),
                                       number("pcan_offset"),
                                       op.Count("gain_bits"),
                                       op.Count("enable_log") != 0,
                                       op.Count("scale_shift")};
  op.Require(settings.Problem().empty(), settings.Problem());
  const int64_t left = op.Count("left_context"), right = op.Count("right_context"),
                stride = op.Count("frame_stride");
  op.Require(op.In(0, 1).dim(0) >= settings.window && stride > 0 && op.Count("out_scale") > 0,
             "the sound must fill a window, and the stride and the scale be positive");

  Value noise = Full(b, {DType::kU32, {settings.bands}}, 0);
  Value rows = Cast(sensor::MicroFeatures(sensor::MicroLevels(op.In(0), noise, settings), settings),
                    op.Count("out_float") != 0 ? DType::kF32 : DType::kI32);
  rows = rows / static_cast<double>(op.Count("out_scale"));
  const int64_t count = CeilDiv(rows.dim(0), stride);
  rows = op.Count("zero_padding") != 0 ? Pad(rows, {left, 0}, {right, 0}, 0)
                                       : PadWithCopies(rows, {left, 0}, {right, 0}, PadMode::kEdge);
  const Value firsts = Unsqueeze(Iota(b, count), 1) * static_cast<double>(stride);
  return Reshape(Gather(rows, firsts + Iota(b, left + right + 1), 0), {count, -1});
}

}  // namespace

std::vector<TensorType> SignalStateTypes(const OperatorInfo& op, const TensorInfo& input) {
  OperatorOptions options(op, "");
  const auto count = [&](const char* key) {
    return std::clamp<int64_t>(TruncateToInt(options.Number(key)), 0, INT32_MAX);
  };
  const auto history = [&](Shape shape, int64_t size) {
    return TensorType{input.dtype(), WithLastSizes(std::move(shape), {std::max<int64_t>(size, 0)})};
  };
  const TensorType counter{DType::kI32, {}};
  const int64_t last = input.shape.back();
  if (op.name == "SignalDelay") return {history(input.shape, count("delay_length"))};
  if (op.name == "SignalFilterBankSpectralSubtraction") return {history(input.shape, last)};
  if (op.name == "SignalStacker")
    return {history(input.shape,
                    last * (count("stacker_left_context") + count("stacker_right_context"))),
            counter};
  if (op.name == "SignalOverlapAdd" && input.shape.size() > 1)
    return {history({input.shape.begin(), input.shape.end() - 1}, last - count("frame_step"))};
  if (op.name != "SignalFramer") return {};
  const int64_t size = count("frame_size"), step = std::max<int64_t>(count("frame_step"), 1);
  return {history(input.shape, (count("prefill") != 0 ? size : RoundUp(size, step)) - step),
          counter};
}

std::span<const Row> SignalRows() {
  constexpr Types kSamples = Only(DType::kI16), kLevels = Only(DType::kU32);
  constexpr Types kTransformed = kSamples | Only(DType::kI32) | kFloat;
  constexpr std::string_view kSmooth = "For integers, a length whose prime factors are 2, 3 and 5";
  constexpr std::string_view kUntilValid = "Until it is valid, the result is unspecified";
  static constexpr Row kRows[] = {
      {"AudioMicrofrontend", kSamples, AudioMicrofrontend, "out_type?", "", 0, true},
      {"SignalDelay", kSamples, SignalDelay, "", "", 0, true},
      {"SignalEnergy", kSamples, SignalEnergy, "", "Bins outside the range are zero", 0, true},
      {"SignalFftAutoScale", kSamples, SignalAutoScale, "", "", 0, true},
      {"SignalFilterBank", kLevels, SignalFilterBank, "",
       "Constant tables, with no negative weight", 0, true},
      {"SignalFilterBankLog", kLevels, SignalLog, "", "", 0, true},
      {"SignalFilterBankSpectralSubtraction", kLevels, SignalSubtraction, "", "", 0, true},
      {"SignalFilterBankSquareRoot", Only(DType::kU64), SignalSquareRoot, "", "", 0, true},
      {"SignalFramer", kSamples, SignalFramer, "", kUntilValid, 0, true},
      {"SignalIrfft", kTransformed, SignalIrfft, "", kSmooth, 0, true},
      {"SignalOverlapAdd", kSamples | kFloat, SignalOverlapAdd, "", "", 0, true},
      {"SignalPCAN", kLevels, SignalGainControl, "", "", 0, true},
      {"SignalRfft", kTransformed, SignalRfft, "", kSmooth, 0, true},
      {"SignalStacker", kSamples, SignalStacker, "", kUntilValid, 0, true},
      {"SignalWindow", kSamples, SignalWindow, "", "", 0, true},
  };
  return kRows;
}

}  // namespace ingot::tflite
