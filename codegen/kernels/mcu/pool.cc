// Maximum and average pooling, and sums over the leading axes, from which means are made.

#include <algorithm>
#include <span>

#include "codegen/kernels/mcu/axis.h"
#include "codegen/kernels/mcu/constants.h"
#include "codegen/kernels/mcu/emitters.h"
#include "codegen/loops/c_writer.h"
#include "codegen/loops/cycles.h"

namespace ingot::mcu {
namespace {

constexpr int64_t kMostUnrolledTaps = 9;
constexpr int64_t kMostHalfwordTaps = 257;
// Keeps a sum of int16 within int32.
constexpr int64_t kMostPoolTaps = 1 << 15;

enum class PoolKind : uint8_t { kMax, kAverage, kSum };

struct Pooling {
  PoolKind kind;
  DType type;
  int64_t batch, channels;
  Axis y, x;
};

// Cast, then Reduce over neighbouring axes that are not the last: a pool with one window.
std::optional<Pooling> SumOf(const Graph& group) {
  const auto* cast = group.nodes[0].as<op::Cast>();
  const auto* reduce = group.nodes[1].as<op::Reduce>();
  if (!cast || !reduce || cast->to != DType::kI32 || reduce->combine != Combine::kSum ||
      reduce->axes.empty() ||
      reduce->axes.back() - reduce->axes.front() + 1 != std::ssize(reduce->axes)) {
    return std::nullopt;
  }
  const TensorType& in = group.type(group.inputs[0]);
  const int64_t batch = Product(std::span(in.shape).first(reduce->axes.front()));
  const int64_t channels = Product(std::span(in.shape).subspan(reduce->axes.back() + 1));
  if (channels < 4) return std::nullopt;
  const int64_t count = in.elements() / batch / channels;
  return Pooling{PoolKind::kSum, in.dtype, batch, channels, {}, {.in = count, .kernel = count}};
}

std::optional<Pooling> WindowedOf(const Graph& group) {
  const auto* average = group.nodes[0].as<op::QAveragePool>();
  const auto* pool = group.nodes[0].as<op::Pool>();
  if (!average && !(pool && pool->combine == Combine::kMax)) return std::nullopt;
  const Window& window = average ? average->window : pool->window;
  if (window.rank() != 2 || window.dilation != Shape{1, 1}) return std::nullopt;
  const TensorType& in = group.type(group.inputs[0]);
  const Shape& out = group.shape(group.outputs[0]);
  return Pooling{average ? PoolKind::kAverage : PoolKind::kMax,
                 in.dtype,
                 in.shape[0],
                 in.shape[3],
                 AxisOf(window, 0, in.shape, out),
                 AxisOf(window, 1, in.shape, out)};
}

std::optional<Pooling> PoolingOf(const Graph& group) {
  if (group.inputs.size() != 1 || group.nodes.empty() || group.nodes.size() > 2 ||
      !IsNarrow(group.type(group.inputs[0]).dtype) || !IsAddressable(group.type(group.inputs[0])) ||
      !IsAddressable(group.type(group.outputs[0]))) {
    return std::nullopt;
  }
  const std::optional<Pooling> p = group.nodes.size() == 1 ? WindowedOf(group) : SumOf(group);
  const auto always_meets_input = [](const Axis& a) {
    return a.pad < a.kernel && (a.out - 1) * a.stride - a.pad < a.in;
  };
  const bool fits = p && always_meets_input(p->y) && always_meets_input(p->x) &&
                    p->y.kernel * p->x.kernel <= kMostPoolTaps;
  return fits ? p : std::nullopt;
}

// Each pass over a window takes a few channels, whose running values stay in registers.
class PoolWriter {
 public:
  PoolWriter(const Pooling& pooling, const Target& target, bool clamps)
      : p_(pooling),
        clamps_(clamps),
        packed_(SizeOf(p_.type) == 1 && p_.channels % 4 == 0 &&
                (p_.kind == PoolKind::kMax
                     ? target.dsp
                     : target.is_microcontroller() && taps() > kMostUnrolledTaps &&
                           taps() <= kMostHalfwordTaps)),
        split_(packed_ && p_.kind != PoolKind::kMax),
        element_(packed_ ? "ingot_word" : CType(p_.type)),
        lanes_(packed_ ? p_.channels / 4 : p_.channels),
        unrolled_(!p_.y.is_padded() && !p_.x.is_padded() &&
                  p_.y.kernel * p_.x.kernel <= kMostUnrolledTaps),
        width_(std::min<int64_t>(lanes_, unrolled_
                                             ? 2
                                             : (target.thumb2 || target.isa != Isa::kArmM ? 8 : 4) /
                                                   (split_ ? 2 : 1))) {}

  KernelCode Write() && {
    c_.Line("const $0* in = (const $0*)arg[0];", element_);
    c_.Line("$type* out = ($type*)arg[1] + begin * $row;",
            "type"_a = p_.kind == PoolKind::kSum ? "int32_t"
                       : split_                  ? CType(p_.type)
                                                 : element_,
            "row"_a = p_.x.out * (split_ ? p_.channels : lanes_));
    if (clamps_) {
      c_.Line(
          "const int32_t min = ((const ingot_word*)arg[2])[0], max = ((const "
          "ingot_word*)arg[2])[1];");
    }
    c_.Line("(void)scratch;");
    c_.For("row", "begin", "end", 1, [&] {
      Clip("y", p_.batch == 1 ? "row" : Substitute("row % $0", p_.y.out), p_.y);
      c_.For("column", p_.x.out, [&] { Pixel(); });
    });
    KernelCode code = {
        .body = c_.text(), .rows = p_.batch * p_.y.out, .alignment = packed_ ? 4 : 1};
    if (p_.kind != PoolKind::kSum) code.inputs = {Use()};
    return code;
  }

  double Cycles(const Target& target) const {
    const double passes = 1.0 / static_cast<double>(width_);
    const double combine = split_ ? 4 : p_.kind == PoolKind::kMax ? 2 : 1;
    const Operations tap = {
        .alu = combine + (unrolled_ ? 0 : 2 * passes), .loads = 1, .jumps = unrolled_ ? 0 : passes};
    const double is_mean = p_.kind == PoolKind::kAverage ? 1 : 0;
    const Operations result = {.alu = 4 * passes + 7 * is_mean, .stores = 1, .jumps = passes};
    const auto window =
        static_cast<double>(std::min(p_.y.kernel, p_.y.in) * std::min(p_.x.kernel, p_.x.in));
    const double pixel =
        static_cast<double>(lanes_) *
        (window * CyclesOf(tap, target) + (split_ ? 4 : 1) * CyclesOf(result, target));
    return 40 + static_cast<double>(p_.batch * p_.y.out * p_.x.out) * (pixel + 10);
  }

 private:
  int64_t taps() const { return p_.y.kernel * p_.x.kernel; }

  // Declares where the window starts on an axis, and how many inputs it covers.
  void Clip(std::string_view name, const std::string& position, const Axis& axis) {
    const std::string start = Substitute("$position * $stride - $pad", "position"_a = position,
                                         "stride"_a = axis.stride, "pad"_a = axis.pad);
    if (axis.is_padded()) {
      c_.Line("const int32_t $name = ingot_bound($start, 0, $size);", "name"_a = name,
              "start"_a = start, "size"_a = axis.in);
      c_.Line("const int32_t ${name}_count = ingot_bound($start + $kernel, 0, $size) - $name;",
              "name"_a = name, "start"_a = start, "size"_a = axis.in, "kernel"_a = axis.kernel);
    } else {
      c_.Line("const int32_t $name = $start;", "name"_a = name, "start"_a = start);
    }
  }
  static std::string Count(std::string_view name, const Axis& axis) {
    return axis.is_padded() ? Substitute("$0_count", name) : std::to_string(axis.kernel);
  }

  void Pixel() {
    Clip("x", "column", p_.x);
    const std::string y = p_.batch == 1
                              ? "y"
                              : Substitute("(row / $out_rows * $in_rows + y)",
                                           "out_rows"_a = p_.y.out, "in_rows"_a = p_.y.in);
    c_.Line("const $type* window = in + ($y * $width + x) * $lanes;", "type"_a = element_,
            "y"_a = y, "width"_a = p_.x.in, "lanes"_a = lanes_);
    c_.For("channel", "0", std::to_string(lanes_ / width_ * width_), width_,
           [&] { Channels("channel", width_); });
    if (lanes_ % width_ != 0) Channels(std::to_string(lanes_ / width_ * width_), lanes_ % width_);
    c_.Line("out += $0;", split_ ? p_.channels : lanes_);
  }

  void Channels(const std::string& first, int64_t count) {
    const auto take = [&](std::string_view offset) {
      if (split_) {
        return c_.Unroll(
            count,
            "even$i += (at[$i] ^ $flip) & 0xff00ffu, odd$i += (at[$i] ^ $flip) >> 8 & 0xff00ffu;",
            "flip"_a = IsSigned(p_.type) ? "0x80808080u" : "0u");
      }
      c_.Unroll(count,
                p_.kind != PoolKind::kMax ? "v$i += at[$tap + $i];"
                : packed_                 ? "v$i = ingot_max4_$type(v$i, at[$tap + $i]);"
                                          : "if (at[$tap + $i] > v$i) v$i = at[$tap + $i];",
                "tap"_a = offset, "type"_a = DTypeName(p_.type));
    };
    c_.Line("const $type* at = window + $first;", "type"_a = element_, "first"_a = first);
    c_.Unroll(count, split_ ? "uint32_t even$i = 0; uint32_t odd$i = 0;"
                     : unrolled_ || p_.kind == PoolKind::kMax ? "int32_t v$0 = at[$0];"
                                                              : "int32_t v$0 = 0;");
    if (unrolled_) {
      for (int64_t tap = 1; tap < p_.y.kernel * p_.x.kernel; ++tap) {
        take(std::to_string((tap / p_.x.kernel * p_.x.in + tap % p_.x.kernel) * lanes_));
      }
    } else {
      c_.For("i", "0", Count("y", p_.y), 1, [&] {
        c_.Line("at = window + $first + i * $row;", "first"_a = first, "row"_a = p_.x.in * lanes_);
        c_.Block(Substitute("for (int32_t left = $count;; at += $lanes)",
                            "count"_a = Count("x", p_.x), "lanes"_a = lanes_),
                 [&] {
                   take("0");
                   c_.Line("if (--left == 0) break;");
                 });
      });
    }
    for (int64_t i = 0; i < 4 * count && split_; ++i) {
      const std::string sum =
          Substitute("(int32_t)(uint16_t)($half$word >> $shift) + ($lowest * $rows * $columns)",
                     "half"_a = i % 2 == 0 ? "even" : "odd", "word"_a = i / 4,
                     "shift"_a = i / 2 % 2 * 16, "lowest"_a = LowestOf(p_.type),
                     "rows"_a = Count("y", p_.y), "columns"_a = Count("x", p_.x));
      c_.Line("out[4 * $first + $i] = $value;", "first"_a = first, "i"_a = i,
              "value"_a = Result(sum));
    }
    for (int64_t i = 0; i < count && !split_; ++i)
      c_.Line("out[$first + $i] = $value;", "first"_a = first, "i"_a = i,
              "value"_a = Result(Substitute("v$0", i)));
  }

  std::string Result(const std::string& value) const {
    if (p_.kind == PoolKind::kSum || (packed_ && !split_)) return value;
    if (p_.kind == PoolKind::kMax)
      return Substitute("($type)$value", "type"_a = element_, "value"_a = value);
    const std::string mean =
        Substitute("ingot_round_divide($sum, $rows * $columns)", "sum"_a = value,
                   "rows"_a = Count("y", p_.y), "columns"_a = Count("x", p_.x));
    return clamps_ ? Bounded(mean, p_.type, false)
                   : Substitute("($type)$mean", "type"_a = CType(p_.type), "mean"_a = mean);
  }

  // A channel is written before later channels of the same window are read.
  InputUse Use() const {
    const int64_t pixel_bytes = p_.channels * SizeOf(p_.type);
    int64_t lead = 0;
    for (int64_t pixel = 0; pixel < p_.y.out * p_.x.out; ++pixel) {
      lead = std::max(lead,
                      pixel + 1 - FirstNeededPixel(p_.y, p_.x, pixel / p_.x.out, pixel % p_.x.out));
    }
    lead += (p_.batch - 1) * std::max<int64_t>(p_.y.out * p_.x.out - p_.y.in * p_.x.in, 0);
    InputUse use = {.lead = lead * pixel_bytes};
    if (p_.batch == 1) use.rows = {p_.y.in, p_.y.stride, p_.y.pad, p_.y.kernel};
    return use;
  }

  const Pooling& p_;
  bool clamps_;  // An average is held to less than its type's range.
  bool packed_;  // Four channels to a word.
  bool split_;   // Those are made unsigned, and summed in the halves of two words.
  std::string_view element_;
  int64_t lanes_;
  bool unrolled_;
  int64_t width_;
  CWriter c_;
};

class Pooler final : public Emitter {
 public:
  std::string_view name() const override { return "mcu_pool"; }

  bool Accepts(const Graph& group, const Target& /*target*/) const override {
    return PoolingOf(group).has_value();
  }

  Settings Examine(const Graph& group, const Target& /*target*/) const override {
    const auto* average = group.nodes[0].as<op::QAveragePool>();
    const DType type = group.type(group.outputs[0]).dtype;
    return {{"clamps", average && (average->values.min > LowestOf(type) ||
                                   average->values.max < HighestOf(type))}};
  }

  KernelCode Emit(const KernelSpec& spec) const override {
    const bool clamps = spec.facts.at("clamps") != 0;
    return PoolWriter(PoolingOf(spec.graph).value(), spec.target, clamps).Write();
  }

  double Cycles(const KernelSpec& spec) const override {
    return PoolWriter(PoolingOf(spec.graph).value(), spec.target, false).Cycles(spec.target);
  }

  std::vector<PackedBlock> Pack(const Graph& group, const KernelSpec& spec) const override {
    const auto* average = group.nodes[0].as<op::QAveragePool>();
    if (spec.facts.at("clamps") == 0) return {};
    return {BlockOfWords({average->values.min, average->values.max})};
  }
};

}  // namespace

const Emitter& PoolEmitter() {
  static const Pooler kEmitter;
  return kEmitter;
}

}  // namespace ingot::mcu
