#include "daemon/requests/provenance.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "wire/convert.h"

namespace ingot {

std::string ProvenanceOf(const v1::File& model, v1::CompileOptions options,
                         const std::vector<KernelUse>& kernels) {
  nlohmann::json made_by = {{"ingot", INGOT_VERSION},
                            {"compiler_sha256", CompilerId()},
                            {"model_sha256", wire::DigestOf(model).Hex()}};
  // There may be thousands of these.
  if (options.has_quantization()) {
    Hasher samples;
    for (const v1::Sample& sample : options.quantization().calibration())
      samples.Field(wire::Canonical(sample));
    made_by["calibration_sha256"] = samples.Finish().Hex();
    options.mutable_quantization()->clear_calibration();
  }
  // Equal schedules make equal files, whether the team's records or a log gave them.
  if (const auto tuned = std::ranges::count(kernels, KernelUse::kTuned, &KernelUse::tuning))
    made_by["tuned_kernels"] = tuned;
  options.clear_tuning();
  options.clear_tuning_log();
  options.clear_runtime();
  options.clear_update_of();

  google::protobuf::util::JsonPrintOptions style;
  style.preserve_proto_field_names = true;
  std::string text;
  if (MessageToJsonString(options, &text, style).ok())
    made_by["options"] = nlohmann::json::parse(text);
  return made_by.dump();
}

}  // namespace ingot
