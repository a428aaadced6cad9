#include "passes/ir/fourier.h"

#include <cmath>
#include <numbers>

#include "passes/ir/routines.h"
#include "support/diagnostic.h"

namespace ingot {
namespace {

using Factors = std::vector<std::complex<double>>;

// A matrix for a longer transform would take gigabytes.
constexpr int64_t kLongestMatrixTransform = 16384;

std::complex<double> UnitAt(DType type, double angle, bool inverse) {
  if (inverse) angle = -angle;
  if (IsFloat(type)) return std::polar(1.0, angle);
  const auto whole = static_cast<double>(HighestOf(type));
  return {std::floor(0.5 + whole * std::cos(angle)), std::floor(0.5 + whole * std::sin(angle))};
}

// Integers are held in twice their width, and wrap only where they are stored.
struct ComplexValue {
  Value re, im;

  template <typename Function>
  ComplexValue Each(Function function) const {
    return {function(re), function(im)};
  }
  ComplexValue operator+(const ComplexValue& other) const { return {re + other.re, im + other.im}; }
  ComplexValue operator-(const ComplexValue& other) const { return {re - other.re, im - other.im}; }
  ComplexValue Sliced(int64_t start, int64_t size, int64_t step = 1) const {
    return Each([&](Value x) { return Slice(x, -1, start, size, step); });
  }
  // Plus and minus `other` times -i.
  ComplexValue PlusTurned(const ComplexValue& other) const {
    return {re + other.im, im - other.re};
  }
  ComplexValue MinusTurned(const ComplexValue& other) const {
    return {re - other.im, im + other.re};
  }
};

ComplexValue PartsOf(Value spectrum) {
  return {Squeeze(Slice(spectrum, -1, 0, 1), -1), Squeeze(Slice(spectrum, -1, 1, 1), -1)};
}

Value SpectrumOf(const ComplexValue& z) {
  return Concat({Unsqueeze(z.re, -1), Unsqueeze(z.im, -1)}, -1);
}

class FourierBuilder {
 public:
  FourierBuilder(Builder& b, DType type, bool inverse)
      : b_(b),
        type_(type),
        wide_(IsFloat(type)         ? type
              : type == DType::kI16 ? DType::kI32
                                    : DType::kI64),
        inverse_(inverse) {}

  // By decimation in time: each radix splits the rows, and the butterflies join them again.
  ComplexValue Transform(ComplexValue z) const {
    const Shape shape = z.re.shape();
    const int64_t length = shape.back();
    const std::vector<int> radices = RadicesOf(length);
    int64_t size = length;
    for (const int radix : radices) {
      size /= radix;
      z = z.Each([&](Value x) { return Transpose(Reshape(x, {-1, size, radix}), {0, 2, 1}); });
    }
    for (auto radix = radices.rbegin(); radix != radices.rend(); size *= *radix++) {
      z = z.Each([&](Value x) { return Reshape(x, {-1, *radix * size}); });
      std::vector<ComplexValue> legs;
      for (int leg = 0; leg < *radix; ++leg) {
        legs.push_back(Divided(z.Sliced(leg * size, size), *radix));
        // For integers the first twiddle falls just short of one, which only a power of two hides.
        if (leg == 0 || (size == 1 && (IsFloat(type_) || *radix % 2 == 0))) continue;
        Factors twiddles;
        for (int64_t k = 0; k < size; ++k)
          twiddles.push_back(
              Twiddle(type_, leg * k * (length / (*radix * size)), length, inverse_));
        legs.back() = Times(legs.back(), twiddles);
      }
      z = Joined(Butterfly(legs, length));
    }
    return z.Each([&](Value x) { return Reshape(x, shape); });
  }

  // From the transform of the even samples plus i times the odd ones.
  ComplexValue Split(const ComplexValue& z) const {
    const int64_t half = z.re.dim(-1);
    const auto [sum, turned] = Mirrored(z, half);
    const auto halved = [&](Value x) {
      return IsFloat(type_) ? x * 0.5 : Apply(Fn::kShiftRight, x, 1);
    };
    const ComplexValue ends = Divided(z.Sliced(0, 1), 2);
    const Value zero = Full(b_, ends.re.type(), 0);
    const ComplexValue upper{sum.re - turned.re, turned.im - sum.im};
    return Joined({{ends.re + ends.im, zero},
                   (sum + turned).Each(halved).Sliced(0, (half - 1) / 2),
                   upper.Each(halved).Sliced(half / 2 - 1, half / 2, -1),
                   {ends.re - ends.im, zero}});
  }

  // The reverse.
  ComplexValue Unsplit(const ComplexValue& bins) const {
    const int64_t half = bins.re.dim(-1) - 1;
    const auto [sum, turned] = Mirrored(bins, half);
    const Value first = Cast(Slice(bins.re, -1, 0, 1), wide_),
                last = Cast(Slice(bins.re, -1, half, 1), wide_);
    const ComplexValue ends = Stored({first + last, first - last});
    const ComplexValue upper{sum.re - turned.re, turned.im - sum.im};
    return Joined({Divided(ends, 2), (sum + turned).Sliced(0, (half - 1) / 2),
                   upper.Sliced(half / 2 - 1, half / 2, -1)});
  }

 private:
  ComplexValue Stored(const ComplexValue& z) const {
    return z.Each([&](Value x) { return Cast(x, type_); });
  }

  ComplexValue Joined(const std::vector<ComplexValue>& parts) const {
    std::vector<Value> re, im;
    for (const ComplexValue& part : parts) {
      re.push_back(Cast(part.re, type_));
      im.push_back(Cast(part.im, type_));
    }
    return {Concat(re, -1), Concat(im, -1)};
  }

  // A product with a fraction, as a number again.
  Value Rounded(Value product) const {
    if (IsFloat(type_)) return product;
    const int bits = 8 * SizeOf(type_) - 1;
    const Value shifted = Apply(Fn::kShiftRight, product + std::ldexp(1, bits - 1), bits);
    return Cast(Cast(shifted, type_), wide_);
  }

  ComplexValue Scaled(const ComplexValue& z, double factor) const {
    return z.Each([&](Value x) { return Rounded(Cast(x, wide_) * factor); });
  }

  ComplexValue Divided(const ComplexValue& z, int radix) const {
    if (IsFloat(type_)) return z;
    const int64_t share = HighestOf(type_) / radix;
    return Scaled(z, static_cast<double>(share));
  }

  ComplexValue Times(const ComplexValue& z, const Factors& factors) const {
    std::vector<double> re, im;
    for (const std::complex<double>& factor : factors) {
      re.push_back(factor.real());
      im.push_back(factor.imag());
    }
    const TensorType type{wide_, {std::ssize(factors)}};
    const ComplexValue w{b_.Const(Tensor::FromDoubles(type, re)),
                         b_.Const(Tensor::FromDoubles(type, im))};
    const ComplexValue by_re = z.Each([&](Value x) { return x * w.re; });
    const ComplexValue by_im = z.Each([&](Value x) { return x * w.im; });
    return by_re.MinusTurned(by_im).Each([&](Value x) { return Rounded(x); });
  }

  // For bins 1 to half / 2 and the conjugates of their mirror images: the sum, and the difference
  // times its twiddle.
  std::pair<ComplexValue, ComplexValue> Mirrored(const ComplexValue& z, int64_t half) const {
    const ComplexValue low = Divided(z.Sliced(1, half / 2), 2),
                       mirror = z.Sliced(half - 1, half / 2, -1);
    const ComplexValue high = Divided({mirror.re, -mirror.im}, 2);
    Factors twiddles;
    for (int64_t k = 1; k <= half / 2; ++k)
      twiddles.push_back(SplitTwiddle(type_, k, half, inverse_));
    return {low + high, Times(low - high, twiddles)};
  }

  std::vector<ComplexValue> Butterfly(const std::vector<ComplexValue>& x, int64_t length) const {
    if (x.size() == 2) return {x[0] + x[1], x[0] - x[1]};
    const ComplexValue sum = x[1] + x.back(), difference = x[1] - x.back();
    if (x.size() == 4) {
      const ComplexValue even = x[0] + x[2], odd = x[0] - x[2];
      std::vector<ComplexValue> y = {even + sum, odd.PlusTurned(difference), even - sum,
                                     odd.MinusTurned(difference)};
      if (inverse_) std::swap(y[1], y[3]);
      return y;
    }
    const std::complex<double> one = Twiddle(type_, length / std::ssize(x), length, inverse_);
    if (x.size() == 3) {
      const ComplexValue middle = x[0] - sum.Each([&](Value v) {
        return IsFloat(type_) ? v * 0.5 : Apply(Fn::kShiftRight, v, 1);
      });
      const ComplexValue side = Scaled(difference, one.imag());
      return {x[0] + sum, middle.MinusTurned(side), middle.PlusTurned(side)};
    }
    const std::complex<double> two = Twiddle(type_, 2 * length / 5, length, inverse_);
    const ComplexValue inner_sum = x[2] + x[3], inner_difference = x[2] - x[3];
    const auto middle = [&](double outer, double inner) {
      const ComplexValue partial = x[0] + Scaled(sum, outer);
      return partial + Scaled(inner_sum, inner);
    };
    const ComplexValue near = middle(one.real(), two.real()), far = middle(two.real(), one.real());
    const auto sine = [&](const ComplexValue& z, std::complex<double> w) {
      return Scaled(z, w.imag());
    };
    const ComplexValue by_one = sine(difference, one), by_two = sine(difference, two);
    const ComplexValue near_side = by_one + sine(inner_difference, two),
                       far_side = by_two - sine(inner_difference, one);
    return {x[0] + sum + inner_sum, near.MinusTurned(near_side), far.MinusTurned(far_side),
            far.PlusTurned(far_side), near.PlusTurned(near_side)};
  }

  Builder& b_;
  DType type_, wide_;
  bool inverse_;
};

// The first `bins` of the transform of x[..., samples, 1 or 2], padded to `length`.
Value MatrixTransform(Value x, int64_t length, int64_t bins, bool inverse) {
  Builder& b = x.builder();
  if (!IsFloat(x.dtype()) || length > kLongestMatrixTransform) {
    throw Error({.code = code::kUnsupportedOperator,
                 .message = fmt::format("a Fourier transform of {} {} is not supported", length,
                                        DTypeName(x.dtype())),
                 .hint = "use an even length whose prime factors are 2, 3 and 5"});
  }
  const auto counting = [&](int64_t size) { return Cast(Iota(b, size), DType::kF64); };
  const auto n = static_cast<double>(length);
  const Value sample = Unsqueeze(counting(x.dim(-2)), 1);
  const Value turns = Cast(Apply(Fn::kRem, sample * counting(bins), n), DType::kI32);
  const Value angles = counting(length) * ((inverse ? 2 : -2) * std::numbers::pi / n);
  const auto table = [&](Fn fn) { return Gather(Cast(Apply(fn, angles), x.dtype()), turns, 0); };
  const Value cos = table(Fn::kCos), sin = table(Fn::kSin);
  std::vector<Value> rows = {Unsqueeze(SpectrumOf({cos, sin}), 1)};
  if (x.dim(-1) == 2) rows.push_back(Unsqueeze(SpectrumOf({-sin, cos}), 1));
  Value matrix = Reshape(Concat(rows, 1), {-1, 2 * bins});
  if (matrix.constant()) matrix = b.Const(*matrix.constant());
  Shape shape = x.shape();
  shape.pop_back();
  return Reshape(MatMul(Reshape(x, {-1, matrix.dim(0)}), matrix), WithLastSizes(shape, {bins, 2}));
}

}  // namespace

std::vector<int> RadicesOf(int64_t length) {
  std::vector<int> radices;
  for (const int radix : {4, 2, 3, 5}) {
    for (; length > 0 && length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return radices;
}

bool HasFastTransform(int64_t length) {
  for (const int radix : RadicesOf(length)) length /= radix;
  return length == 1;
}

std::complex<double> Twiddle(DType type, int64_t index, int64_t count, bool inverse) {
  return UnitAt(type,
                -2 * std::numbers::pi * static_cast<double>(index) / static_cast<double>(count),
                inverse);
}

std::complex<double> SplitTwiddle(DType type, int64_t index, int64_t half, bool inverse) {
  return UnitAt(type,
                -std::numbers::pi * (static_cast<double>(index) / static_cast<double>(half) + 0.5),
                inverse);
}

Value RealFourier(Value x, int64_t length) {
  x = Slice(x, -1, 0, std::min(x.dim(-1), length));
  if (HasFastRealTransform(length)) return Routine(RoutineKind::kFourier, {x}, {length});
  return MatrixTransform(Unsqueeze(x, -1), length, length / 2 + 1, /*inverse=*/false);
}

Value DecomposeRealFourier(Value x, int64_t length) {
  const Shape none(x.rank(), 0);
  x = Pad(x, none, WithLastSizes(none, {length - x.dim(-1)}), 0);
  const FourierBuilder fourier(x.builder(), x.dtype(), /*inverse=*/false);
  return SpectrumOf(fourier.Split(
      fourier.Transform(PartsOf(Reshape(x, WithLastSizes(x.shape(), {length / 2, 2}))))));
}

Value InverseRealFourier(Value spectrum, int64_t length) {
  const ComplexValue bins = PartsOf(spectrum);
  Value x;
  if (HasFastRealTransform(length)) {
    const FourierBuilder fourier(spectrum.builder(), spectrum.dtype(), /*inverse=*/true);
    x = SpectrumOf(fourier.Transform(fourier.Unsplit(bins)));
  } else {
    // Every bin but those at the ends stands for its mirror image too.
    std::vector<double> copies(length / 2 + 1, 2);
    copies[0] = 1;
    if (length % 2 == 0) copies.back() = 1;
    const Value weights = spectrum.builder().Const(
        Tensor::FromDoubles({spectrum.dtype(), {std::ssize(copies), 1}}, copies));
    x = PartsOf(MatrixTransform(spectrum * weights, length, length, /*inverse=*/true)).re;
  }
  x = Reshape(x, WithLastSizes(bins.re.shape(), {length}));
  return IsFloat(x.dtype()) ? x / static_cast<double>(length) : x;
}

Value ComplexFourier(Value x, bool inverse) {
  const int64_t length = x.dim(-2);
  const Value y =
      HasFastTransform(length)
          ? SpectrumOf(FourierBuilder(x.builder(), x.dtype(), inverse).Transform(PartsOf(x)))
          : MatrixTransform(x, length, length, inverse);
  return inverse ? y / static_cast<double>(length) : y;
}

}  // namespace ingot
