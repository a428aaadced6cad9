#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::sensor {

// A kind of front end or camera, and its settings as "NAME=VALUE,...". A later one wins.
struct Preset {
  std::string_view kind;
  std::string settings;
};

// The value of a flag, "KIND,NAME=VALUE,...". All that is wrong with it throws `invalid-option`.
class FlagSettings {
 public:
  // The kind's preset names every setting that the text may.
  FlagSettings(std::string_view flag, std::string_view text, const std::vector<Preset>& presets);

  const std::string& kind() const { return kind_; }
  const std::string& Text(const std::string& name) const { return values_.at(name); }
  std::string_view Choice(const std::string& name,
                          std::initializer_list<std::string_view> choices) const;
  bool IsOn(const std::string& name) const { return Choice(name, {"on", "off"}) == "on"; }
  // Between colons, or in a size between x's.
  std::vector<double> Numbers(const std::string& name) const;
  double Number(const std::string& name) const;
  std::vector<int64_t> Counts(const std::string& name) const;
  int64_t Count(const std::string& name) const;

  void Require(bool holds, std::string_view problem, std::string_view hint = "") const;

 private:
  std::string flag_, kind_;
  std::map<std::string, std::string> values_;
};

}  // namespace ingot::sensor
