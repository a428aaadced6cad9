#include "passes/import/tflite/options.h"

#include <absl/strings/str_split.h>
#include <flatbuffers/flexbuffers.h>

#include <algorithm>

#include "support/diagnostic.h"

namespace ingot::tflite {

OperatorOptions::OperatorOptions(const OperatorInfo& op, std::string_view names)
    : op_(op), names_(absl::StrSplit(std::string(names), ' ', absl::SkipEmpty())) {
  for (std::string& name : names_) {
    if (!name.ends_with('?')) continue;
    name.pop_back();
    settled_.insert(name);
  }
}

int OperatorOptions::Field(std::string_view name) {
  settled_.emplace(name);
  const auto found = std::find(names_.begin(), names_.end(), name);
  return found == names_.end() ? INT16_MAX : static_cast<int>(found - names_.begin());
}

const std::vector<uint8_t>& OperatorOptions::MapFor(const char* key) {
  settled_.emplace(key);
  if (!map_.empty()) return map_;
  std::vector<uint8_t> bytes(op_.custom_options.begin(), op_.custom_options.end()), verified;
  if (bytes.size() < 3 || !flexbuffers::VerifyBuffer(bytes.data(), bytes.size(), &verified) ||
      !flexbuffers::GetRoot(bytes).IsMap()) {
    Fail(code::kInvalidModel, "the operator's options are damaged");
  }
  return map_ = std::move(bytes);
}

double OperatorOptions::Number(const char* key, double fallback) {
  const flexbuffers::Reference value = flexbuffers::GetRoot(MapFor(key)).AsMap()[key];
  if (value.IsNull()) return fallback;
  if (!value.IsNumeric() && !value.IsBool())
    Fail(code::kInvalidModel, "the option '{}' must be a number", key);
  return value.AsDouble();
}

std::vector<std::string> OperatorOptions::Unread() const {
  std::vector<std::string> unread;
  for (const int field : op_.is_custom ? std::vector<int>() : op_.options.SetFields()) {
    if (field >= std::ssize(names_)) {
      unread.push_back(fmt::format("field {} of its options", field));
    } else if (!settled_.contains(names_[field])) {
      unread.push_back(fmt::format("the option '{}'", names_[field]));
    }
  }
  if (map_.empty()) return unread;
  const flexbuffers::TypedVector keys = flexbuffers::GetRoot(map_).AsMap().Keys();
  for (size_t i = 0; i < keys.size(); ++i) {
    // The converter copies TensorFlow's own annotations: those with an underscore, and the type.
    const std::string_view key = keys[i].AsKey();
    if (!key.starts_with('_') && key != "T" && !settled_.contains(key))
      unread.push_back(fmt::format("the option '{}'", key));
  }
  return unread;
}

}  // namespace ingot::tflite
