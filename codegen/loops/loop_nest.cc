#include "codegen/loops/loop_nest.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include "codegen/loops/sizes.h"

namespace ingot {

constexpr int64_t kBusyTrips = 512;
constexpr int64_t kShortLines = 8;

Index operator+(Index a, const Index& b) {
  a.constant += b.constant;
  for (const auto& [term, coefficient] : b.terms) {
    a.terms[term] += coefficient;
    if (a.terms[term] == 0) a.terms.erase(term);
  }
  return a;
}

Index operator*(Index a, int64_t factor) {
  if (factor == 0) return 0;
  a.constant *= factor;
  for (auto& [term, coefficient] : a.terms) coefficient *= factor;
  return a;
}

std::string LoopNest::Write(const std::function<void(LoopNest&)>& write, bool unroll) {
  Splits splits;
  while (true) {
    LoopNest nest(splits, unroll);
    write(nest);
    if (!nest.split_asked_) return nest.declarations_ + nest.blocks_[0].text;
  }
}

void LoopNest::Add(int depth, const std::string& line) {
  blocks_[depth].text.append(2 * depth + 2, ' ').append(line).push_back('\n');
}

void LoopNest::Declare(const std::string& line) {
  const std::string text = "  " + line + "\n";
  if (declarations_.find(text) == std::string::npos) declarations_ += text;
}

void LoopNest::Nest(const std::string& head, bool guard, const std::function<void()>& body) {
  blocks_.push_back({.floor = guard ? depth() + 1 : blocks_.back().floor});
  body();
  const std::string text = std::move(blocks_.back().text);
  blocks_.pop_back();
  Statement(head + " {");
  blocks_.back().text += text;
  Statement("}");
}

void LoopNest::Loops(LoopId id, const Shape& extents, size_t level, bool rows, const Index& outer,
                     const std::function<void(const Index&)>& body) {
  if (level == extents.size()) return body(outer);
  const std::string name = fmt::format("i{}", depth());
  Index index = outer * extents[level];
  index.terms[static_cast<int>(terms_.size())] = 1;
  terms_.push_back({{name, depth() + 1}, extents[level], id, level});
  const std::string head =
      fmt::format("for (int32_t {0} = {1}; {0} < {2}; ++{0})", name, rows ? "begin" : "0",
                  rows ? "end" : std::to_string(extents[level]));
  Nest(head, /*guard=*/false, [&] {
    const int64_t outer_trips =
        std::exchange(trips_, std::min(trips_ * extents[level], kBusyTrips));
    Loops(id, extents, level + 1, /*rows=*/false, index, body);
    if (unroll_ && !rows) SuggestUnrolling(extents[level]);
    trips_ = outer_trips;
  });
}

// On a microcontroller, the branch of a short loop costs as much as its body. Runs between the
// body and the head, so that the request lands just before the head.
void LoopNest::SuggestUnrolling(int64_t extent) {
  const std::string& body = blocks_.back().text;
  const auto lines = std::count(body.begin(), body.end(), '\n');
  if (trips_ < kBusyTrips || lines > kShortLines || body.find('{') != std::string::npos) return;
  Add(depth() - 1, fmt::format("INGOT_UNROLL({})", std::min<int64_t>(extent, lines <= 5 ? 8 : 4)));
}

void LoopNest::For(LoopId id, const Shape& extents, const std::function<void(const Index&)>& body) {
  Shape& split = splits_.try_emplace(id, extents).first->second;
  std::erase(split, 1);
  Loops(id, Shape(split), 0, /*rows=*/false, 0, body);
}

int64_t LoopNest::ForRows(LoopId id, const Shape& extents,
                          const std::function<void(const Index&)>& body) {
  Shape& split = splits_.try_emplace(id, extents).first->second;
  std::erase(split, 1);
  const Shape loops = split;
  Loops(id, loops, 0, /*rows=*/true, 0, body);
  return loops.empty() ? 1 : loops[0];
}

int64_t LoopNest::ForUpTo(LoopId id, const Shape& extents, const std::vector<std::string>& limits,
                          bool rows, const std::function<void(const Index&)>& body) {
  const size_t axis =
      std::ranges::find_if(limits, [](const std::string& limit) { return !limit.empty(); }) -
      limits.begin();
  const bool is_fixed = axis == limits.size();
  const Shape outer = WithoutUnitAxes({extents.begin(), extents.begin() + axis});
  const auto limited = [&](const Index& before) {
    if (is_fixed) return body(before);
    const std::string name = fmt::format("i{}", depth());
    const bool shares = rows && outer.empty();
    if (shares) Statement(ShareRows(extents[axis], limits[axis]));
    const std::string head = fmt::format("for (int32_t {0} = {1}; {0} < {2}; ++{0})", name,
                                         shares ? "begin" : "0", shares ? "end" : limits[axis]);
    // This loop is never split, since its end may fall anywhere.
    const Index index = before * extents[axis] + AsIndex({name, depth() + 1}, extents[axis]);
    const Shape inner(extents.begin() + axis + 1, extents.end());
    constexpr int kNextPart = 1 << 20;
    Nest(head, /*guard=*/false, [&] {
      ForUpTo({id.first, id.second + kNextPart}, inner, {limits.begin() + axis + 1, limits.end()},
              /*rows=*/false, [&](const Index& after) { body(index * Product(inner) + after); });
    });
  };
  if (!rows) {
    For(id, outer, limited);
    return 1;
  }
  const int64_t count = ForRows(id, outer, limited);
  return outer.empty() && !is_fixed ? extents[axis] : count;
}

void LoopNest::Guarded(const std::string& head, const std::function<void()>& body) {
  Nest(head, /*guard=*/true, body);
}

void LoopNest::IfInside(const std::vector<std::pair<Index, int64_t>>& bounds,
                        const std::function<void()>& body) {
  std::vector<std::string> tests;
  for (const auto& [index, size] : bounds) {
    const auto [low, high] = Range(index);
    if (high < 0 || low >= size) return;
    if (low < 0 || high >= size)
      tests.push_back(fmt::format("(uint32_t)({}) < {}u", Text(index).text, size));
  }
  if (tests.empty()) return body();
  Guarded(fmt::format("if ({})", fmt::join(tests, " && ")), body);
}

Scalar LoopNest::Define(std::string_view type, const std::string& expression, int depth) {
  Scalar value{fmt::format("v{}", variables_++), std::max(depth, blocks_.back().floor)};
  Add(value.depth, fmt::format("const {} {} = {};", type, value.text, expression));
  return value;
}

Scalar LoopNest::Variable(std::string_view type, const std::string& initial) {
  Scalar value{fmt::format("v{}", variables_++), depth()};
  Statement(fmt::format("{} {} = {};", type, value.text, initial));
  return value;
}

std::optional<Scalar> LoopNest::Recall(const std::string& key) const {
  for (const Block& block : blocks_) {
    if (const auto found = block.known.find(key); found != block.known.end()) return found->second;
  }
  return std::nullopt;
}

void LoopNest::Remember(const std::string& key, const Scalar& value) {
  blocks_[value.depth].known.emplace(key, value);
}

Index LoopNest::AsIndex(const Scalar& value, int64_t size) {
  Index index;
  index.terms[static_cast<int>(terms_.size())] = 1;
  terms_.push_back({value, size});
  return index;
}

std::pair<int64_t, int64_t> LoopNest::Range(const Index& index) const {
  int64_t low = index.constant, high = index.constant;
  for (const auto& [term, coefficient] : index.terms) {
    (coefficient < 0 ? low : high) += coefficient * (terms_[term].size - 1);
  }
  return {low, high};
}

// Finds a loop that steps across multiples of `divisor`, and cuts it in two there.
void LoopNest::AskForSplit(const Index& index, int64_t divisor) {
  for (const auto& [number, coefficient] : index.terms) {
    const Term& term = terms_[number];
    const int64_t inner = divisor / std::abs(coefficient);
    if (split_asked_ || !term.loop || divisor % coefficient != 0) continue;
    if (inner <= 1 || inner >= term.size || term.size % inner != 0) continue;
    Shape& extents = splits_[*term.loop];
    extents[term.level] = inner;
    extents.insert(extents.begin() + term.level, term.size / inner);
    split_asked_ = true;
  }
}

std::pair<Index, Index> LoopNest::DivMod(const Index& index, int64_t divisor) {
  Index quotient, rest(index.constant);
  for (const auto& [term, coefficient] : index.terms) {
    if (coefficient % divisor == 0) {
      quotient.terms[term] = coefficient / divisor;
    } else {
      rest.terms[term] = coefficient;
    }
  }
  const auto [low, high] = Range(rest);
  quotient.constant = low >= 0 ? low / divisor : -CeilDiv(-low, divisor);
  rest.constant -= quotient.constant * divisor;
  const int64_t highest = high - quotient.constant * divisor;
  if (highest < divisor) return {quotient, rest};

  AskForSplit(rest, divisor);
  const Scalar dividend = Text(rest);
  const auto term = [&](char operation, int64_t size) {
    const std::string text =
        fmt::format("(int32_t)((uint32_t)({}) {} {}u)", dividend.text, operation, divisor);
    return AsIndex({text, dividend.depth}, size);
  };
  quotient = quotient + term('/', highest / divisor + 1);
  return {quotient, term('%', divisor)};
}

Scalar LoopNest::Text(const Index& index) const {
  Scalar sum;
  const auto add = [&](int64_t coefficient, const std::string& factor) {
    sum.text += sum.text.empty() ? (coefficient < 0 ? "-" : "") : (coefficient < 0 ? " - " : " + ");
    const std::string magnitude = std::to_string(std::abs(coefficient));
    sum.text += factor.empty() ? magnitude : magnitude == "1" ? factor : factor + " * " + magnitude;
  };
  for (const auto& [term, coefficient] : index.terms) {
    add(coefficient, terms_[term].scalar.text);
    sum.depth = std::max(sum.depth, terms_[term].scalar.depth);
  }
  if (index.constant != 0 || sum.text.empty()) add(index.constant, "");
  return sum;
}

}  // namespace ingot
