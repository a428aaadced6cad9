#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/records/record.h"
#include "daemon/tuning/jobs/device_link.h"
#include "support/diagnostic.h"
#include "support/tensor.h"

// Checking and timing programs beside their default, on one of the farm's devices.
namespace ingot::tuning {

inline constexpr char kMeasurementFailed[] = "measurement-failed";

// The output folder of a compiled model, whole or of one kernel.
struct Contestant {
  std::string name;
  std::map<std::string, cache::Blob> files;
};

// What all contestants of a comparison take and give.
struct Exercise {
  std::vector<Tensor> inputs;
  std::vector<TensorType> outputs;
};

// One device, for as many loads as a comparison needs.
struct DeviceAccess {
  v1::Device device;
  std::function<std::unique_ptr<DeviceLink>(const TrialProgram&, const FarmCheckpoint&)> load;
  FarmCheckpoint checkpoint;
};

struct ComparisonPlan {
  int rounds = 1;              // On a device that counts instructions there is always one.
  bool drop_laggards = false;  // Stop timing those that are far behind.
  size_t layers = 0;           // If not zero: how many there are, and each is timed too.
  std::chrono::milliseconds timeout;
};

// The least costs of a few runs in a row.
struct Round {
  int64_t total = 0;
  std::vector<int64_t> layers;
};

struct Measurement {
  Record::Outcome outcome = Record::OUTCOME_OK;
  v1::CostUnit unit = v1::COST_UNIT_UNSPECIFIED;
  // As many of the one as of the other. Both are empty for a failure.
  std::vector<Round> rounds;
  std::vector<Round> default_rounds;
};

// Builds the contestants into one program, checks each one's outputs against those of the first,
// which is the default, and times them in turns. The result has one entry for each, the default
// too.
//
// A contestant is blamed only for a failure that it repeats, on a device where the default works.
// If the default fails, this throws `measurement-failed`. It also throws if it is interrupted.
std::vector<Measurement> Compare(const DeviceAccess& access,
                                 const std::vector<Contestant>& contestants,
                                 const Exercise& exercise, const ComparisonPlan& plan);

// Whether `error` says nothing about the device or the code: the worker or the job went away.
bool IsInterruption(const Error& error);

// Integers must be equal. Floats may differ as sums in another order do.
bool OutputsAgree(const Tensor& actual, const Tensor& expected);

}  // namespace ingot::tuning
