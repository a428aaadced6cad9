#include "codegen/kernels/vector/byte_pairs.h"

#include <algorithm>
#include <array>
#include <utility>

#include "codegen/kernels/vector/tile_steps.h"

namespace ingot::simd {
namespace {

constexpr char kChainFact[] = "proved_pairs", kSpillsFact[] = "proved_spills";
constexpr int64_t kMostStepsInChain = 12, kMostPairs = 32;
// Of all steps, so that 8-bit weights take little more than a byte.
constexpr double kMostSpills = 0.1;

// Moves weights of one vector of channels out of its steps, until no sum of them can overflow.
class Spiller {
 public:
  Spiller(const Simd& simd, int64_t chain)
      : pairs_(2 * simd.lanes()),
        chain_(chain),
        apart_(simd.unit().splits_words ? pairs_ : 1),
        pitch_(simd.unit().splits_words ? 1 : 2),
        is_unsigned_(simd.unit().unsigned_bytes) {}

  // Appends a word with the step, and a vector of weights, for each spill.
  void Split(int8_t* weights, int64_t stride, int64_t steps, std::vector<int32_t>& spills) const {
    for (int64_t first = 0; first < steps; first += chain_) {
      const auto at = [&](int64_t link) { return weights + (first + link) * stride; };
      const auto spill = [&](int64_t link) {
        spills.push_back(static_cast<int32_t>(first + link));
        spills.resize(spills.size() + pairs_ / 2);
        TakeWhatFits(at(link), reinterpret_cast<int8_t*>(&spills.end()[-pairs_ / 2]));
      };
      Sizes totals{};
      for (int64_t link = 0; link < chain_; ++link) {
        if (Overflows(at(link))) spill(link);
        AddSizes(at(link), 1, totals);
      }
      while (chain_ > 1 && Excess(totals) > 0) {
        const auto without = [&](int64_t link) {
          Sizes rest = totals;
          AddSizes(at(link), -1, rest);
          return rest;
        };
        int64_t best = 0;
        for (int64_t link = 1; link < chain_; ++link) {
          if (Excess(without(link)) < Excess(without(best))) best = link;
        }
        totals = without(best);
        spill(best);
      }
    }
  }

 private:
  using Sizes = std::array<int32_t, kMostPairs>;

  // With signed inputs, only two weights of -128 are too much.
  int limit() const { return is_unsigned_ ? 128 : 255; }

  bool Overflows(const int8_t* step) const {
    int largest = 0;
    for (int64_t i = 0; i < pairs_; ++i)
      largest = std::max(largest, std::abs(step[i * pitch_] + step[i * pitch_ + apart_]));
    return largest > limit();
  }

  void TakeWhatFits(int8_t* step, int8_t* taken) const {
    for (int64_t i = 0; i < pairs_; ++i) {
      const int64_t a = i * pitch_, b = a + apart_;
      taken[a] = std::exchange(step[a], 0);
      taken[b] = static_cast<int8_t>(std::clamp(taken[a] + step[b], -limit(), limit()) - taken[a]);
      step[b] = static_cast<int8_t>(step[b] - taken[b]);
    }
  }

  void AddSizes(const int8_t* step, int sign, Sizes& totals) const {
    for (int64_t i = 0; i < pairs_; ++i)
      totals[i] += sign * (std::abs(step[i * pitch_]) + std::abs(step[i * pitch_ + apart_]));
  }

  static int32_t Excess(const Sizes& totals) {
    int32_t excess = 0;
    for (const int32_t total : totals) excess += std::max(total - 255, 0);
    return excess;
  }

  int64_t pairs_, chain_, apart_, pitch_;
  bool is_unsigned_;
};

// The spills of `vectors` of those in `packed`, evenly spaced, as a share of their steps.
double ShareOfSpills(const std::string& packed, int64_t steps, int64_t vectors, const Simd& simd,
                     int64_t chain) {
  const int64_t size = steps * simd.bytes(), all = std::ssize(packed) / size;
  std::vector<int32_t> spills;
  for (int64_t i = 0; i < vectors; ++i) {
    std::string copy = packed.substr(i * all / vectors * size, size);
    Spiller(simd, chain).Split(reinterpret_cast<int8_t*>(copy.data()), simd.bytes(), steps, spills);
  }
  return static_cast<double>(spills.size()) / ((simd.lanes() + 1) * vectors * steps);
}

}  // namespace

Settings BytePairs::Examine(const Panels& panels, const Convolution& conv, const Simd& simd,
                            int64_t run) {
  const std::string packed = panels.Make(conv, simd);
  const int64_t steps = panels.steps(), vectors = conv.groups * panels.group_vectors;
  const int64_t sample = std::min(vectors, CeilDiv(2048, steps));
  // Times of a step, over that of plain pairs, as measured on Zen 3.
  double best = 1.25;
  BytePairs chosen{.chain = 0};
  for (int64_t chain = 1; chain <= (simd.is_x86() && panels.fold == 1 ? kMostStepsInChain : 1);
       ++chain) {
    if (run % chain != 0) continue;
    const double share = ShareOfSpills(packed, steps, sample, simd, chain);
    const double time = chain == 1 ? 1 + 1.5 * share : 0.64 + 0.8 / chain + 2 * share;
    if (time >= best || share > kMostSpills) continue;
    best = time;
    // Chains allow for spills in any case, so that a retrained layer tends to keep its code.
    chosen = {.chain = chain, .spills = share > 0 || chain > 1};
  }
  if (chosen.chain == 0) return {};
  Settings facts = {{kChainFact, chosen.chain}};
  if (chosen.spills || ShareOfSpills(packed, steps, vectors, simd, chosen.chain) > 0)
    facts[kSpillsFact] = 1;
  return facts;
}

std::optional<BytePairs> BytePairs::Of(const Settings& facts, int64_t rows) {
  if (!facts.contains(kChainFact)) return {};
  // Finding the centers costs more than a row.
  const int64_t chain = facts.at(kChainFact);
  return BytePairs{rows < 12 ? 1 : chain, chain, facts.contains(kSpillsFact)};
}

void BytePairs::Generalize(Settings& facts) {
  facts.erase(kChainFact);
  facts.erase(kSpillsFact);
}

std::string BytePairs::Pack(const Panels& panels, const Convolution& conv, const Simd& simd,
                            Arguments& arguments) const {
  if (!spills) return panels.Pack(conv, simd, arguments);
  return arguments.AddUnsized(
      simd.bytes(), [panels, conv, simd, spiller = Spiller(simd, safe_chain)] {
        std::string packed = panels.Make(conv, simd);
        const int64_t vectors = conv.groups * panels.group_vectors;
        std::vector<int32_t> table(vectors + 1, static_cast<int32_t>(vectors + 1));
        for (int64_t i = 0; i < vectors; ++i) {
          const auto [start, stride] = panels.ColumnOf(simd, i);
          spiller.Split(reinterpret_cast<int8_t*>(&packed[start]), stride, panels.steps(), table);
          table[i + 1] = static_cast<int32_t>(table.size());
        }
        packed.append(reinterpret_cast<const char*>(table.data()), 4 * table.size());
        return Bytes(std::move(packed));
      });
}

void BytePairs::EmitCenters(CWriter& c, int64_t steps, int64_t vectors) const {
  if (chain == 1) return;
  c.Line("ingot_find_centers(centers, slice_data, $chains, $chain, $vectors);",
         "chains"_a = steps / chain, "chain"_a = chain, "vectors"_a = vectors);
}

void BytePairs::EmitSpills(CWriter& c, const Simd& simd, const Tile& tile, std::string_view table,
                           std::string_view vector, const Axis& depth,
                           std::string_view input) const {
  if (!spills) return;
  c.Line("const int32_t *const spills = (const int32_t*)($0), *const ends = spills + ($1);", table,
         vector);
  for (int64_t j = 0; j < tile.vectors; ++j) {
    Loop(c, "spill", Substitute("ends[$0]", j), Substitute("ends[$0]", j + 1), simd.lanes() + 1,
         [&] {
           DeclareIndex(c, "step", "(uint32_t)spills[spill]");
           WriteLoneStep(c, tile, simd, j, Sum({std::string(input), depth.Offset("step")}),
                         "ingot_vi_load(spills + spill + 1)");
         });
  }
}

}  // namespace ingot::simd
