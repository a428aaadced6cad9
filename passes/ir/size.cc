#include "passes/ir/size.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/ir/interpret/evaluate.h"
#include "passes/ir/ranges.h"
#include "support/diagnostic.h"

namespace ingot {

struct SizeCache {
  std::map<std::pair<ValueId, int64_t>, std::optional<Size>> elements;
  std::map<ValueId, std::pair<double, double>> ranges;
};

namespace {

constexpr int64_t kBeyondSizes = int64_t{1} << 40;
// Shapes and paddings are short. Longer tensors are data.
constexpr int64_t kLongestSizeList = 64;

int64_t SaturatedSize(double number) {
  return static_cast<int64_t>(std::clamp<double>(number, -kBeyondSizes, kBeyondSizes));
}

}  // namespace

// Follows one element of a value back through the nodes that exporters compute sizes with.
class SizeFinder {
 public:
  std::optional<Size> Find(Value x, int64_t index) {
    constexpr int kDeepest = 200;
    if (const std::optional<Constant> constant = x.constant(); constant && IsShort(x)) {
      const Tensor tensor = constant->Load();
      if (!IsFloat(x.dtype())) return tensor.ToInts()[index];
      const double number = tensor.ToDoubles()[index];
      return number == std::floor(number) ? std::optional<Size>(SaturatedSize(number))
                                          : std::nullopt;
    }
    auto& known = Size::CacheOf(x.builder()).elements;
    if (const auto found = known.find({x.id(), index}); found != known.end()) return found->second;
    std::optional<Size> size;
    if (x.producer() && IsShort(x) && depth_ < kDeepest) {
      ++depth_;
      size = Through(x, index);
      --depth_;
    }
    if (!size && !IsFloat(x.dtype()))
      size = Size::Unknown(x.elements() == 1 ? x : Slice(Reshape(x, {-1}), 0, index, 1));
    return known[{x.id(), index}] = size;
  }

 private:
  static bool IsShort(Value x) { return x.elements() <= kLongestSizeList && !x.varies(); }
  // Whether arithmetic on it can neither overflow nor grow long.
  static bool IsTame(const std::optional<Size>& size) {
    return size && size->terms_.size() <= 16 &&
           std::ranges::all_of(size->terms_, [](const auto& term) {
             return term.first.size() <= 4 && term.second >= -(1 << 28) && term.second <= 1 << 28;
           });
  }
  static std::optional<Size> IfExactIn(DType type, const std::optional<Size>& size) {
    if (!size || (!IsFloat(type) && IsSigned(type) && SizeOf(type) >= 4)) return size;
    const int64_t most = IsFloat(type) ? 1 << (type == DType::kF16 ? 11 : 24) : INT8_MAX;
    const int64_t least = IsFloat(type) ? -most : 0;
    return size->least() >= least && size->most() <= most ? size : std::nullopt;
  }
  static Tensor Numbered(const Shape& shape, int64_t first) {
    std::vector<int64_t> numbers(Product(shape));
    std::iota(numbers.begin(), numbers.end(), first);
    return Tensor::FromInts({DType::kI32, shape}, numbers);
  }

  std::optional<Size> Through(Value x, int64_t index) {
    const Node node = *x.producer();
    std::vector<Value> in;
    for (const ValueId id : node.operands) in.emplace_back(&x.builder(), id);
    if (in.empty() || !std::ranges::all_of(in, IsShort)) return {};
    if (node.as<op::Reshape>()) return Find(in[0], index);
    if (node.as<op::Cast>()) return ThroughCast(in[0], index, x.dtype());
    if (const auto* map = node.as<op::Map>()) return ThroughMap(map->fn, x, index);
    const bool picks = node.as<op::Gather>() && in[1].constant();
    if (!picks && !IsView(node.op) && !node.as<op::Concat>()) return {};
    // The node is run on the elements' numbers.
    std::vector<Tensor> numbers;
    for (const Value operand : in)
      numbers.push_back(Numbered(operand.shape(), std::ssize(numbers) * kLongestSizeList));
    if (picks) numbers[1] = in[1].constant()->Load();
    const int64_t source = Evaluate(node.op, numbers)[0].ToInts()[index];
    return Find(in[source / kLongestSizeList], source % kLongestSizeList);
  }

  std::optional<Size> Argument(Value x, int operand, int64_t index) {
    const Value in = x.operand(operand);
    if (!IsShort(in)) return {};
    if (in.elements() != x.elements())
      index = Evaluate(op::Broadcast{x.shape()}, {Numbered(in.shape(), 0)})[0].ToInts()[index];
    return Find(in, index);
  }

  // floor(x) or ceil(x), where the floats x are whole, or a size over a number.
  std::optional<Size> Rounded(Value x, int64_t index, bool up) {
    if (std::optional<Size> whole = Find(x, index)) return whole;
    if (!x.Is(Fn::kDiv) && !x.Is(Fn::kMul)) return {};
    const std::optional<Constant> factor = x.operand(1).constant();
    const std::optional<Size> dividend = Argument(x, 0, index);
    if (!factor || !IsTame(dividend) || dividend->least() < 0) return {};
    const std::vector<double> numbers = factor->Load().ToDoubles();
    if (numbers.size() != 1 && x.operand(1).shape() != x.shape()) return {};
    const double number = numbers[index % numbers.size()];
    const double divisor = x.Is(Fn::kDiv) ? number : 1 / number;
    if (!(divisor >= 1 && divisor <= 1024) || divisor != std::floor(divisor)) return {};
    const auto whole = static_cast<int64_t>(divisor);
    return up ? dividend->CeilOver(whole) : dividend->FloorOver(whole);
  }

  std::optional<Size> ThroughCast(Value x, int64_t index, DType to) {
    const bool truncates = IsFloat(x.dtype()) && IsInteger(to);
    const std::optional<Size> size = truncates ? Rounded(x, index, /*up=*/false) : Find(x, index);
    if (to != DType::kBool) return IfExactIn(to, size);
    if (size && size->known()) return *size->known() != 0 ? 1 : 0;
    return size && size->least() > 0 ? std::optional<Size>(1) : std::nullopt;
  }

  static std::optional<Size> Decided(bool always, bool never) {
    return always || never ? std::optional<Size>(always ? 1 : 0) : std::nullopt;
  }

  std::optional<Size> ThroughMap(Fn fn, Value x, int64_t index) {
    if (fn == Fn::kFloor || fn == Fn::kCeil) return Rounded(x.operand(0), index, fn == Fn::kCeil);
    const std::optional<Size> a = Argument(x, 0, index);
    if (!IsTame(a)) return {};
    const bool is_logic = x.dtype() == DType::kBool;
    if (fn == Fn::kSelect)
      return a->known() ? Argument(x, *a->known() != 0 ? 1 : 2, index) : std::nullopt;
    if (fn == Fn::kNeg) return IfExactIn(x.dtype(), 0 - *a);
    if (fn == Fn::kNot && is_logic) return Decided(a->known() == 0, a->least() > 0);
    if (InfoOf(fn).arity != 2) return {};
    const std::optional<Size> b = Argument(x, 1, index);
    if (!IsTame(b)) return {};
    const Size gap = *a - *b;
    const bool apart = gap.least() > 0 || gap.most() < 0;
    switch (fn) {
      case Fn::kAdd:
        return IfExactIn(x.dtype(), *a + *b);
      case Fn::kSub:
        return IfExactIn(x.dtype(), gap);
      case Fn::kMul:
        return IfExactIn(x.dtype(), *a * *b);
      case Fn::kDiv:
        if (a->least() < 0 || b->least() < 1) return {};
        return IsFloat(x.dtype()) ? a->Over(*b) : a->FloorOver(*b);
      case Fn::kMin:
        return a->AtMost(*b);
      case Fn::kMax:
        return a->AtLeast(*b);
      case Fn::kEqual:
        return Decided(gap == 0, apart);
      case Fn::kNotEqual:
        return Decided(apart, gap == 0);
      case Fn::kLess:
        return Decided(gap.most() < 0, gap.least() >= 0);
      case Fn::kLessEqual:
        return Decided(gap.most() <= 0, gap.least() > 0);
      default:
        return {};
    }
  }

  int depth_ = 0;
};

Size::Size(int64_t number) { AddTerm({}, number); }

SizeCache& Size::CacheOf(Builder& b) {
  if (!b.size_cache_) b.size_cache_ = std::make_shared<SizeCache>();
  return *b.size_cache_;
}

Size Size::Unknown(Value scalar) {
  if (scalar.constant()) return scalar.constant()->Load().ToInts()[0];
  Size size;
  size.builder_ = &scalar.builder();
  size.terms_[{scalar.id()}] = 1;
  auto& ranges = CacheOf(scalar.builder()).ranges;
  if (!ranges.contains(scalar.id())) {
    const ValueRange range = RangeOf(scalar.builder().graph(), scalar.id());
    ranges[scalar.id()] = {static_cast<double>(range.low), static_cast<double>(range.high)};
  }
  return size;
}

std::optional<Size> Size::OfNumber(Value x, int64_t index) {
  if (x.varies()) Fail(code::kDynamicShape, "the length of a list of sizes cannot vary");
  if (index >= x.elements()) Fail(code::kInvalidModel, "a size is missing");
  const std::optional<Size> size = SizeFinder().Find(x, index);
  return size && size->known() ? SaturatedSize(static_cast<double>(*size->known())) : size;
}

Size Size::Of(Value x, int64_t index) {
  if (IsFloat(x.dtype())) Fail(code::kInvalidModel, "sizes must be integers");
  return OfNumber(x, index).value();
}

void Size::AddTerm(const Factors& factors, int64_t coefficient) {
  int64_t& sum = terms_[factors];
  sum += coefficient;
  if (sum == 0) terms_.erase(factors);
}

std::optional<int64_t> Size::known() const {
  if (terms_.empty()) return 0;
  return terms_.rbegin()->first.empty() ? std::optional(terms_.begin()->second) : std::nullopt;
}

std::pair<double, double> Size::Range() const {
  std::pair<double, double> sum;
  for (const auto& [factors, coefficient] : terms_) {
    auto low = static_cast<double>(coefficient), high = low;
    for (const ValueId factor : factors) {
      const auto [first, last] = CacheOf(*builder_).ranges.at(factor);
      std::tie(low, high) = std::minmax({low * first, low * last, high * first, high * last});
    }
    sum = {sum.first + low, sum.second + high};
  }
  return sum;
}

int64_t Size::least() const { return SaturatedSize(Range().first); }
int64_t Size::most() const { return SaturatedSize(Range().second); }

Value Size::value(Builder& b) const {
  Value sum;
  for (auto term = terms_.rbegin(); term != terms_.rend(); ++term) {
    Value product;
    for (const ValueId id : term->first) {
      const Value factor = Cast(Reshape({&b, id}, {}), DType::kI64);
      product = product ? product * factor : factor;
    }
    const Value coefficient = b.IntLiteral(DType::kI64, term->second);
    if (!product || term->second != 1) product = product ? product * coefficient : coefficient;
    sum = sum ? sum + product : product;
  }
  return sum ? sum : b.IntLiteral(DType::kI64, 0);
}

std::string Size::ToString() const {
  return known() ? std::to_string(*known()) : fmt::format("{}..{}", least(), most());
}

Size operator+(Size a, const Size& b) {
  if (!a.builder_) a.builder_ = b.builder_;
  for (const auto& [factors, coefficient] : b.terms_) a.AddTerm(factors, coefficient);
  return a;
}

Size operator*(const Size& a, const Size& b) {
  Size product;
  product.builder_ = a.builder_ ? a.builder_ : b.builder_;
  for (const auto& [left, x] : a.terms_) {
    for (const auto& [right, y] : b.terms_) {
      Size::Factors factors;
      std::ranges::merge(left, right, std::back_inserter(factors));
      product.AddTerm(factors, SaturatedSize(static_cast<double>(x) * static_cast<double>(y)));
    }
  }
  return product;
}

std::optional<Size> Size::Over(const Size& divisor) const {
  constexpr int kMostSteps = 64;
  if (divisor.terms_.empty()) return {};
  const auto& [leading, by] = *divisor.terms_.rbegin();
  Size quotient, rest = *this;
  for (int steps = 0; !rest.terms_.empty(); ++steps) {
    const auto& [factors, coefficient] = *rest.terms_.rbegin();
    if (steps == kMostSteps || coefficient % by != 0 || !std::ranges::includes(factors, leading))
      return {};
    Factors others;
    std::ranges::set_difference(factors, leading, std::back_inserter(others));
    Size term;
    term.builder_ = builder_;
    term.AddTerm(others, coefficient / by);
    quotient = quotient + term;
    rest = rest - term * divisor;
  }
  return quotient;
}

Size Size::FloorOver(const Size& divisor) const {
  if (const std::optional<Size> exact = Over(divisor)) return *exact;
  const int64_t by = divisor.known().value_or(0);
  if (by <= 0) {
    if (known() && divisor.known()) return 0;
    Builder& b = BuilderWith(divisor);
    const Value dividend = value(b);
    return Unknown(dividend / divisor.AtLeast(1).value(b));
  }
  // Whole multiples come out, so that (n + 1) / 2 and (n - 1) / 2 + 1 are one size.
  Size whole, rest;
  whole.builder_ = rest.builder_ = builder_;
  for (const auto& [factors, coefficient] : terms_) {
    const int64_t remainder = (coefficient % by + by) % by;
    whole.AddTerm(factors, (coefficient - remainder) / by);
    rest.AddTerm(factors, remainder);
  }
  if (rest.least() >= 0 && rest.most() < by) return whole;
  if (rest.least() < 0) return Unknown(value(*builder_) / static_cast<double>(by));
  return whole + Unknown(rest.value(*builder_) / static_cast<double>(by));
}

Size Size::AtMost(const Size& other) const {
  const Size gap = *this - other;
  if (gap.most() <= 0 || gap.least() >= 0) return gap.most() <= 0 ? *this : other;
  const Value first = value(BuilderWith(other));
  return Unknown(Min(first, other.value(first.builder())));
}

Size Size::AtLeast(const Size& other) const {
  const Size gap = *this - other;
  if (gap.most() <= 0 || gap.least() >= 0) return gap.least() >= 0 ? *this : other;
  const Value first = value(BuilderWith(other));
  return Unknown(Max(first, other.value(first.builder())));
}

Size SizeAlong(Value x, int64_t axis) {
  return x.varies(axis) ? Size::Of(x.extent(axis)) : x.dim(axis);
}

Sizes SizesOfAxes(Value x) {
  Sizes sizes;
  for (int axis = 0; axis < x.rank(); ++axis) sizes.push_back(SizeAlong(x, axis));
  return sizes;
}

Sizes SizesIn(Value vector) {
  if (vector.elements() > kLongestSizeList)
    Fail(code::kInvalidModel, "{} is too long for a list of sizes", vector.type().ToString());
  Sizes sizes;
  for (int64_t i = 0; i < vector.elements(); ++i) sizes.push_back(Size::Of(vector, i));
  return sizes;
}

Value VectorOf(Builder& b, const Sizes& sizes) {
  std::vector<Value> parts;
  for (const Size& size : sizes) parts.push_back(Reshape(size.value(b), {1}));
  return parts.empty() ? b.Ints(DType::kI64, {}) : Concat(parts, 0);
}

Size Volume(std::span<const Size> sizes) {
  Size product = 1;
  for (const Size& size : sizes) product = product * size;
  return product;
}

Value FoldSizes(Value x) {
  if (!x.builder().has_sizes() || IsFloat(x.dtype()) || x.constant() || x.varies() ||
      x.elements() > kLongestSizeList) {
    return x;
  }
  std::vector<int64_t> numbers;
  for (int64_t i = 0; i < x.elements(); ++i) {
    const std::optional<int64_t> number = SizeFinder().Find(x, i).value().known();
    if (!number || std::abs(static_cast<double>(*number)) > INT32_MAX) return x;
    numbers.push_back(*number);
  }
  return x.builder().Const(Tensor::FromInts(x.type(), numbers));
}

}  // namespace ingot
