// Dense layers whose int8 weights have 4 bits or fewer, or come from a palette.
//
// The constants of an ordinary convolution stay in flash with their weights as codes. A *chunk* of
// output channels at a time is expanded into scratch, and the ordinary kernel then runs on that. So
// every instruction set is served, at the cost of gathering the input once for each chunk.

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "codegen/kernels/mcu/conv/instruction_set.h"
#include "codegen/kernels/mcu/emitters.h"
#include "codegen/loops/cycles.h"
#include "passes/ir/narrow.h"

namespace ingot::mcu {
namespace {

// Fewer save less flash than their decoder takes.
constexpr int64_t kFewestCodedWeights = 256;

enum class Coding : uint8_t { kNibbles, kSharedTable, kTablePerChannel };

// The facts of a layer that gains by codes.
std::optional<Settings> CodingOf(const Graph& group) {
  const std::optional<Layer> layer = LayerOf(group);
  const Constant* weights =
      layer ? &group.values[group.nodes[0].operands[1]].constant.value() : nullptr;
  if (!layer || weights->narrow() == nullptr || layer->groups > 1 || layer->weights != DType::kI8 ||
      weights->type().elements() < kFewestCodedWeights) {
    return {};
  }
  const Filters filters(group, *layer);
  if (!filters.IsComputable() || filters.values().weight_zero != 0) return {};
  std::set<int32_t> all;
  int64_t most = 0;
  for (int64_t channel = 0; channel < layer->out_channels; ++channel) {
    std::set<int32_t> own;
    for (int64_t i = 0; i < layer->depth(); ++i) own.insert(filters.Weight(channel, i));
    most = std::max<int64_t>(most, std::ssize(own));
    all.merge(own);
  }
  const auto facts = [&](Coding coding, int64_t size) {
    const auto bits = std::max<int64_t>(std::bit_width<uint64_t>(size - 1), 1);
    // A pair of weights borrows one from its upper byte, which a nibble must have room for.
    return Settings{{"coding", static_cast<int64_t>(coding)},
                    {"code_bits", bits},
                    {"table_size", size},
                    {"may_pair", coding == Coding::kNibbles && *all.begin() > -8}};
  };
  if (std::ssize(all) > 8 && *all.begin() >= -8 && *all.rbegin() <= 7)
    return facts(Coding::kNibbles, 16);
  const auto bits_of = [&](const Settings& f, int64_t tables) {
    return f.at("code_bits") * weights->type().elements() + 8 * tables * f.at("table_size");
  };
  const Settings shared = facts(Coding::kSharedTable, std::ssize(all)),
                 own = facts(Coding::kTablePerChannel, most);
  const int64_t shared_bits = bits_of(shared, 1), own_bits = bits_of(own, layer->out_channels);
  if (std::min(shared_bits, own_bits) >= 8 * weights->type().elements()) return {};
  return shared_bits <= own_bits ? shared : own;
}

// Flash holds the layer's header and any shared table. Then for each chunk it has the group's
// header and records whose weights are codes, each followed by any tables of its own.
class CodedPlan {
 public:
  explicit CodedPlan(KernelSpec spec)
      : inner_(std::move(spec)),
        coding_(static_cast<Coding>(inner_.facts.at("coding"))),
        bits_(inner_.facts.at("code_bits")),
        table_size_(inner_.facts.at("table_size")),
        clamps_(Arithmetic::FromFacts(inner_.facts).clamp == Clamp::kOther) {
    // That pass is over all channels, so it comes after the last chunk.
    if (clamps_) inner_.facts["clamp"] = static_cast<int64_t>(Clamp::kType);
    ChooseChunk();
    const int64_t period = plan_.step_depth * plan_.tile_channels;
    run_ = coding_ == Coding::kTablePerChannel ? std::lcm<int64_t>(period, 8) : 16;
    lanes_.assign(CeilDiv(plan_.weight_bytes, run_) * run_, kNoLane);
    for (int64_t lane = 0; lane < plan_.live_channels(); ++lane) {
      for (int64_t i = 0; i < plan_.layer.depth(); ++i) lanes_[plan_.DensePosition(lane, i)] = lane;
    }
  }

  KernelCode Emit() const {
    KernelCode code = ConvEmitter().Emit(inner_);
    const std::string convolve = AddRoutine(
        {.stem = "chunk",
         .parameters = {"void* const* arg", "void* scratch", "int32_t begin", "int32_t end"},
         .c_body = "  (void)scratch;\n" + code.body},
        code);
    const int64_t buffer = RoundUp(code.scratch_bytes, 4);
    code.scratch_bytes = buffer + plan_.constant_bytes() + std::ssize(lanes_) - plan_.weight_bytes;
    if (chunks() > 1) code.inputs[0].lead.reset();
    CWriter c;
    c.Line("const ingot_word* from = (const ingot_word*)arg[2];");
    c.Line("ingot_word* const expanded = (ingot_word*)(void*)((uint8_t*)scratch + $0);", buffer);
    c.Line("ingot_word* to = expanded;");
    c.Line("$0* const out = ($0*)arg[1];", CType(plan_.layer.output));
    CopyWords(c, kLayerHeaderBytes);
    if (coding_ == Coding::kSharedTable) TakeTables(c, 1);
    c.For("chunk", chunks(), [&] {
      c.Line(
          "void* const inner[] = {arg[0], out + (chunk < $last ? chunk * $size : $rest), "
          "expanded};",
          "last"_a = chunks() - 1, "size"_a = plan_.group_channels,
          "rest"_a = plan_.layer.out_channels - plan_.group_channels);
      c.Line("to = expanded + $0;", kLayerHeaderBytes / 4);
      CopyWords(c, kGroupHeaderBytes);
      c.For("record", records(), [&] { ExpandRecord(c); });
      c.Line("$0(inner, scratch, begin, end);", convolve);
    });
    const int64_t row = inner_.graph.type(inner_.graph.outputs[0]).elements() / code.rows;
    if (clamps_) {
      c.For("i", Substitute("begin * $0", row), Substitute("end * $0", row), 1, [&] {
        c.Line("out[i] = ($0)ingot_bound(out[i], expanded[1], expanded[2]);",
               CType(plan_.layer.output));
      });
    }
    code.body = c.text();
    return code;
  }

  double Cycles() const {
    const auto weights = static_cast<double>(records() * std::ssize(lanes_));
    const Operations expansion =
        coding_ == Coding::kNibbles
            ? Operations{.alu = weights * 0.6, .loads = weights / 8, .stores = weights / 4}
            : Operations{.alu = weights * 2, .loads = weights * 1.5, .stores = weights / 4};
    return static_cast<double>(chunks()) *
           (ConvCycles(plan_, inner_.target) + CyclesOf(expansion, inner_.target));
  }

  PackedBlock Pack(const Graph& group) const {
    const int64_t record =
        plan_.record_bytes() - plan_.weight_bytes + code_bytes() +
        (coding_ == Coding::kTablePerChannel ? TableBytes(plan_.tile_channels) : 0);
    return {.bytes = kLayerHeaderBytes + (coding_ == Coding::kSharedTable ? TableBytes(1) : 0) +
                     chunks() * (kGroupHeaderBytes + records() * record),
            .make = [&group, coded = *this] { return Bytes(coded.Encoded(group)); }};
  }

 private:
  static constexpr int64_t kNoLane = -1;

  int64_t chunks() const { return CeilDiv(plan_.layer.out_channels, plan_.group_channels); }
  int64_t records() const { return CeilDiv(plan_.group_channels, plan_.tile_channels); }
  int64_t code_bytes() const { return RoundUp(std::ssize(lanes_) * bits_ / 8, 4); }
  int64_t TableBytes(int64_t tables) const { return RoundUp(tables * table_size_, 4); }
  // A weight of zero, as the tiles read it.
  int32_t StoredZero() const { return plan_.set->sums_inputs ? 128 : plan_.set->weight_bias; }

  // The most channels that the budget holds, unless fewer or a whole tile's repeat or pad far less.
  void ChooseChunk() {
    const ConvPlan outline = OutlineOf(inner_);
    const int64_t all = outline.layer.out_channels;
    const int64_t fitting = inner_.schedule.at("chunk_bytes") / outline.layer.depth();
    double least = 0;
    int64_t best = 0;
    for (int64_t size = std::min(all, std::max<int64_t>(fitting, 8)); size > 0; --size) {
      inner_.schedule["chunk"] = size;
      plan_ = PlanConv(outline, inner_.schedule);
      const auto stored = static_cast<double>(chunks() * records() * plan_.tile_channels);
      const auto excess =
          static_cast<double>(std::max<int64_t>(size - std::max<int64_t>(fitting, 2), 0));
      const double cost =
          stored / static_cast<double>(all) + 0.02 * excess +
          0.002 * static_cast<double>(chunks()) / std::max(1.0, static_cast<double>(all) / 32);
      if (best == 0 || cost < least) std::tie(best, least) = std::pair(size, cost);
    }
    inner_.schedule["chunk"] = best;
    plan_ = PlanConv(outline, inner_.schedule);
  }

  static void CopyWords(CWriter& c, int64_t bytes) {
    if (bytes > 0) c.Line("for (int32_t i = 0; i < $0; ++i) *to++ = *from++;", bytes / 4);
  }

  void TakeTables(CWriter& c, int64_t tables) const {
    c.Line("const uint8_t* const table = (const uint8_t*)from;");
    c.Line("from += $0;", TableBytes(tables) / 4);
  }

  void ExpandRecord(CWriter& c) const {
    CopyWords(c, 4 * plan_.bias_words());
    if (coding_ == Coding::kTablePerChannel) TakeTables(c, plan_.tile_channels);
    if (coding_ == Coding::kNibbles) {
      c.Line("ingot_expand_nibbles(to, from, $runs, $lowest);",
             "runs"_a = std::ssize(lanes_) / run_,
             "lowest"_a =
                 fmt::format("0x{:08x}u", static_cast<uint8_t>(StoredZero() - 8) * 0x01010101u));
    } else {
      LookUpWeights(c);
    }
    c.Line("from += $codes, to += $weights;", "codes"_a = code_bytes() / 4,
           "weights"_a = plan_.weight_bytes / 4);
    CopyWords(c, plan_.record_bytes() - plan_.weight_bytes - 4 * plan_.bias_words());
  }

  // The lane whose table serves a byte of the weights.
  int64_t TableOf(int64_t position) const {
    const int64_t period = plan_.step_depth * plan_.tile_channels;
    for (int64_t at = position % period;
         coding_ == Coding::kTablePerChannel && at < std::ssize(lanes_); at += period) {
      if (lanes_[at] != kNoLane) return lanes_[at];
    }
    return 0;
  }

  void LookUpWeights(CWriter& c) const {
    c.For("run", std::ssize(lanes_) / run_, [&] {
      c.Line("const uint8_t* const codes = (const uint8_t*)from + run * $0;", run_ * bits_ / 8);
      c.Unroll(run_ * bits_ / 8, "const uint32_t b$i = codes[$i];");
      for (int64_t word = 0; word < run_ / 4; ++word) {
        std::vector<std::string> bytes;
        for (int64_t at = 4 * word; at < 4 * word + 4; ++at) {
          const int64_t bit = at * bits_;
          bytes.push_back(Substitute(
              bit % 8 + bits_ > 8
                  ? "(uint32_t)table[$table + ((b$low | b$high << 8) >> $shift & $mask)] << $place"
                  : "(uint32_t)table[$table + (b$low >> $shift & $mask)] << $place",
              "table"_a = TableOf(at) * table_size_, "low"_a = bit / 8, "high"_a = bit / 8 + 1,
              "shift"_a = bit % 8, "mask"_a = (1 << bits_) - 1, "place"_a = at % 4 * 8));
        }
        c.Line("to[run * $words + $word] = (int32_t)($bytes);", "words"_a = run_ / 4,
               "word"_a = word, "bytes"_a = fmt::join(bytes, " | "));
      }
    });
    // A table need not have the zero that pads a window.
    std::set<int64_t> padding;
    for (int64_t element = 0; element < plan_.steps * plan_.step_depth; ++element) {
      for (int64_t lane = 0; lane < plan_.live_channels(); ++lane) {
        if (const int64_t at = plan_.ElementPosition(lane, element); lanes_[at] == kNoLane)
          padding.insert(at);
      }
    }
    if (padding.empty()) return;
    c.Line("static const $type padding[] = {$all};",
           "type"_a = *padding.rbegin() <= UINT16_MAX ? "uint16_t" : "uint32_t",
           "all"_a = fmt::join(padding, ", "));
    c.Line("for (int32_t i = 0; i < $count; ++i) ((uint8_t*)to)[padding[i]] = $zero;",
           "count"_a = padding.size(), "zero"_a = static_cast<uint8_t>(StoredZero()) + 0);
  }

  // Adds the values among a record's weights to their tables.
  void Collect(std::string_view weights, std::vector<std::string>& tables) const {
    for (size_t at = 0; at < weights.size(); ++at) {
      if (lanes_[at] == kNoLane) continue;
      std::string& table = tables[tables.size() == 1 ? 0 : lanes_[at]];
      if (table.find(weights[at]) == std::string::npos) table += weights[at];
    }
  }

  std::string Joined(const std::vector<std::string>& tables) const {
    std::string all(TableBytes(std::ssize(tables)), '\0');
    for (size_t i = 0; i < tables.size(); ++i)
      all.replace(i * table_size_, tables[i].size(), tables[i]);
    return all;
  }

  std::string Codes(std::string_view weights, const std::vector<std::string>& tables) const {
    std::string codes(code_bytes() + 1, '\0');
    for (int64_t at = 0; at < std::ssize(weights); ++at) {
      size_t code = (weights[at] - StoredZero() + 8) & 15;
      // A word's lower nibbles are four weights, and its upper ones the next four.
      int64_t bit = at / 8 * 32 + at % 4 * 8 + at / 4 % 2 * 4;
      if (coding_ != Coding::kNibbles) {
        code = lanes_[at] == kNoLane
                   ? 0
                   : tables[tables.size() == 1 ? 0 : lanes_[at]].find(weights[at]);
        bit = at * bits_;
      }
      codes[bit / 8] = static_cast<char>(codes[bit / 8] | code << bit % 8);
      codes[bit / 8 + 1] = static_cast<char>(codes[bit / 8 + 1] | code << bit % 8 >> 8);
    }
    codes.pop_back();
    return codes;
  }

  std::string Encoded(const Graph& group) const {
    ConvPlan whole = plan_;
    whole.groups = chunks();
    const Bytes packed = PackConv(group, whole).make();
    const std::string_view plain = packed.view();
    const auto record_at = [&](int64_t i) {
      return kLayerHeaderBytes + i / records() * plan_.group_bytes() + kGroupHeaderBytes +
             i % records() * plan_.record_bytes();
    };
    const int64_t biases = 4 * plan_.bias_words(), count = chunks() * records();
    const auto weights = [&](int64_t i) {
      return plain.substr(record_at(i) + biases, plan_.weight_bytes);
    };
    std::string bytes(plain.substr(0, kLayerHeaderBytes));
    std::vector<std::string> tables(1);
    if (coding_ == Coding::kSharedTable) {
      for (int64_t i = 0; i < count; ++i) Collect(weights(i), tables);
      bytes += Joined(tables);
    }
    for (int64_t i = 0; i < count; ++i) {
      if (i % records() == 0)
        bytes += plain.substr(record_at(i) - kGroupHeaderBytes, kGroupHeaderBytes);
      bytes += plain.substr(record_at(i), biases);
      if (coding_ == Coding::kTablePerChannel) {
        tables.assign(plan_.tile_channels, {});
        Collect(weights(i), tables);
        bytes += Joined(tables);
      }
      bytes += Codes(weights(i), tables);
      bytes += plain.substr(record_at(i) + biases + plan_.weight_bytes,
                            plan_.record_bytes() - biases - plan_.weight_bytes);
    }
    return bytes;
  }

  KernelSpec inner_;
  Coding coding_;
  int64_t bits_, table_size_;
  bool clamps_;
  ConvPlan plan_;               // Of one chunk.
  int64_t run_ = 0;             // The weights that one turn of a loop expands.
  std::vector<int64_t> lanes_;  // For each byte of a record's weights, in whole runs: whose it is.
};

class CodedConv final : public Emitter {
 public:
  std::string_view name() const override { return "mcu_coded_conv"; }

  bool Accepts(const Graph& group, const Target& /*target*/) const override {
    return CodingOf(group).has_value();
  }

  Settings Examine(const Graph& group, const Target& target) const override {
    return WithCoding(ConvEmitter().Examine(group, target), group);
  }

  Settings ExamineForAnyTraining(const Graph& group, const Target& target) const override {
    return WithCoding(ConvEmitter().ExamineForAnyTraining(group, target), group);
  }

  static Settings WithCoding(Settings facts, const Graph& group) {
    facts.merge(CodingOf(group).value());
    facts["paired"] &= facts.extract("may_pair").mapped();
    // Rules out the algorithms that transform their weights.
    facts["extreme"] = 1;
    return facts;
  }

  std::vector<Knob> Knobs(const KernelSpec& spec) const override {
    std::vector<Knob> knobs = ConvKnobs(spec);
    std::erase_if(knobs, [](const Knob& knob) { return knob.name == "weights_in_ram"; });
    // One pixel gathers next to nothing, so small chunks cost it little.
    const Layer layer = LayerOf(spec.graph).value();
    const bool is_lean = spec.goal == Goal::kRam || layer.batch * layer.y.out * layer.x.out == 1;
    knobs.push_back({"chunk_bytes", {1024, 2560, 5120, 10240, 20480}, is_lean ? 1024 : 5120});
    return knobs;
  }

  KernelCode Emit(const KernelSpec& spec) const override { return CodedPlan(spec).Emit(); }
  double Cycles(const KernelSpec& spec) const override { return CodedPlan(spec).Cycles(); }
  std::vector<PackedBlock> Pack(const Graph& group, const KernelSpec& spec) const override {
    return {CodedPlan(spec).Pack(group)};
  }
};

}  // namespace

const Emitter& CodedConvEmitter() {
  static const CodedConv kEmitter;
  return kEmitter;
}

}  // namespace ingot::mcu
