#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "codegen/package/link_parts.h"
#include "driver/kernel_identity.h"
#include "support/bytes.h"
#include "support/diagnostic.h"
#include "support/digest.h"
#include "support/file_sink.h"
#include "support/memo.h"

namespace ingot {

struct Knob;

// A cache key whose parts have names, so that a miss can be explained.
struct KernelKey {
  std::vector<std::pair<std::string, std::string>> parts;

  Digest digest() const;
};

struct TunedSchedule {
  std::map<std::string, int64_t> schedule;  // A choice for each knob.
  double cost_ratio = 1;                    // To the emitter's preferred schedule, as measured.
};

// What a compile needs from its surroundings. Arguments and results are plain data (see
// support/plain_data.h), so the two may be in different processes. Called from the compiling thread
// only. This class is itself the host that has nothing to offer.
class CompilerHost : public Memo {
 public:
  // Called often, with the name of the stage at work. Throw an Error from it to cancel.
  virtual void Checkpoint(std::string_view /*stage*/) {}

  // A file that the model names (ONNX external data), relative to the model's folder, or nothing
  // if it does not exist. `path` is already known to stay inside that folder.
  virtual std::optional<Bytes> ReadFile(const std::string& /*path*/) { return std::nullopt; }

  // The cache of lowered kernels, whose values mean nothing to the host.
  virtual std::optional<Bytes> FindKernel(const KernelKey& /*key*/) { return std::nullopt; }
  virtual void StoreKernel(const KernelKey& /*key*/, std::string_view /*value*/) {}

  // The schedules that tuning found faster than the preferred one, best first. Asked only about
  // kernels that have knobs.
  virtual std::vector<TunedSchedule> TunedSchedules(const KernelIdentity& /*kernel*/,
                                                    const std::vector<Knob>& /*knobs*/) {
    return {};
  }

  // The flash that each piece takes once it is built. Asked only if the options want link parts.
  virtual std::vector<int64_t> CodeBytes(const std::vector<LinkParts::Piece>& /*pieces*/) {
    Fail(code::kInternal, "this host has no C compiler");
  }

  // Calibration. The sink takes the C of a model called "probe", which replaces any earlier one.
  // A run takes the bytes of all its inputs, and gives those of all its outputs.
  virtual FileSink& NewProbe() { Fail(code::kInternal, "this host cannot calibrate"); }
  virtual Bytes RunProbe(std::string_view /*inputs*/, const std::string& /*stage*/) {
    Fail(code::kInternal, "this host cannot calibrate");
  }
};

}  // namespace ingot
