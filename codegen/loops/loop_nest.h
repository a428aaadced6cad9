#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/tensor.h"

namespace ingot {

// An int32 that is affine in the terms of a LoopNest: its loop variables, and the few quotients,
// remainders and gathered positions that are not affine in those.
struct Index {
  Index(int64_t value = 0) : constant(value) {}

  int64_t constant;
  std::map<int, int64_t> terms;  // Term number to coefficient, which is not zero.

  friend Index operator+(Index a, const Index& b);
  friend Index operator*(Index a, int64_t factor);
  bool operator==(const Index&) const = default;
};

// A C variable or literal, and the depth of the innermost block that it depends on.
struct Scalar {
  std::string text;
  int depth = 0;
};

// Writes nested loops from the inside out. It places each statement in the outermost block where it
// can run, and keeps index arithmetic affine by splitting loops where a division asks for it.
class LoopNest {
 public:
  // Names one loop of the code being written, the same in every attempt.
  using LoopId = std::pair<const void*, int>;

  // Calls `write` until an attempt asks for no new split, and gives that attempt's code. With
  // `unroll`, the C compiler is asked to unroll short, busy loops.
  static std::string Write(const std::function<void(LoopNest&)>& write, bool unroll = false);

  // Runs `body` for every index below the product of `extents`, as one loop per extent or more.
  void For(LoopId id, const Shape& extents, const std::function<void(const Index&)>& body);
  // The same, where the outermost loop runs from the kernel's `begin` to its `end`. Gives that
  // loop's extent.
  int64_t ForRows(LoopId id, const Shape& extents, const std::function<void(const Index&)>& body);
  // As For, or with `rows` as ForRows. The loop over an extent ends at its entry of `limits`, a C
  // expression, unless that is empty.
  int64_t ForUpTo(LoopId id, const Shape& extents, const std::vector<std::string>& limits,
                  bool rows, const std::function<void(const Index&)>& body);
  // `head {`, the body, `}`. Nothing is moved out of it.
  void Guarded(const std::string& head, const std::function<void()>& body);
  // Runs `body` where each index is at least zero and below its size.
  void IfInside(const std::vector<std::pair<Index, int64_t>>& bounds,
                const std::function<void()>& body);

  // A new constant variable, as far out as `depth` allows.
  Scalar Define(std::string_view type, const std::string& expression, int depth);
  // A new variable that statements in the current block may assign.
  Scalar Variable(std::string_view type, const std::string& initial);
  void Statement(const std::string& line) { Add(depth(), line); }
  // Adds a line to the top of the function, unless it is there.
  void Declare(const std::string& line);

  // Values computed in the blocks that are open, by a key of the caller's choosing.
  std::optional<Scalar> Recall(const std::string& key) const;
  void Remember(const std::string& key, const Scalar& value);

  // An int32 scalar, known to lie in [0, size), as an index.
  Index AsIndex(const Scalar& value, int64_t size);
  std::pair<Index, Index> DivMod(const Index& index, int64_t divisor);
  Scalar Text(const Index& index) const;
  // Bounds on its values, both inclusive.
  std::pair<int64_t, int64_t> Range(const Index& index) const;

 private:
  struct Term {
    Scalar scalar;
    int64_t size;                // It lies in [0, size).
    std::optional<LoopId> loop;  // For a loop variable: the loop, and which of its extents.
    size_t level = 0;
  };
  struct Block {
    std::string text;
    std::map<std::string, Scalar> known;
    int floor = 0;  // The depth of the innermost guard that holds it.
  };
  using Splits = std::map<LoopId, Shape>;

  LoopNest(Splits& splits, bool unroll) : splits_(splits), unroll_(unroll) {}
  int depth() const { return static_cast<int>(blocks_.size()) - 1; }
  void Add(int depth, const std::string& line);
  void Nest(const std::string& head, bool guard, const std::function<void()>& body);
  void Loops(LoopId id, const Shape& extents, size_t level, bool rows, const Index& outer,
             const std::function<void(const Index&)>& body);
  void SuggestUnrolling(int64_t extent);
  void AskForSplit(const Index& index, int64_t divisor);

  Splits& splits_;
  bool unroll_;
  int64_t trips_ = 1;  // How often the current block runs.
  bool split_asked_ = false;
  std::vector<Term> terms_;
  std::vector<Block> blocks_{1};
  std::string declarations_;
  int variables_ = 0;
};

}  // namespace ingot
