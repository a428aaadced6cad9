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

  int64_t growth() const { return gather == Gather::kWiden ? 2 : 1; }
  uint32_t flip_mask() const { return SizeOf(input) == 1 ? 0x80808080 : 0x80008000; }
};

Segment SegmentOf(const ConvPlan& plan) {
  const Panel& panel = plan.panel;
  const int64_t size = SizeOf(plan.layer.input);
  return {.gather = panel.gather,
          .input = plan.layer.input,
          .bytes = panel.channels * size,
          .from_pitch = (panel.shared ? 1 : plan.layer.x.stride) * plan.layer.in_channels * size,
          .to_pitch =
              (panel.shared ? panel.column_elements : panel.pixel_pitch) * plan.element_bytes()};
}

void WidenInC(const Segment& s, CWriter& c) {
  c.For("i", s.bytes, [&] {
    c.Line("const int32_t at = i < $0 ? (i & ~3) | (i & 1) << 1 | (i & 2) >> 1 : i;",
           s.bytes / 4 * 4);
    c.Line("((ingot_halfword*)(void*)to)[at] = ((const $0*)from)[i];", CType(s.input));
  });
}

void CopyInC(const Segment& s, CWriter& c) {
  const bool words = (s.bytes | s.from_pitch | s.to_pitch) % 4 == 0;
  const int64_t size = words ? 4 : SizeOf(s.input);
  const std::string_view type = words ? "ingot_word" : size == 2 ? "ingot_halfword" : "int8_t";
  const int64_t mask = words ? static_cast<int32_t>(s.flip_mask()) : -(1 << (8 * size - 1));
  const std::string line =
      Substitute("(($0*)(void*)to)[$$0] = ((const $0*)(const void*)from)[$$0]$1;", type,
                 s.gather == Gather::kFlip ? Substitute(" ^ $0", mask) : "");
  if (s.bytes / size <= 16) return c.Unroll(s.bytes / size, line);
  c.For("i", s.bytes / size, [&] { c.Line(line, "i"); });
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
    const int64_t chunks = s_.bytes > 2 * kChunkBytes ? s_.bytes / kChunkBytes : 0;
    const int64_t looped = chunks * kChunkBytes;
    a_("push {r4-r7, lr}");
    if (s_.gather == Gather::kFlip) a_("vmov.i8 q1, #128");
    a_("1:");
    if (chunks > 0) {
      a_.Add("lr", "r1", looped);
      a_("2:");
      Move(kChunkBytes);
      a_.Add("r0", "r0", kChunkBytes * s_.growth());
      a_.Add("r1", "r1", kChunkBytes);
      a_("cmp r1, lr");
      a_("bne 2b");
    }
    Move(s_.bytes - looped);
    a_.Add("r0", "r0", s_.to_pitch - looped * s_.growth());
    a_.Add("r1", "r1", s_.from_pitch - looped);
    a_("subs r2, #1");
    a_("bne 1b");
    a_("pop {r4-r7, pc}");
    return std::move(a_);
  }

 private:
  static constexpr int64_t kChunkBytes = 32;
  static constexpr int64_t kBatch = 4;

  void Move(int64_t bytes) {
    int64_t at = 0;
    for (; vectors_ && at + 16 <= bytes; at += 16) {
      a_("vldrb.u8 q0, [r1, #$0]", at);
      if (s_.gather == Gather::kFlip) a_("veor q0, q0, q1");
      a_("vstrb.8 q0, [r0, #$0]", at);
    }
    while (at + 4 <= bytes) at = MoveBatch(at, std::min((bytes - at) / 4, kBatch), 4);
    if (at < bytes) MoveBatch(at, bytes - at, 1);
  }

  int64_t MoveBatch(int64_t at, int64_t count, int64_t size) {
    const bool is_signed = IsSigned(s_.input);
    for (int64_t i = 0; i < count; ++i) {
      a_("$0 r$1, [r1, #$2]",
         size == 4   ? "ldr"
         : is_signed ? "ldrsb"
                     : "ldrb",
         4 + i, at + i * size);
    }
    for (int64_t i = 0; i < count; ++i, at += size) {
      if (s_.gather == Gather::kFlip) a_("eor r$0, r$0, #$1", 4 + i, s_.flip_mask());
      if (s_.gather != Gather::kWiden) {
        a_("$0 r$1, [r0, #$2]", size == 4 ? "str" : "strb", 4 + i, at);
      } else if (size == 1) {
        a_("strh r$0, [r0, #$1]", 4 + i, 2 * at);
      } else {
        a_("$0 r3, r$1", is_signed ? "sxtb16" : "uxtb16", 4 + i);
        a_("$0 r$1, r$1, ror #8", is_signed ? "sxtb16" : "uxtb16", 4 + i);
        a_("str r3, [r0, #$0]", 2 * at);
        a_("str r$0, [r0, #$1]", 4 + i, 2 * at + 4);
      }
    }
    return at;
  }

  const Segment& s_;
  bool vectors_;
  Assembly a_;
};

}  // namespace

Routine GatherRoutine(const ConvPlan& plan) {
  const Segment segment = SegmentOf(plan);
  Routine routine = {.stem = "gather",
                     .parameters = {"uint8_t* to", "const uint8_t* from", "int32_t count"},
                     .c_body = GatherInC(segment)};
  if (plan.unit == Unit::kDsp || plan.unit == Unit::kHelium) {
    routine.guard = plan.unit == Unit::kDsp ? "INGOT_ARM_DSP" : "INGOT_ARM_HELIUM";
    routine.assembly = GatherWriter(segment, plan.unit == Unit::kHelium).Write();
  }
  return routine;
}

}  // namespace ingot::mcu
