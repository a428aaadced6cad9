#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "devices/load/load.h"
#include "driver/stages.h"
#include "passes/ir/build.h"

// Compiles graphs that tests build, runs their C and compares it with the interpreter. No daemon.
namespace ingot::test {

// Seeded tensors. Integers cover [low, high], and floats [low, high).
class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  int64_t Int(int64_t low, int64_t high);
  double Real(double low, double high);
  Tensor Values(const TensorType& type, double low, double high);
  // The whole range of 8- and 16-bit integers, and small values of other types.
  Tensor Values(const TensorType& type);
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Int(0, static_cast<int64_t>(choices.size()) - 1)];
  }

 private:
  std::mt19937_64 engine_;
};

// The builder's graph as a model, with ports "input0", "output0" and so on. The last inputs and
// outputs are those of `states`.
Model ModelOf(const Builder& b, const std::vector<Value>& outputs,
              std::vector<Constant> states = {});

// Keeps files in memory, and lowers every kernel.
class MemoryHost : public CompilerHost, public FileSink {
 public:
  std::optional<Bytes> ReadFile(const std::string& path) override;
  void StoreKernel(const KernelKey& key, std::string_view) override {
    keys.push_back(key.digest());
  }
  std::vector<TunedSchedule> TunedSchedules(const KernelIdentity& kernel,
                                            const std::vector<Knob>& knobs) override;
  void Write(const std::string& name, const std::function<void(const Append&)>& produce) override;

  void SaveTo(const Path& folder) const;

  std::map<std::string, std::string> files;
  std::vector<Digest> keys;  // Of the kernels lowered.
  std::function<void(const Emitter&, const std::vector<Knob>&, Settings&)> choose_schedule;
};

// Lowers and packages `model` into `host`.
CompilerResult Compile(const Model& model, const CompilerOptions& options, MemoryHost& host);

// Integers must be equal, and floats within `tolerance` times (1 + |expected|).
testing::AssertionResult TensorsMatch(const std::vector<Tensor>& actual,
                                      const std::vector<Tensor>& expected, double tolerance);

struct Check {
  CompilerOptions compiler;
  // -Wall -Wextra -Werror are added, and for the target `c`, -std=c99 -pedantic.
  RunnerOptions runner;
  std::function<void(const Emitter&, const std::vector<Knob>&, Settings&)> choose_schedule;
  double tolerance = 1e-4;
  int runs = 1;  // Per model, on new random inputs each time.
  uint32_t seed = 1;
};

struct Checked {
  const std::vector<LayerReport>& layers() const { return result.report.programs[0].layers; }

  CompilerResult result;
  RunCost cost;  // Of the last run.
};

// Builds all of `models` into one program, which is far quicker than one each, and expects each to
// give the interpreter's outputs. With INGOT_KEEP=DIR set, the sources are left in that folder.
std::vector<Checked> ExpectMatchInterpreter(const std::vector<Model>& models,
                                            const Check& check = {});

}  // namespace ingot::test
