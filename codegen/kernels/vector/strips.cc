#include "codegen/kernels/vector/strips.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "passes/ir/narrow.h"

namespace ingot::simd {
namespace {

// What makes a stored integer, or its zero point, unsigned.
int CodeOffset(const NarrowForm& form) {
  return IsSigned(form.scaled.value().integers.type().dtype) ? 1 << (form.bits - 1) : 0;
}

Strips::Zeros StripZerosOf(const NarrowForm& form) {
  const Tensor zeros = form.scaled.value().zeros.Load();
  const auto is_byte = [offset = static_cast<float>(CodeOffset(form))](float zero) {
    return zero + offset == std::clamp<float>(std::round(zero + offset), 0, UINT8_MAX);
  };
  if (!std::ranges::all_of(zeros.as<float>(), is_byte)) return Strips::kFloats;
  return zeros.shape().empty() ? Strips::kShared : Strips::kBytes;
}

// The deepest group that the blocks allow, and whose padding is next to nothing.
int64_t StripGroupOf(int64_t depth, int64_t block, int64_t word_depth) {
  int64_t group = 64;
  while (group > word_depth &&
         (block < depth ? block % group != 0 : RoundUp(depth, group) > depth + depth / 32)) {
    group /= 2;
  }
  return group;
}

// Models have gigabytes of weights, so the loops that touch each of them use plain pointers.
class StripPacker {
 public:
  explicit StripPacker(const Strips& strips)
      : s_(strips),
        form_(strips.has_codes() ? &strips.matrix.narrow()->scaled.value() : nullptr),
        weights_(form_ ? form_->integers.Load() : strips.matrix.Load()),
        depth_stride_(s_.depth_axis == 0 ? s_.channels : 1),
        channel_stride_(s_.depth_axis == 0 ? 1 : s_.depth) {}

  void Fill(char* packed) const {
    const Tensor scales = form_ ? form_->scales.Load() : Tensor();
    const Tensor zeros = form_ ? form_->zeros.Load() : Tensor();
    for (int64_t first = 0; first < s_.channels; first += s_.lanes, packed += s_.strip_bytes()) {
      const int64_t count = std::min(s_.lanes, s_.channels - first);
      if (form_) PutBlocks(scales, zeros, first, count, packed);
      form_ ? PutCodes(first, count, packed + s_.weights_at()) : PutReals(first, count, packed);
    }
  }

 private:
  void PutReals(int64_t first, int64_t count, char* strip) const {
    const float* from = weights_.as<float>().data() + first * channel_stride_;
    const int64_t size = s_.reals.size();
    for (int64_t k = 0; k < s_.depth; ++k, from += depth_stride_, strip += s_.lanes * size) {
      for (int64_t i = 0; i < count; ++i) s_.reals.Put(from[i * channel_stride_], strip + i * size);
    }
  }

  void PutCodes(int64_t first, int64_t count, char* codes) const {
    const uint8_t* from = weights_.as<uint8_t>().data() + first * channel_stride_;
    const int offset = CodeOffset(*s_.matrix.narrow()), mask = (1 << s_.bits) - 1;
    const int64_t word_depth = s_.word_depth(), stride = channel_stride_;
    for (int64_t k = 0; k < s_.depth; ++k, from += depth_stride_) {
      auto* to = reinterpret_cast<uint8_t*>(codes) + k / word_depth * s_.lanes * 4 + k % 4;
      const int64_t shift = k % word_depth / 4 * s_.bits;
      for (int64_t i = 0; i < count; ++i)
        to[4 * i] |= ((from[i * stride] + offset) & mask) << shift;
    }
  }

  void PutBlocks(const Tensor& scales, const Tensor& zeros, int64_t first, int64_t count,
                 char* strip) const {
    const Shape strides = StridesOf(scales.shape());
    const int64_t across = strides[1 - s_.depth_axis], along = strides[s_.depth_axis];
    const int64_t zero_step = zeros.shape().empty() ? 0 : 1, blocks = s_.blocks();
    const auto offset = static_cast<float>(CodeOffset(*s_.matrix.narrow()));
    const float *scale = scales.as<float>().data(), *zero = zeros.as<float>().data();
    char* const zeros_at = strip + s_.zeros_at();
    for (int64_t i = 0; i < count; ++i) {
      int64_t from = (first + i) / form_->block[1 - s_.depth_axis] * across;
      for (int64_t b = 0, to = i; b < blocks; ++b, from += along, to += s_.lanes) {
        s_.reals.Put(scale[from], strip + to * s_.reals.size());
        const float code = zero[from * zero_step] + offset;
        if (s_.zeros == Strips::kBytes)
          zeros_at[to] = static_cast<char>(static_cast<uint8_t>(code));
        if (s_.zeros == Strips::kFloats) std::memcpy(zeros_at + 4 * to, &code, 4);
      }
    }
  }

  const Strips& s_;
  const ScaledIntegers* form_;
  Tensor weights_;
  int64_t depth_stride_, channel_stride_;
};

}  // namespace

std::optional<Settings> Strips::Examine(const Constant& matrix, int depth_axis) {
  const NarrowForm* form = matrix.narrow();
  if (form == nullptr || matrix.type().dtype != DType::kF32 || matrix.type().rank() != 2) return {};
  const int64_t depth = matrix.type().shape[depth_axis];
  if (!form->scaled) {
    return Settings{
        {"bits", 0}, {"reals", Reals::Of(matrix).kind()}, {"zeros", kShared}, {"block", depth}};
  }
  const int64_t block = std::min(form->scaled->block[depth_axis], depth);
  if (block < depth && block % (32 / form->bits) != 0) return {};
  return Settings{{"bits", form->bits},
                  {"reals", Reals::Of(form->scaled->scales).kind()},
                  {"zeros", StripZerosOf(*form)},
                  {"block", block}};
}

Strips::Strips(const Settings& facts, const Constant& constant, int axis, int64_t width)
    : matrix(constant),
      depth_axis(axis),
      depth(constant.type().shape[axis]),
      channels(constant.type().shape[1 - axis]),
      lanes(width),
      bits(facts.at("bits")),
      reals(facts.at("reals")),
      zeros(static_cast<Zeros>(facts.at("zeros"))),
      block(facts.at("block")),
      group(has_codes() ? StripGroupOf(depth, block, word_depth()) : std::gcd<int64_t>(depth, 4)) {}

Strips Strips::Decoded() const {
  Strips floats = *this;
  floats.depth = floats.block = groups() * group;
  floats.group = std::min<int64_t>(group, 4);
  floats.bits = 0;
  floats.reals = Reals();
  floats.zeros = kShared;
  return floats;
}

int64_t Strips::weights_at() const {
  const int64_t zero_size = zeros == kShared ? 0 : zeros == kBytes ? 1 : 4;
  // Whole vectors keep every load of a word within one line of the cache.
  return RoundUp(zeros_at() + blocks() * lanes * zero_size, 4 * lanes);
}

std::string Strips::Pack(const Simd& simd, Arguments& arguments) const {
  return arguments.Add<char>(CeilDiv(channels, lanes) * strip_bytes(), simd.bytes(),
                             [strips = *this](char* packed) { StripPacker(strips).Fill(packed); });
}

std::string Strips::PackZero(Arguments& arguments) const {
  return arguments.Add<float>(1, 4, [constant = matrix](float* zero) {
    const NarrowForm& form = *constant.narrow();
    *zero = form.scaled.value().zeros.Load().as<float>()[0] + static_cast<float>(CodeOffset(form));
  });
}

}  // namespace ingot::simd
