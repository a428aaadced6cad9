#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "passes/ir/build.h"

namespace ingot {

// An integer that may be decided at run time, as a polynomial in the integers of a graph about
// which nothing more is known than their ranges. Models compute one size in many ways, as
// `shape[1] * 2 - shape[1]`; equal polynomials show that the results are one size.
class Size {
 public:
  Size(int64_t number = 0);
  // Element `index` of the integers `x`. Numbers are saturated far beyond every size.
  static Size Of(Value x, int64_t index = 0);
  // The same, but `x` may also be of floats. Nothing, unless those are provably whole.
  static std::optional<Size> OfNumber(Value x, int64_t index = 0);

  std::optional<int64_t> known() const;
  int64_t least() const;
  int64_t most() const;
  // Whether it has a bound that memory could be planned for.
  bool is_bounded() const { return most() <= int64_t{1} << 28; }
  // An int64 of rank 0. Equal sizes give one value.
  Value value(Builder& b) const;
  Value As(DType type, Builder& b) const { return Cast(value(b), type); }
  std::string ToString() const;  // Such as "3" or "1..512".

  friend Size operator+(Size a, const Size& b);
  friend Size operator-(const Size& a, const Size& b) { return a + b * -1; }
  friend Size operator*(const Size& a, const Size& b);
  bool operator==(const Size& other) const { return terms_ == other.terms_; }

  // The quotient, if it is a polynomial.
  std::optional<Size> Over(const Size& divisor) const;
  // Rounded down. The divisor is positive, and unless it is known, this is not negative.
  Size FloorOver(const Size& divisor) const;
  Size CeilOver(int64_t divisor) const { return (*this + (divisor - 1)).FloorOver(divisor); }
  Size AtMost(const Size& other) const;
  Size AtLeast(const Size& other) const;

 private:
  friend class SizeFinder;
  // Unknown integers that are multiplied together, sorted. Higher degrees sort later.
  using Factors = std::vector<ValueId>;
  struct ByDegree {
    bool operator()(const Factors& a, const Factors& b) const {
      return a.size() != b.size() ? a.size() < b.size() : a < b;
    }
  };

  static Size Unknown(Value scalar);
  static SizeCache& CacheOf(Builder& b);
  Builder& BuilderWith(const Size& other) const { return builder_ ? *builder_ : *other.builder_; }
  void AddTerm(const Factors& factors, int64_t coefficient);
  std::pair<double, double> Range() const;

  Builder* builder_ = nullptr;
  std::map<Factors, int64_t, ByDegree> terms_;  // No coefficient is zero.
};

using Sizes = std::vector<Size>;

// The present size of one axis of `x`, and those of all.
Size SizeAlong(Value x, int64_t axis);
Sizes SizesOfAxes(Value x);
// The elements of a vector of integers.
Sizes SizesIn(Value vector);
// The opposite, as int64.
Value VectorOf(Builder& b, const Sizes& sizes);
Size Volume(std::span<const Size> sizes);

// `x` as a constant, if it is a short list of integers that the algebra of sizes decides, as it
// does the fixed entries of a shape. Otherwise `x`.
Value FoldSizes(Value x);

}  // namespace ingot
