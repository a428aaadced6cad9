#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "daemon/requests/emit.h"
#include "passes/quantize/quantize.h"
#include "support/samples/samples.h"

namespace ingot {

// The `quantization` of one build's options: its samples, and the runs that calibrate on them.
class Quantizer {
 public:
  // Checks the options, and gets each sample's files through `load`.
  Quantizer(const v1::CompileOptions& options, const BuildResources& resources,
            Requester& requester, const std::function<Bytes(const v1::File&)>& load);

  // As CompilerOptions::quantize.
  Model Quantize(Model model, const quantize::NodeTypes& types, const std::string& name,
                 std::vector<Diagnostic>& notes);
  // Adds to the compile's report, outputs and work.
  void Finish(const EmitContext& context) const;

 private:
  void RunSamples(const Model& probe, const std::function<void(std::vector<Tensor>)>& take);

  const BuildResources& resources_;
  Requester& requester_;
  quantize::Options options_;
  PictureOptions pictures_;
  std::vector<std::vector<SampleFile>> samples_;

  int sample_count_ = 0;  // With each stack's samples counted.
  int runs_ = 0, uncached_runs_ = 0;
  std::vector<quantize::LayerError> layers_;
  std::map<std::string, std::string> exports_;  // By file name.
};

// For the row of "qdq" among the kinds to emit. Throws unless the options quantise.
std::string QdqIdentity(const BuildResources& resources, const v1::CompileOptions& options);

}  // namespace ingot
