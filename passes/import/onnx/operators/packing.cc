// Codes of a few bits, packed into words.

#include <algorithm>
#include <bit>

#include "passes/import/onnx/operators/common.h"
#include "passes/import/onnx/scope.h"
#include "passes/ir/routines.h"

namespace ingot::onnx_import {
namespace {

// `digits` codes below `radix` make one group, which takes `width` bits.
struct CodeGroups {
  explicit CodeGroups(const Call& call) {
    if (call.Has("bits")) {
      Require(call.Int("bits") >= 1 && call.Int("bits") <= 8, "'bits' must be 1 to 8");
      radix = int64_t{1} << call.Int("bits");
    } else {
      radix = call.Int("radix");
      digits = call.Int("group_size");
    }
    Require(radix >= 2 && radix <= 256 && digits > 0, "'radix' or 'group_size' is out of range");
    int64_t range = 1;
    for (int64_t i = 0; i < digits; ++i) {
      Require(!__builtin_mul_overflow(range, radix, &range), "a group must fit in 63 bits");
    }
    width = std::bit_width(static_cast<uint64_t>(range - 1));
  }

  int64_t radix = 0, digits = 1, width = 0;
};

Value PowersOf(Builder& b, int64_t radix, int64_t count) {
  Shape powers = {1};
  while (std::ssize(powers) < count) powers.push_back(powers.back() * radix);
  return b.Ints(DType::kI64, powers);
}

// Each int64 on the last axis as `count` digits, the least first.
Value ToDigits(Value x, int64_t radix, int64_t count) {
  const Value shifted = Unsqueeze(x, -1) / PowersOf(x.builder(), radix, count);
  return Reshape(Apply(Fn::kRem, shifted, static_cast<double>(radix)),
                 WithLastSizes(x.shape(), {x.dim(-1) * count}));
}

// The reverse. A last number that lacks digits gets zeros.
Value FromDigits(Value x, int64_t radix, int64_t count) {
  const int64_t numbers = CeilDiv(x.dim(-1), count);
  Shape after(x.rank(), 0);
  after.back() = numbers * count - x.dim(-1);
  x = Reshape(Pad(x, Shape(x.rank(), 0), after, 0.0), WithLastSizes(x.shape(), {numbers, count}));
  return Reduce(x * PowersOf(x.builder(), radix, count), Combine::kSum, {-1}, false);
}

Results DefinePack(const Call& call) {
  const CodeGroups groups(call);
  const int64_t axis = call.Int("axis", -1);
  const DType word = call.TypeAttribute("output_type", DType::kU8);
  Require(word == DType::kU8 || word == DType::kU32, "the words must be uint8 or uint32");
  const Value codes = Cast(MoveAxis(call.input(0), axis, -1), DType::kI64);
  const Value bits = ToDigits(FromDigits(codes, groups.radix, groups.digits), 2, groups.width);
  return Stored(MoveAxis(Cast(FromDigits(bits, 2, 8 * SizeOf(word)), word), -1, axis));
}

Results DefineUnpack(const Call& call) {
  const CodeGroups groups(call);
  const int64_t axis = call.Int("axis", -1), count = call.KnownInt(1, "the size of an Unpack");
  const Value words = MoveAxis(call.input(0), axis, -1);
  Require(words.dtype() == DType::kU8 || words.dtype() == DType::kU32,
          "the words must be uint8 or uint32");
  const Value all = ToDigits(Cast(words, DType::kI64), 2, 8 * SizeOf(words.dtype()));
  const Value bits = Slice(all, -1, 0, CeilDiv(count, groups.digits) * groups.width);
  const Value codes = ToDigits(FromDigits(bits, 2, groups.width), groups.radix, groups.digits);
  return Stored(MoveAxis(Cast(Slice(codes, -1, 0, count), DType::kU8), -1, axis));
}

// GGUF's blocks of 32 weights: a float16 scale, an offset in the formats that end in 1, the fifth
// bits of the codes if they have five, and the codes.
Results DefineDequantizePacked(const Call& call) {
  constexpr std::string_view kFormats[] = {"gguf:q4_0", "gguf:q4_1", "gguf:q5_0", "gguf:q5_1",
                                           "gguf:q8_0"};
  const std::string format = call.String("format");
  if (std::count(std::begin(kFormats), std::end(kFormats), format) == 0) {
    Unsupported(fmt::format("the format '{}' is not supported", format),
                fmt::format("export the model with {}", fmt::join(kFormats, ", ")));
  }
  const int64_t bits = format[6] - '0', halves = format.ends_with('1') ? 2 : 1;
  const Value blocks = Reshape(call.input(0, 1), {-1, 2 * halves + 4 * bits});
  const auto half = [&](int64_t index) {
    const Tensor bytes = call.scope().session().context.RequireConstant(
        Slice(blocks, 1, 2 * index, 2), "packed weights");
    return Cast(call.b().Const(Tensor({DType::kF16, {blocks.dim(0), 1}}, bytes.bytes())),
                DType::kF32);
  };
  const Value body = Slice(blocks, 1, 2 * halves, 4 * bits);
  Value codes = Cast(body, DType::kI8);
  if (bits < 8) {
    const Value pairs = Slice(body, 1, 4 * bits - 16, 16), low = And(pairs, 15.0);
    codes = Cast(Concat({low, Apply(Fn::kShiftRight, pairs, 4.0)}, 1), DType::kI8);
    if (bits == 5)
      codes =
          codes + Cast(ToDigits(Cast(Slice(body, 1, 0, 4), DType::kI64), 2, 8), DType::kI8) * 16.0;
    if (halves == 1) codes = codes - (bits == 5 ? 16.0 : 8.0);
  }
  const Value scale = half(0);
  Value y = Cast(codes, DType::kF32) * scale;
  if (halves == 2) y = y + half(1);
  const auto element = static_cast<Element>(call.Int("output_dtype", 1));
  return Item::Typed(Stored(Reshape(y, call.Ints("shape"))), element);
}

}  // namespace

Operators PackingOperators() {
  return {
      {"DequantizePacked", 29, DefineDequantizePacked,
       "Constants in GGUF's Q4_0, Q4_1, Q5_0, Q5_1 and Q8_0, stored as floats"},
      {"Pack", 29, DefinePack},
      {"Unpack", 29, DefineUnpack},
  };
}

}  // namespace ingot::onnx_import
