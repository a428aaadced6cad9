#include "driver/layer_numbers.h"

#include <algorithm>

#include "driver/stages.h"

namespace ingot {
namespace {

bool IsLayerNumber(const std::string& name) {
  return name.size() > 1 && name.size() < 10 && name[0] == '#' &&
         name.find_first_not_of("0123456789", 1) == std::string::npos;
}

// The model's nodes in that layer, in order.
std::vector<std::string> NodesOfLayer(const Program& program, const std::string& name) {
  const size_t number = std::stoul(name.substr(1));
  if (number >= program.groups.size()) {
    throw Error({.code = code::kInvalidOption,
                 .message = fmt::format("there is no layer #{}: the model has {}", number,
                                        program.groups.size()),
                 .hint = "`ingot inspect` numbers them from 0"});
  }
  std::vector<std::string> nodes;
  for (const Node& node : program.groups[number].nodes) {
    if (!node.origin.empty()) nodes.push_back(node.origin);
  }
  if (nodes.empty()) Fail(code::kInvalidOption, "layer #{} computes no node of the model", number);
  return nodes;
}

}  // namespace

CompilerOptions ResolveLayerNumbers(const Bytes& file, CompilerOptions options,
                                    CompilerHost& host) {
  const bool cuts = std::ranges::any_of(options.model.cut_at, IsLayerNumber);
  std::vector<std::string> floats;
  if (options.quantization) {
    std::vector<std::string>& kept = options.quantization->method.keep_float;
    std::ranges::copy_if(kept, std::back_inserter(floats), IsLayerNumber);
    std::erase_if(kept, IsLayerNumber);
  }
  if (!cuts && floats.empty()) return options;

  CompilerOptions whole = options;
  if (cuts) whole.model.cut_at.clear();
  DiscardingSink nowhere;
  Compilation c(whole, host, nowhere);
  ImportedModel model =
      ImportStage(file, whole.shapes.empty() ? LabelledShapes{} : whole.shapes[0], c);
  std::map<std::string, std::string> results = std::move(model.node_results);
  const auto compiled = LowerStage(RewriteStage(QuantizeStage(std::move(model), c), c), c);
  for (std::string& cut : options.model.cut_at) {
    if (IsLayerNumber(cut)) cut = results[NodesOfLayer(compiled->program, cut).back()];
  }
  for (const std::string& number : floats) {
    std::ranges::copy(NodesOfLayer(compiled->program, number),
                      std::back_inserter(options.quantization->method.keep_float));
  }
  return options;
}

}  // namespace ingot
