#include "passes/import/sensor/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>

#include "support/diagnostic.h"

namespace ingot::sensor {
namespace {

std::vector<std::pair<std::string, std::string>> SettingPairs(std::string_view text) {
  std::vector<std::pair<std::string, std::string>> pairs;
  std::string plain = absl::AsciiStrToLower(std::string(text));
  std::erase(plain, ' ');
  std::ranges::replace(plain, '_', '-');
  for (const auto part : absl::StrSplit(plain, ',', absl::SkipEmpty()))
    pairs.push_back(absl::StrSplit(part, absl::MaxSplits('=', 1)));
  return pairs;
}

}  // namespace

FlagSettings::FlagSettings(std::string_view flag, std::string_view text,
                           const std::vector<Preset>& presets)
    : flag_(flag) {
  const auto given = SettingPairs(text);
  if (!given.empty()) kind_ = given[0].first;
  std::vector<std::string> names;
  for (const Preset& preset : presets) names.emplace_back(preset.kind);
  const auto preset = std::ranges::find(presets, kind_, &Preset::kind);
  Require(preset != presets.end(), fmt::format("there is no kind '{}'", kind_),
          fmt::format("the kinds are {}", fmt::join(names, ", ")));
  for (auto& [name, value] : SettingPairs(preset->settings)) values_[name] = std::move(value);
  names.clear();
  for (const auto& [name, value] : values_) names.push_back(name);
  for (size_t i = 1; i < given.size(); ++i) {
    Require(values_.contains(given[i].first),
            fmt::format("{} has no setting '{}'", kind_, given[i].first),
            fmt::format("its settings are {}", fmt::join(names, ", ")));
    values_[given[i].first] = given[i].second;
  }
}

std::string_view FlagSettings::Choice(const std::string& name,
                                      std::initializer_list<std::string_view> choices) const {
  const auto* choice = std::ranges::find(choices, Text(name));
  Require(choice != choices.end(), fmt::format("{} is '{}', but must be one of {}", name,
                                               Text(name), fmt::join(choices, ", ")));
  return *choice;
}

std::vector<double> FlagSettings::Numbers(const std::string& name) const {
  std::vector<double> numbers;
  for (const auto part : absl::StrSplit(Text(name), absl::ByAnyChar(":x"))) {
    double& number = numbers.emplace_back();
    Require(absl::SimpleAtod(part, &number) && std::isfinite(number),
            fmt::format("{} is '{}', but must be a number", name, Text(name)));
  }
  return numbers;
}

double FlagSettings::Number(const std::string& name) const {
  const std::vector<double> numbers = Numbers(name);
  Require(numbers.size() == 1, name + " must be one number");
  return numbers[0];
}

std::vector<int64_t> FlagSettings::Counts(const std::string& name) const {
  constexpr double kLargest = 1 << 24;
  std::vector<int64_t> counts;
  for (const double number : Numbers(name)) {
    Require(number >= 0 && number <= kLargest && number == std::floor(number),
            fmt::format("{} must be a whole number from 0 to {}", name, kLargest));
    counts.push_back(static_cast<int64_t>(number));
  }
  return counts;
}

int64_t FlagSettings::Count(const std::string& name) const {
  Number(name);
  return Counts(name)[0];
}

void FlagSettings::Require(bool holds, std::string_view problem, std::string_view hint) const {
  if (holds) return;
  throw Error({.code = code::kInvalidOption,
               .message = fmt::format("{}: {}", flag_, problem),
               .hint = std::string(hint)});
}

}  // namespace ingot::sensor
