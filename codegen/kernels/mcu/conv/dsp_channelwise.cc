// The multiplies of a depthwise tile for the DSP extension: one channel of a few pixels, or four
// channels of one pixel, unrolled. r0 points at the input and r2 at the channel's record.

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "codegen/kernels/mcu/conv/dsp.h"

namespace ingot::mcu {
namespace {

class TermWriter {
 public:
  TermWriter(const ConvPlan& plan, const Tile& tile, const Registers& sums, const Registers& temps,
             Assembly& a)
      : plan_(plan), tile_(tile), pixels_(tile.pixels), sums_(sums), temps_(temps), a_(a) {}

  void Write() {
    Cursor w(a_, "r2");
    Cursor x(a_, "r0");
    a_("ldr", sums_.back(), "[r2]");
    for (std::span<const Term> rest = plan_.terms; !rest.empty();) {
      const int64_t run = std::find_if(rest.begin(), rest.end(),
                                       [&](const Term& t) { return t.run != rest[0].run; }) -
                          rest.begin();
      const int64_t count =
          CeilDiv(run, CeilDiv(run, std::ssize(temps_) - 2 - std::ssize(OtherRows(rest[0]))));
      AccumulateRun(rest.first(count), w, x);
      rest = rest.subspan(count);
    }
    x.MoveTo(plan_.element_bytes());
    w.MoveTo(4 + plan_.weight_bytes);
  }

 private:
  struct Product {
    Register weight;
    int64_t pixel;
  };
  // The products of each input, or pair of inputs, by its first element.
  using Uses = std::map<int64_t, std::vector<Product>>;

  // The first product of each pixel starts from the bias, which waits in the last pixel's sum.
  void MultiplyTerm(const Product& product, const Register& x, bool pair) {
    const bool starts = product.pixel == started_pixels_;
    a_(pair ? "smlad" : "mla", sums_[product.pixel], product.weight, x,
       starts ? sums_.back() : sums_[product.pixel]);
    if (starts) ++started_pixels_;
  }

  // Where a run reads: the row of each term's first tap, and for pairs, that of its second.
  struct Sources {
    Cursor* first = nullptr;
    Cursor* second = nullptr;
    int64_t distance = 0;  // From the first's element to the second's.
  };

  void LoadInput(const Register& to, Cursor& row, int64_t element) {
    const std::optional<int64_t> at = plan_.Locate(tile_, element);
    const std::string_view load = !at || plan_.panel.type == DType::kI16 ? "ldrsh"
                                  : plan_.panel.type == DType::kU8       ? "ldrb"
                                                                         : "ldrsb";
    a_(load, to, at ? row.At(*at * plan_.element_bytes()) : TileFrame::Slot(TileFrame::kPadding));
  }

  void LoadPairs(std::span<const Uses::value_type> inputs, const Sources& from,
                 const Registers& to) {
    const auto is_padding = [&](size_t i) {
      return !plan_.Locate(tile_, inputs[i].first) &&
             !plan_.Locate(tile_, inputs[i].first + from.distance);
    };
    for (size_t i = 0; i < inputs.size(); ++i) {
      is_padding(i) ? a_("ldr", to[i], TileFrame::Slot(TileFrame::kPadding))
                    : LoadInput(to[i], *from.first, inputs[i].first);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_padding(i))
        LoadInput(to[inputs.size() + i], *from.second, inputs[i].first + from.distance);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_padding(i)) a_("pkhbt", to[i], to[i], to[inputs.size() + i], "lsl #16");
    }
  }

  // Loads as many inputs at a time as registers allow, since loads overlap each other.
  void MultiplyInputs(const Uses& uses, const Sources& from, const Registers& free) {
    const std::vector<Uses::value_type> inputs(uses.begin(), uses.end());
    for (std::span<const Uses::value_type> rest = inputs; !rest.empty();) {
      // The second halves of pairs are gone before any multiply, so they can borrow unstarted sums.
      Registers usable = free;
      for (int64_t pixel = started_pixels_; pixel < pixels_ - 1; ++pixel)
        usable.push_back(sums_[pixel]);
      const auto batch =
          rest.first(std::min({rest.size(), free.size(), usable.size() / (from.second ? 2 : 1)}));
      if (from.second) {
        LoadPairs(batch, from, usable);
      } else {
        for (size_t i = 0; i < batch.size(); ++i) LoadInput(free[i], *from.first, batch[i].first);
      }
      for (size_t i = 0; i < batch.size(); ++i) {
        for (const Product& product : batch[i].second)
          MultiplyTerm(product, free[i], from.second != nullptr);
      }
      rest = rest.subspan(batch.size());
    }
  }

  // The rows other than the first that a term reads, each of which takes a register.
  std::set<int64_t> OtherRows(const Term& term) const {
    std::set<int64_t> rows = {plan_.RowOf(term.first),
                              plan_.RowOf(term.second.value_or(term.first))};
    rows.erase(0);
    return rows;
  }

  // Keeps the weights of `terms` in registers while the inputs that they meet pass by.
  void AccumulateRun(std::span<const Term> terms, Cursor& w, Cursor& x) {
    const Term& term = terms[0];
    Registers free(temps_.begin() + std::ssize(terms), temps_.end());
    std::map<int64_t, Cursor> rows;
    for (const int64_t row : OtherRows(term)) {
      a_("ldr", free.back(), TileFrame::Slot(TileFrame::kOffsets + 4 * row));
      rows.try_emplace(row, a_, free.back(), Cursor::kScalarReach, x.position());
      free.pop_back();
    }
    Uses uses;
    for (size_t i = 0; i < terms.size(); ++i) {
      const std::string_view load = terms[i].second                   ? "ldr"
                                    : plan_.WeightSize(terms[i]) == 2 ? "ldrsh"
                                                                      : "ldrsb";
      a_(load, temps_[i], w.At(4 + terms[i].weight_offset));
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
        uses[plan_.TapOffset(terms[i].first) + pixel * plan_.panel.pixel_pitch].push_back(
            {temps_[i], pixel});
      }
    }
    // The last pixel's sum holds the bias until all others have started.
    for (auto& [element, products] : uses) {
      std::stable_sort(products.begin(), products.end(),
                       [](const Product& p, const Product& q) { return p.pixel < q.pixel; });
    }
    for (const auto& [row, cursor] : rows) a_("add", cursor.pointer(), "r0");
    const auto row_of = [&](int64_t tap) {
      return plan_.RowOf(tap) == 0 ? &x : &rows.at(plan_.RowOf(tap));
    };
    Sources from = {.first = row_of(term.first)};
    if (term.second) {
      from.second = row_of(*term.second);
      from.distance = plan_.TapOffset(*term.second) - plan_.TapOffset(term.first);
    }
    MultiplyInputs(uses, from, free);
  }

  const ConvPlan& plan_;
  const Tile& tile_;
  int64_t pixels_;
  const Registers& sums_;
  const Registers& temps_;
  Assembly& a_;
  int64_t started_pixels_ = 0;
};

// A word of inputs and a word of weights each become their even and their odd bytes.
void AccumulateFourChannels(const ConvPlan& plan, const Registers& sums, const Registers& temps,
                            Assembly& a) {
  const std::string_view extend = plan.panel.type == DType::kU8 ? "uxtb16" : "sxtb16";
  const Register &even_x = temps[0], &even_w = temps[1];
  const size_t most_taps = (temps.size() - 2) / 2;
  Cursor x(a, "r0");
  for (const Register& sum : sums) a("ldr", sum, "[r2], #4");
  for (std::span<const Term> rest = plan.terms; !rest.empty();) {
    const size_t taps = std::min(rest.size(), most_taps);
    for (size_t i = 0; i < taps; ++i) {
      a("ldr", temps[2 + 2 * i], x.At(plan.TapOffset(rest[i].first)));
      a("ldr", temps[3 + 2 * i], "[r2], #4");
    }
    for (size_t i = 0; i < taps; ++i) {
      const Register &odd_x = temps[2 + 2 * i], &odd_w = temps[3 + 2 * i];
      a(extend, even_x, odd_x);
      a("sxtb16", even_w, odd_w);
      a(extend, odd_x, odd_x, "ror #8");
      a("sxtb16", odd_w, odd_w, "ror #8");
      for (int c = 0; c < 4; ++c) {
        a(c < 2 ? "smlabb" : "smlatt", sums[c], c % 2 == 0 ? even_x : odd_x,
          c % 2 == 0 ? even_w : odd_w, sums[c]);
      }
    }
    rest = rest.subspan(taps);
  }
  x.MoveTo(4);
}

}  // namespace

void AccumulateDspTerms(const ConvPlan& plan, const Tile& tile, const Registers& sums,
                        const Registers& temps, Assembly& a) {
  if (plan.tile_channels > 1) return AccumulateFourChannels(plan, sums, temps, a);
  TermWriter(plan, tile, sums, temps, a).Write();
}

}  // namespace ingot::mcu
