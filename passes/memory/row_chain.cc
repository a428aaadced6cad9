#include "passes/memory/row_chain.h"

#include <algorithm>

#include "support/tensor.h"

namespace ingot {
namespace {

// Makes each row due as soon as the rows that it reads exist.
bool SetPace(RowChain& chain) {
  for (RowChain::Stage& stage : chain.stages) {
    bool paced = false;
    for (const RowChain::Source& source : stage.sources) {
      if (source.stage < 0) continue;
      const RowChain::Stage& from = chain.stages[source.stage];
      const InputRows& rows = *source.use.rows;
      if (paced && stage.period != from.period * rows.stride) return false;
      paced = true;
      stage.period = from.period * rows.stride;
      stage.delay = std::max(stage.delay, from.delay + from.period * (rows.span - 1 - rows.before));
    }
    chain.ticks = std::max(chain.ticks, stage.period * (stage.rows - 1) + stage.delay + 1);
  }
  return true;
}

// Plays a chain's run through, counting rows.
class RowSimulation {
 public:
  explicit RowSimulation(RowChain& chain) : chain_(chain), done_(chain.stages.size()) {}

  // Calls `visit(stage)` before each row.
  template <typename Visit>
  void Play(Visit visit) {
    std::fill(done_.begin(), done_.end(), 0);
    for (int64_t tick = 0; tick < chain_.ticks; ++tick) {
      for (int32_t s = 0; s < done_.size(); ++s) {
        const RowChain::Stage& stage = chain_.stages[s];
        if (done_[s] == stage.rows || tick != stage.period * done_[s] + stage.delay) continue;
        visit(s);
        ++done_[s];
      }
    }
  }

  int64_t done(int32_t stage) const { return done_[stage]; }

  // The first row of a stage's output that will be read again.
  int64_t OldestNeeded(int32_t stage) const {
    int64_t oldest = done_[stage];
    for (size_t reader = stage + 1; reader < done_.size(); ++reader) {
      for (const RowChain::Source& source : chain_.stages[reader].sources) {
        if (source.stage == stage) oldest = std::min(oldest, NextRead(reader, source));
      }
    }
    return oldest;
  }

  // The first byte of one of the chain's inputs that will be read again.
  int64_t OldestNeededByte(int32_t input) const {
    const int64_t bytes = chain_.input_bytes[input];
    int64_t oldest = bytes;
    for (size_t reader = 0; reader < done_.size(); ++reader) {
      for (const RowChain::Source& source : chain_.stages[reader].sources) {
        if (source.input != input || done_[reader] == chain_.stages[reader].rows) continue;
        oldest = std::min(oldest, source.use.rows
                                      ? NextRead(reader, source) * (bytes / source.use.rows->count)
                                      : 0);
      }
    }
    return oldest;
  }

 private:
  int64_t NextRead(size_t reader, const RowChain::Source& source) const {
    return std::max<int64_t>(0, done_[reader] * source.use.rows->stride - source.use.rows->before);
  }

  RowChain& chain_;
  std::vector<int64_t> done_;
};

void LayOutScratch(RowChain& chain) {
  KernelNeeds& needs = chain.needs;
  int64_t overread = 0;
  for (const RowChain::Stage& stage : chain.stages) {
    needs.scratch_bytes = std::max(needs.scratch_bytes, stage.scratch_bytes);
    needs.alignment = std::max(needs.alignment, stage.alignment);
    for (const RowChain::Source& source : stage.sources) {
      int64_t& most = source.stage < 0 ? needs.inputs[source.input].overread : overread;
      most = std::max(most, source.use.overread);
    }
  }
  for (RowChain::Stage& stage : chain.stages) {
    stage.offset = RoundUp(needs.scratch_bytes, std::max(needs.alignment, 8));
    needs.scratch_bytes = stage.offset + stage.capacity * stage.row_bytes;
  }
  needs.scratch_bytes += overread;
}

}  // namespace

bool RowChain::Schedule() {
  if (!SetPace(*this)) return false;
  needs = {.inputs = std::vector<InputUse>(input_bytes.size(), {.lead = 0})};
  const auto last = static_cast<int32_t>(stages.size()) - 1;
  RowSimulation run(*this);
  run.Play([&](int32_t s) {
    if (s != last) {
      stages[s].capacity = std::max(stages[s].capacity, run.done(s) + 1 - run.OldestNeeded(s));
      return;
    }
    const int64_t written = (run.done(s) + 1) * stages[s].row_bytes;
    for (int32_t i = 0; i < input_bytes.size(); ++i) {
      needs.inputs[i].lead = std::max(*needs.inputs[i].lead, written - run.OldestNeededByte(i));
    }
  });

  std::vector<int64_t> first_held(stages.size());
  run.Play([&](int32_t s) {
    if (s == last || run.done(s) - first_held[s] < stages[s].capacity) return;
    first_held[s] = run.OldestNeeded(s);
    slid_bytes += (run.done(s) - first_held[s]) * stages[s].row_bytes;
  });
  LayOutScratch(*this);
  return true;
}

}  // namespace ingot
