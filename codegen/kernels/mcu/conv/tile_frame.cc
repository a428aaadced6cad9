#include <algorithm>

#include "codegen/kernels/mcu/conv/routines.h"

namespace ingot::mcu {
namespace {

constexpr int kSlotX = 0, kSlotOut = 4, kSlotRecords = 8, kSlotPixels = 12, kSlotLast = 16;

void WriteChannelLoop(const ConvPlan& plan, const TileFrame::Roles& r,
                      const TileFrame::Parts& parts, Assembly& a) {
  const bool spilled = r.last.empty();
  const Register& last = r.LastAfterFinish();
  const auto repeat_if = [&](std::string_view branch) {
    if (spilled) a("str", r.out, TileFrame::Slot(kSlotOut));
    a("cmp", r.out, last);
    a(branch, "2b");
  };
  const int64_t records = CeilDiv(plan.group_channels, plan.tile_channels);
  a.Loop(2, static_cast<double>(records), [&] {
    parts.accumulate();
    if (spilled) a("ldr", r.out, TileFrame::Slot(kSlotOut));
    if (!r.spare.empty()) a("ldr", last, TileFrame::Slot(kSlotLast));
    Cursor out(a, r.out, r.reach);
    parts.finish(out);
    if (spilled && r.spare.empty()) a("ldr", last, TileFrame::Slot(kSlotLast));
    if (records == 1) return;
    out.MoveTo(plan.tile_channels * plan.out_bytes());
    repeat_if("bls");
  });
  if (records == 1) return;
  if (const int64_t rest = plan.group_channels % plan.tile_channels) {
    // Going back lands on the last tile only the first time.
    const int64_t back = rest - plan.tile_channels;
    a.Add(r.out, r.out, back * plan.out_bytes());
    if (plan.channelwise) a.Add(r.x, r.x, back * plan.element_bytes());
    repeat_if("beq");
  }
}

}  // namespace

void TileFrame::Write(const ConvPlan& plan, int64_t tile_pixels, const Roles& r, const Parts& parts,
                      Assembly& a) {
  const Register& last = r.LastAfterFinish();
  const int64_t last_offset = (plan.group_channels - plan.live_channels()) * plan.out_bytes();
  const int64_t rows = plan.RowOf(plan.layer.taps() - 1) + 1;
  // An odd number of words, with the nine that are pushed, keeps the stack aligned.
  const int64_t words = plan.has_offset_record() || plan.winograd ? tile_pixels : rows;
  const int64_t frame_bytes = kOffsets + 4 * (words | 1);
  a("push {r4-r11, lr}");
  if (r.saves_vectors) a("vpush {d8-d15}");
  a("sub", "sp", frame_bytes);
  // The arguments are r0 to r3, and `out` is always r1.
  a("str", "r3", Slot(kSlotPixels));
  if (plan.by_row_pointers()) {
    a("ldr r3, [r0]");
    for (int64_t row = 1; row < rows; ++row) {
      a("ldr", "r4", Mem("r0", 4 * row));
      a("subs r4, r3");
      a("str", "r4", Slot(kOffsets + 4 * row));
    }
  }
  a.Add(r.x, plan.by_row_pointers() ? "r3" : "r0", 0);
  a.Add(r.w, "r2", 0);
  parts.set_up();
  a.Add(r.w, r.w, kGroupHeaderBytes);
  a("str", r.w, Slot(kSlotRecords));

  a.LoopOverItems(1, 1, [&] {
    a("str", r.x, Slot(kSlotX));
    a.Add(last, r.out, last_offset);
    if (r.last.empty()) {
      a("str", r.out, Slot(kSlotOut));
      a("str", last, Slot(kSlotLast));
    }
    if (parts.begin_pixels) parts.begin_pixels();
    if (plan.has_offset_record()) parts.sum_offsets();
    WriteChannelLoop(plan, r, parts, a);
    a.Add(r.out, last, tile_pixels * plan.out_pixel_bytes() - last_offset);
    a("ldr", r.x, Slot(kSlotX));
    a("ldr", r.w, Slot(kSlotRecords));
    a("ldr", r.temp, Slot(kSlotPixels));
    a.Add(r.x, r.x, tile_pixels * plan.pixel_bytes());
    a("subs", r.temp, tile_pixels);
    a("str", r.temp, Slot(kSlotPixels));
    a("bgt 1b");
  });

  a("add", "sp", frame_bytes);
  if (r.saves_vectors) a("vpop {d8-d15}");
  a("pop {r4-r11, pc}");
}

Unrolling Unroll(int64_t steps, int64_t fewest_head, int64_t most_steps) {
  most_steps = std::max(most_steps, fewest_head + 1);
  if (steps <= most_steps) return {.head = steps};
  const auto with = [&](int64_t pass_steps) {
    const int64_t passes = (steps - fewest_head) / pass_steps;
    return Unrolling{steps - passes * pass_steps, passes, pass_steps};
  };
  Unrolling best = with(1);
  for (int64_t pass_steps = 2; pass_steps <= most_steps - fewest_head; ++pass_steps) {
    const Unrolling other = with(pass_steps);
    if (other.head + pass_steps <= most_steps && other.passes < best.passes) best = other;
  }
  return best;
}

}  // namespace ingot::mcu
