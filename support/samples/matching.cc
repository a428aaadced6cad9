// Which of a sample's files is for which port.

#include <algorithm>
#include <cctype>

#include "support/diagnostic.h"
#include "support/samples/listing.h"
#include "support/samples/npz.h"
#include "support/samples/samples.h"
#include "support/tensor_file.h"
#include "support/text.h"

namespace ingot {
namespace {

// In lower case, with each word between single spaces: file systems do not take every name.
std::string SpacedWords(std::string_view name) {
  std::string words = " ";
  for (const char letter : LowerCase(name) + " ") {
    if (std::isalnum(letter & 0xff) != 0 || (letter & 0x80) != 0) {
      words += letter;
    } else if (words.back() != ' ') {
      words += ' ';
    }
  }
  return words;
}

// Whether it only gives a position, as "input_1", "output_3_0" and "arr_0" do.
bool IsNumberedName(std::string_view name) {
  const std::string_view word = name.substr(0, name.find('_'));
  return (word == "input" || word == "output" || word == "arr") && word != name &&
         name.find_first_not_of("_0123456789", word.size()) == std::string_view::npos;
}

bool IsCalled(const ModelPort& port, std::string_view name) {
  return !name.empty() && (port.name == name || port.signature_name == name);
}

// The one port of that name, or else the one with the longest name that is among its words.
int PortNamedBy(const std::string& name, const std::vector<ModelPort>& ports) {
  const std::string words = SpacedWords(name);
  int best = -1;
  size_t longest = 2;  // More than that of no words.
  for (int i = 0; i < std::ssize(ports); ++i) {
    if (IsCalled(ports[i], name)) return i;
    for (const std::string& own :
         {SpacedWords(ports[i].name), SpacedWords(ports[i].signature_name)}) {
      if (words.find(own) == std::string::npos || own.size() < longest) continue;
      best = own.size() > longest || best == i ? i : -1;
      longest = own.size();
    }
  }
  return best;
}

// Each array of a .npz file as a file of its own. If every port has one, the others are left out.
std::vector<SampleFile> Unpacked(const SampleFile& file, const std::vector<ModelPort>& ports) {
  std::vector<SampleFile> all, named;
  for (const auto& [name, array] : ParseNpz(file.data)) {
    all.push_back(
        {fmt::format("{}:{}", file.name, name), file.port, Bytes(FormatNpy(array)), name});
    const auto has_name = [&name = name](const ModelPort& port) { return IsCalled(port, name); };
    if (std::any_of(ports.begin(), ports.end(), has_name)) {
      named.emplace_back(all.back()).port = name;
    }
  }
  return named.size() == ports.size() ? named : all;
}

bool IsArrayOfOtherSize(const SampleFile& file, const ModelPort& port) {
  if (!IsNpy(file.data.view()) || port.least_shape || port.type.elements() == 0) return false;
  return NamingFile(file.name, [&] { return ParseNpy(file.data); }).elements() %
             port.type.elements() !=
         0;
}

// Gives a port to each file that has none, but is named after one.
void AssignByName(std::vector<SampleFile>& files, const std::vector<ModelPort>& ports) {
  std::vector<std::string> names;
  for (const SampleFile& file : files) {
    if (!file.port.empty()) {
      names.push_back(file.port);
    } else if (!file.array.empty()) {
      names.push_back(file.array);
    } else {
      // Our own outputs are numbered by position, whatever the model calls them.
      const std::string stem = Path(file.name).stem();
      const bool is_ours = stem.starts_with("output_") && IsOwnNpy(file.data.view());
      names.push_back(is_ours && IsNumberedName(stem) ? "" : stem);
    }
  }
  const std::vector<int> named = PortsNamedBy(names, ports);
  // Keras also numbers its signatures' outputs, in another order. Sizes may show which is meant.
  for (size_t i = 0; i < files.size() && std::ranges::all_of(names, IsNumberedName); ++i) {
    if (named[i] >= 0 && IsArrayOfOtherSize(files[i], ports[named[i]])) return;
  }
  for (size_t i = 0; i < files.size(); ++i) {
    if (files[i].port.empty() && named[i] >= 0) files[i].port = ports[named[i]].name;
  }
}

}  // namespace

std::vector<int> PortsNamedBy(const std::vector<std::string>& names,
                              const std::vector<ModelPort>& ports) {
  std::vector<int> claims;
  claims.reserve(names.size());
  for (const std::string& name : names) claims.push_back(PortNamedBy(name, ports));
  std::vector<int> named = claims;
  for (size_t i = 0; i < named.size(); ++i) {
    const bool is_contested = std::ranges::count(claims, claims[i]) > 1;
    if (named[i] >= 0 && is_contested && !IsCalled(ports[named[i]], names[i])) named[i] = -1;
  }
  // Files input_0 and input_1 are in order for Keras's inputs input_1 and input_2.
  if (std::ranges::all_of(names, IsNumberedName) && std::ranges::count(named, -1) > 0) {
    named.assign(named.size(), -1);
  }
  return named;
}

std::vector<SampleFile> MatchFiles(const std::vector<SampleFile>& given,
                                   const std::vector<ModelPort>& ports) {
  std::vector<SampleFile> files;
  for (const SampleFile& file : given) {
    const bool packed = DataKindOf(file.name) != DataKind::kRaw && IsNpz(file.data.view());
    for (SampleFile& each : packed ? NamingFile(file.name, [&] { return Unpacked(file, ports); })
                                   : std::vector{file}) {
      files.push_back(std::move(each));
    }
  }
  if (files.size() != ports.size() || ports.empty()) {
    throw Error(
        {.code = code::kInvalidInput,
         .message = fmt::format("the sample of '{}' has {} tensors, but the model has {}",
                                given.empty() ? "" : given[0].name, files.size(), ports.size()),
         .hint = "a sample is one file, one line of a list, or one subfolder"});
  }
  AssignByName(files, ports);
  std::vector<SampleFile> matched;
  for (const ModelPort& port : ports) {
    auto file =
        std::ranges::find_if(files, [&](const SampleFile& f) { return IsCalled(port, f.port); });
    if (file == files.end()) file = std::ranges::find(files, "", &SampleFile::port);
    if (file == files.end()) {
      Fail(code::kInvalidInput, "'{}' is given for '{}', but '{}' has no file", files[0].name,
           files[0].port, port.name);
    }
    matched.push_back(*file);
    files.erase(file);
  }
  return matched;
}

}  // namespace ingot
