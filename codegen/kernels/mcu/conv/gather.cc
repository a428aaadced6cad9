#include <algorithm>

#include "codegen/kernels/mcu/conv/routines.h"

namespace ingot::mcu {
namespace {

// One kernel row of one column.
struct Segment {
  Gather gather;
  DType input;
  int64_t bytes;                 // Of input.
  int64_t from_pitch, to_pitch;  // Bytes to the next column's.

  bool word_aligned;  // Wherever it starts, in the input and in the panel.

  int64_t growth() const { return gather == Gather::kWiden ? 2 : 1; }
  uint32_t flip_mask() const { return SizeOf(input) == 1 ? 0x80808080 : 0x80008000; }
};

Segment SegmentOf(const ConvPlan& plan) {
  const Panel& panel = plan.panel;
  const int64_t size = SizeOf(plan.layer.input);
  return {
      .gather = panel.gather,
      .input = plan.layer.input,
      .bytes = panel.channels * size,
      .from_pitch = (panel.shared ? 1 : plan.layer.x.stride) * plan.layer.in_channels * size,
      .to_pitch = (panel.shared ? panel.column_elements : panel.pixel_pitch) * plan.element_bytes(),
      .word_aligned = (panel.channels | plan.layer.in_channels) * size % 4 == 0};
}

void WidenInC(const Segment& s, CWriter& c) {
  c.Line("const $0* in = (const $0*)from;", CType(s.input));
  c.Line("ingot_halfword* out = (ingot_halfword*)(void*)to;");
  if (s.bytes >= 4) {
    c.For("i", "0", std::to_string(s.bytes / 4 * 4), 4, [&] {
      c.Line("const int16_t a = in[i], b = in[i + 1], c = in[i + 2], d = in[i + 3];");
      c.Line("out[i] = a, out[i + 1] = c, out[i + 2] = b, out[i + 3] = d;");
    });
  }
  for (int64_t i = s.bytes / 4 * 4; i < s.bytes; ++i) c.Line("out[$0] = in[$0];", i);
}

void CopyInC(const Segment& s, CWriter& c) {
  const bool words = s.word_aligned;
  const int64_t size = words ? 4 : SizeOf(s.input);
  const std::string_view type = words ? "ingot_word" : size == 2 ? "ingot_halfword" : "int8_t";
  const int64_t mask = words ? static_cast<int32_t>(s.flip_mask()) : -(1 << (8 * size - 1));
  const std::string line = Substitute(
      "(($type*)(void*)to)[$$i] = ((const $type*)(const void*)from)[$$i]$flip;", "type"_a = type,
      "flip"_a = s.gather == Gather::kFlip ? Substitute(" ^ $0", mask) : "");
  if (s.bytes / size <= 16) return c.Unroll(s.bytes / size, line);
  c.For("i", s.bytes / size, [&] { c.Line(line, "i"_a = "i"); });
}

std::string GatherInC(const Segment& s) {
  CWriter c;
  c.Block("for (;;)", [&] {
    s.gather == Gather::kWiden ? WidenInC(s, c) : CopyInC(s, c);
    c.Line("if (--count == 0) break;");
    c.Line("from += $0;", s.from_pitch);
    c.Line("to += $0;", s.to_pitch);
  });
  return c.text();
}

// r0 is the panel, r1 the input and r2 the count. All loads of a batch come before its stores,
// since loads overlap each other.
class GatherWriter {
 public:
  GatherWriter(const Segment& segment, bool vectors) : s_(segment), vectors_(vectors) {}

  Assembly Write() && {
    a_("push {r4-r7, lr}");
    if (s_.gather == Gather::kFlip) a_("vmov.i8 q1, #128");
    if (s_.bytes <= kShortBytes && std::max(s_.from_pitch, s_.to_pitch) <= kNearPitch) {
      FourColumnsAtATime();
      a_.Loop(3, 0.5, [&] { Column(); });  // What the other columns cost beyond their share above.
    } else {
      a_.LoopOverItems(3, 1, [&] { Column(); });
    }
    a_("5:");
    a_("pop {r4-r7, pc}");
    return std::move(a_);
  }

 private:
  static constexpr int64_t kChunkBytes = 32;
  static constexpr int64_t kShortBytes = 8;  // So few that the loop would cost more than they do.
  static constexpr int64_t kNearPitch = 1024;
  static constexpr size_t kBatch = 4;

  struct Piece {
    int64_t from, to, size;
  };

  void Column() {
    const int64_t looped = s_.bytes > 2 * kChunkBytes ? s_.bytes / kChunkBytes * kChunkBytes : 0;
    if (looped > 0) {
      a_.Add("lr", "r1", looped);
      a_.Loop(4, static_cast<double>(looped) / kChunkBytes, [&] {
        Move(kChunkBytes, 1);
        Advance(kChunkBytes, kChunkBytes * s_.growth());
        a_("cmp r1, lr");
        a_("bne 4b");
      });
    }
    Move(s_.bytes - looped, 1);
    Advance(s_.from_pitch - looped, s_.to_pitch - looped * s_.growth());
    a_("subs r2, #1");
    a_("bne 3b");
  }

  void FourColumnsAtATime() {
    a_("subs r2, #4");
    a_("blt 2f");
    a_.LoopOverItems(1, 4, [&] {
      Move(s_.bytes, 4);
      Advance(4 * s_.from_pitch, 4 * s_.to_pitch);
      a_("subs r2, #4");
      a_("bge 1b");
    });
    a_("2:");
    a_("adds r2, #4");
    a_("beq 5f");
  }

  void Advance(int64_t from, int64_t to) {
    a_.Add("r0", "r0", to);
    a_.Add("r1", "r1", from);
  }

  void Move(int64_t bytes, int64_t columns) {
    int64_t start = 0;
    for (; vectors_ && start + 16 <= bytes; start += 16) {
      a_("vldrb.u8", "q0", Mem("r1", start));
      if (s_.gather == Gather::kFlip) a_("veor q0, q0, q1");
      a_("vstrb.8", "q0", Mem("r0", start));
    }
    std::vector<Piece> pieces;
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t at = start; at < bytes; at += pieces.back().size) {
        pieces.push_back({column * s_.from_pitch + at, column * s_.to_pitch + at * s_.growth(),
                          at + 4 <= bytes ? 4 : 1});
      }
    }
    for (size_t first = 0; first < pieces.size(); first += kBatch) {
      const size_t count = std::min(pieces.size() - first, kBatch);
      for (int i = 0; i < count; ++i) Load(R(4 + i), pieces[first + i]);
      for (int i = 0; i < count; ++i) Store(R(4 + i), pieces[first + i]);
    }
  }

  void Load(const Register& r, const Piece& piece) {
    a_(piece.size == 4 ? "ldr" : IsSigned(s_.input) ? "ldrsb" : "ldrb", r, Mem("r1", piece.from));
  }

  void Store(const Register& r, const Piece& piece) {
    if (s_.gather == Gather::kFlip) a_("eor", r, r, s_.flip_mask());
    if (s_.gather != Gather::kWiden)
      return a_(piece.size == 4 ? "str" : "strb", r, Mem("r0", piece.to));
    if (piece.size == 1) return a_("strh", r, Mem("r0", piece.to));
    const std::string_view extend = IsSigned(s_.input) ? "sxtb16" : "uxtb16";
    a_(extend, "r3", r);
    a_(extend, r, r, "ror #8");
    a_("str", "r3", Mem("r0", piece.to));
    a_("str", r, Mem("r0", piece.to + 4));
  }

  const Segment& s_;
  bool vectors_;
  Assembly a_;
};

}  // namespace

RoutineCost GatherCost(const ConvPlan& plan, const Target& target) {
  const Segment s = SegmentOf(plan);
  if (!plan.set->guard.empty()) return GatherWriter(s, plan.set->has_vectors).Write().Cost(target);
  const int64_t moves =
      s.bytes / (s.word_aligned && s.gather != Gather::kWiden ? 4 : SizeOf(s.input));
  const auto count = static_cast<double>(moves);
  const double passes = 1 + (moves > 16 ? count : 0);
  return {CyclesOf({.alu = 6, .jumps = 2}, target),
          CyclesOf({.alu = 2 * passes + (s.gather == Gather::kFlip ? count : 0),
                    .loads = count,
                    .stores = count,
                    .jumps = passes},
                   target)};
}

Routine GatherRoutine(const ConvPlan& plan) {
  const Segment segment = SegmentOf(plan);
  Routine routine = {.stem = "gather",
                     .parameters = {"uint8_t* to", "const uint8_t* from", "int32_t count"},
                     .c_body = GatherInC(segment)};
  routine.guard = plan.set->guard;
  if (!routine.guard.empty())
    routine.assembly = GatherWriter(segment, plan.set->has_vectors).Write();
  return routine;
}

}  // namespace ingot::mcu
