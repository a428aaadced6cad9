#include "support/flags/settings_file.h"

#include <toml++/toml.h>

#include <algorithm>
#include <utility>

#include "support/diagnostic.h"

namespace ingot {
namespace {

std::string KeyOfFlag(std::string_view long_name) {
  std::string key(long_name.substr(long_name.find_first_not_of('-')));
  std::replace(key.begin(), key.end(), '-', '_');
  return key;
}

SettingsTable ConvertToml(const toml::node& node, std::string key, const Path& path) {
  using Kind = SettingsTable::Kind;
  SettingsTable value{.key = std::move(key),
                      .location = fmt::format("{}:{}", path.string(), node.source().begin.line),
                      .folder = path.parent_path(),
                      .kind = Kind::kText};
  if (const toml::table* table = node.as_table()) {
    value.kind = Kind::kTable;
    std::vector<std::pair<const toml::key*, const toml::node*>> rows;
    for (const auto& row : *table) rows.emplace_back(&row.first, &row.second);
    std::stable_sort(rows.begin(), rows.end(), [](const auto& a, const auto& b) {
      return a.first->source().begin < b.first->source().begin;
    });
    for (const auto& [name, item] : rows) {
      value.items.push_back(ConvertToml(*item, std::string(name->str()), path));
    }
  } else if (const toml::array* list = node.as_array()) {
    value.kind = Kind::kList;
    for (const toml::node& item : *list) value.items.push_back(ConvertToml(item, value.key, path));
  } else if (const auto* truth = node.as_boolean()) {
    value.kind = Kind::kBool;
    value.text = truth->get() ? "true" : "false";
  } else if (const auto* integer = node.as_integer()) {
    value.text = std::to_string(integer->get());
  } else if (const auto* real = node.as_floating_point()) {
    value.text = fmt::format("{}", real->get());
  } else if (const auto* text = node.as_string()) {
    value.text = text->get();
  } else {
    value.Refuse("a date or a time makes no sense here");
  }
  return value;
}

// In a placeholder such as "none|FILE|latest[:CLASS]", the words are not paths.
bool IsPathSetting(const std::string& placeholder, const std::string& text) {
  if (placeholder.find("|FILE|") == std::string::npos) {
    return placeholder.ends_with("FILE") || placeholder.ends_with("DIR");
  }
  const std::string choices = "|" + placeholder + "|", word = "|" + text.substr(0, text.find(':'));
  return choices.find(word + "|") == std::string::npos &&
         choices.find(word + "[") == std::string::npos;
}

void ApplySetting(const Flag& flag, const SettingsTable& value, const std::string& prefix = "") {
  if (value.kind == SettingsTable::Kind::kTable && flag.repeated) {
    for (const SettingsTable& item : value.items) ApplySetting(flag, item, prefix + item.key + "=");
    return;
  }
  std::string text = value.AsText();
  if (IsPathSetting(flag.placeholder, text) && !text.empty()) {
    // In a list of "NAME=FILE", only what follows the name is a path.
    const bool has_name = prefix.empty() && flag.placeholder.find('=') != std::string::npos;
    const size_t start = has_name ? text.find('=') + 1 : 0;
    text = text.substr(0, start) + (value.folder / text.substr(start)).string();
  }
  try {
    flag.Apply(prefix + text);
  } catch (const Error& error) {
    value.Refuse(KeyOfFlag(flag.long_name()) +
                 error.diagnostic().message.substr(flag.long_name().size()));
  }
}

}  // namespace

void SettingsTable::Refuse(std::string_view message, std::string hint) const {
  throw Error(Diagnostic{.code = code::kInvalidOption,
                         .message = fmt::format("{}: {}", location, message),
                         .hint = std::move(hint)});
}

std::string SettingsTable::AsText() const {
  if (kind == Kind::kTable) Refuse(fmt::format("'{}' cannot be a table", key));
  if (kind != Kind::kList) return text;
  std::vector<std::string> texts;
  for (const SettingsTable& item : items) texts.push_back(item.AsText());
  return fmt::format("{}", fmt::join(texts, ","));
}

std::vector<SettingsTable> SettingsTable::Take(std::string_view wanted) {
  const auto found = std::find_if(items.begin(), items.end(),
                                  [&](const SettingsTable& item) { return item.key == wanted; });
  if (found == items.end()) return {};
  SettingsTable value = std::move(*found);
  items.erase(found);
  if (value.kind == Kind::kList || value.kind == Kind::kTable) return std::move(value.items);
  return {std::move(value)};
}

void SettingsTable::Drop(std::string_view long_name) { Take(KeyOfFlag(long_name)); }

void SettingsTable::ApplyTo(const Flags& flags) const {
  if (kind != Kind::kTable) Refuse(fmt::format("'{}' must be a table", key));
  std::vector<std::string> keys;
  for (const Flag& flag : flags.all()) keys.push_back(KeyOfFlag(flag.long_name()));

  for (const SettingsTable& value : items) {
    const size_t index = std::find(keys.begin(), keys.end(), value.key) - keys.begin();
    if (index == keys.size()) {
      value.Refuse(fmt::format("unknown key '{}'", value.key),
                   fmt::format("the keys are {}", fmt::join(keys, ", ")));
    }
    const Flag& flag = flags.all()[index];
    if (flag.is_switch()) {
      if (value.kind != Kind::kBool) value.Refuse(value.key + " must be true or false");
      if (value.text == "true") flag.Apply("");
    } else if (flag.repeated && value.kind == Kind::kList) {
      for (const SettingsTable& item : value.items) ApplySetting(flag, item);
    } else {
      ApplySetting(flag, value);
    }
  }
}

SettingsTable ReadSettingsFile(const Path& path, const FileTree& tree) {
  try {
    return ConvertToml(toml::parse(tree.Text(path)), "", path);
  } catch (const toml::parse_error& error) {
    Fail(code::kInvalidOption, "{}:{}: {}", path.string(), error.source().begin.line,
         error.description());
  }
}

}  // namespace ingot
