#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "codegen/kernels/vector/simd.h"
#include "codegen/loops/c_writer.h"
#include "codegen/loops/emitter.h"
#include "codegen/loops/sizes.h"

// What the emitters of this folder have in common. Their words:
//
//   word      32 bits of a lane: a float, two int16 or four bytes.
//   tile      The sums that stay in registers: a few pixels (its rows) by a few vectors of
//             channels.
//   step      One word of each row, times one vector of weights for each of the tile's.
//   panel     The weights of a tile's channels, for all steps.
//   slice     As many steps of a panel as stay in cache. Between slices, sums wait in scratch.
//   block     The pixels that one panel sweeps: a band of whole lines, or a strip of one line.
//   stage     A block's input copied to scratch, with its padding and in the tile's type.
//   epilogue  The elementwise nodes and views after the anchor, done before a sum is stored.
namespace ingot::simd {

// Hands out the entries of a kernel's `arg`, as C expressions.
class Arguments {
 public:
  Arguments(const Graph& graph, const Settings& facts) : graph_(graph), facts_(facts) {}

  // What may be assumed of their values.
  const Settings& facts() const { return facts_; }
  std::string Output() const { return At(graph_.inputs.size()); }
  // An input, or a stored constant as it is.
  std::string Of(ValueId value);
  // A block of `count` elements, which start as zeros. `fill` runs after the kernel is gone, and
  // only on a group that has its values.
  template <typename T>
  std::string Add(int64_t count, int alignment, std::function<void(T*)> fill) {
    const int64_t bytes = count * sizeof(T);
    const auto make = [bytes, fill = std::move(fill)] {
      std::string data(bytes, '\0');
      fill(reinterpret_cast<T*>(data.data()));
      return Bytes(std::move(data));
    };
    return Add({bytes, make, alignment});
  }
  std::string Add(PackedBlock block);
  // A block whose size depends on the values. It is made once more to learn that.
  std::string AddUnsized(int alignment, std::function<Bytes()> make) {
    return Add({kUnsized, std::move(make), alignment});
  }

  // Only on a group that has its values.
  std::vector<PackedBlock> blocks() const;

 private:
  static constexpr int64_t kUnsized = -1;

  static std::string At(size_t index) { return Substitute("arg[$0]", index); }

  const Graph& graph_;
  const Settings& facts_;
  std::vector<PackedBlock> blocks_;
  std::map<ValueId, std::string> constants_;
};

// Cuts a kernel's scratch into aligned arrays.
class Scratch {
 public:
  explicit Scratch(const Simd& simd) : alignment_(simd.bytes()) {}

  void Declare(CWriter& c, std::string_view type, std::string_view name, int64_t bytes);
  int64_t bytes() const { return bytes_; }

 private:
  int64_t alignment_, bytes_ = 0;
};

// One group that an emitter has recognised. It refers to the group.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // Whether it is right for the values of the constants, which a matcher may not read.
  virtual bool SuitsValues() const { return true; }
  // As in Emitter.
  virtual bool FollowsSizes() const { return false; }
  virtual Settings Examine() const { return {}; }
  virtual std::vector<Knob> Knobs(const KernelSpec& /*spec*/) const { return {}; }
  // Makes every decision, and asks for every argument. Comes before Emit.
  virtual void Plan(const KernelSpec& spec, Arguments& arguments) = 0;
  virtual KernelCode Emit() const = 0;
};

// Each gives null unless the group is of its kind.
using Matcher = std::unique_ptr<Kernel> (*)(const Graph& group, const Simd& simd);
std::unique_ptr<Kernel> MatchWinograd(const Graph& group, const Simd& simd);
std::unique_ptr<Kernel> MatchChannelwise(const Graph& group, const Simd& simd);
std::unique_ptr<Kernel> MatchProduct(const Graph& group, const Simd& simd);
std::unique_ptr<Kernel> MatchCrossedProduct(const Graph& group, const Simd& simd);
std::unique_ptr<Kernel> MatchStripProduct(const Graph& group, const Simd& simd);
std::unique_ptr<Kernel> MatchStripGather(const Graph& group, const Simd& simd);
std::unique_ptr<Kernel> MatchAttention(const Graph& group, const Simd& simd);
std::unique_ptr<Kernel> MatchReduction(const Graph& group, const Simd& simd);
std::unique_ptr<Kernel> MatchTranspose(const Graph& group, const Simd& simd);
std::unique_ptr<Kernel> MatchElementwise(const Graph& group, const Simd& simd);

bool HasEmptyTensor(const Graph& group);

// The group's nodes that are neither elementwise nor views. None if a tensor is empty.
std::vector<const Node*> AnchorsOf(const Graph& group);
// The one such node, or null.
const Node* AnchorOf(const Graph& group);

// A knob whose choices include `preferred`.
Knob KnobOf(std::string name, std::vector<int64_t> choices, int64_t preferred);
// Of choices with one `effect`, keeps only the preferred or else the least. The tuner would have to
// lower the others to learn that they are nothing new.
Knob KnobOf(std::string name, const std::vector<int64_t>& choices, int64_t preferred,
            const std::function<int64_t(int64_t)>& effect);

// `for` over a ptrdiff_t.
void Loop(CWriter& c, std::string_view variable, std::string_view begin, std::string_view end,
          int64_t step, const CWriter::Body& body);
inline void Loop(CWriter& c, std::string_view variable, int64_t count, const CWriter::Body& body) {
  Loop(c, variable, "0", std::to_string(count), 1, body);
}

// Covers `count` elements: a loop of `variable` over whole vectors, then a block for the rest.
// `body` is told how many lanes are in use.
void ForEachVector(CWriter& c, const Simd& simd, std::string_view variable, int64_t count,
                   const std::function<void(int64_t lanes)>& body);

// The smaller of two C expressions. `limit` may be empty.
std::string AtMost(std::string_view value, std::string_view limit);
// Runs `body` if `variable` is below `limit`, or if that is empty.
void IfBelow(CWriter& c, std::string_view variable, std::string_view limit,
             const CWriter::Body& body);
// Within a loop, skips the rest of a turn if step `index` of `reach` holds no element.
void SkipGap(CWriter& c, const Reach& reach, std::string_view index);

// Declares an index that later code may or may not use.
void DeclareIndex(CWriter& c, std::string_view name, std::string_view value);

}  // namespace ingot::simd
