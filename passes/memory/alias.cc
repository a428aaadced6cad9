#include "passes/memory/alias.h"

#include <algorithm>

namespace ingot {
namespace {

// A view keeps its whole source alive, so a much smaller one is better copied.
constexpr int64_t kSmallestViewShare = 4;

class Aliaser {
 public:
  explicit Aliaser(Program& program) : program_(program), moved_to_(program.buffers.size()) {
    for (const Ref& output : program.outputs) read_by_caller_.push_back(output.buffer);
  }

  void Run() {
    std::erase_if(program_.steps,
                  [&](const Step& step) { return step.kind == Step::kCopy && Remove(step); });
    const auto resolve_all = [&](std::vector<Ref>& refs) {
      for (Ref& ref : refs) ref = Resolve(ref);
    };
    for (Step& step : program_.steps) {
      resolve_all(step.inputs);
      resolve_all(step.outputs);
    }
    resolve_all(program_.inputs);
    resolve_all(program_.outputs);
  }

 private:
  Ref Resolve(Ref ref) const {
    while (moved_to_[ref.buffer].buffer >= 0) {
      ref = {moved_to_[ref.buffer].buffer, moved_to_[ref.buffer].offset + ref.offset};
    }
    return ref;
  }

  bool Remove(const Step& copy) {
    const Ref from = Resolve(copy.inputs[0]), to = Resolve(copy.outputs[0]);
    if (program_.buffers[to.buffer].is_npu_region) return false;
    const Buffer& source = program_.buffers[from.buffer];
    // The caller looks for an output in the arena, so it cannot be a view of the weights.
    const bool is_output =
        std::count(read_by_caller_.begin(), read_by_caller_.end(), to.buffer) > 0;
    const bool cheap_view = source.space != Space::kArena
                                ? !is_output
                                : copy.bytes * kSmallestViewShare >= source.type.bytes();
    return (cheap_view && Move(to.buffer, from, copy.bytes)) || Move(from.buffer, to, copy.bytes);
  }

  // Puts the buffer `id` at `place`, if the copy of `bytes` covers all of it.
  bool Move(BufferId id, Ref place, int64_t bytes) {
    const Buffer& buffer = program_.buffers[id];
    Buffer& host = program_.buffers[place.buffer];
    // Twins are overwritten at a fixed step, which a longer life could run past.
    if (id == place.buffer || buffer.space != Space::kArena || buffer.twin >= 0 || host.twin >= 0)
      return false;
    if (buffer.type.bytes() != bytes || place.offset % buffer.alignment != 0) return false;
    const int64_t overread = place.offset + bytes + buffer.overread - host.type.bytes();
    const bool callers = host.space == Space::kInput || host.space == Space::kOutput;
    if (callers && (overread > 0 || buffer.alignment > host.alignment)) return false;

    host.alignment = std::max(host.alignment, buffer.alignment);
    host.overread = std::max(host.overread, overread);
    moved_to_[id] = place;
    return true;
  }

  Program& program_;
  std::vector<Ref> moved_to_;
  std::vector<BufferId> read_by_caller_;
};

}  // namespace

void AliasCopies(Program& program) { Aliaser(program).Run(); }

}  // namespace ingot
