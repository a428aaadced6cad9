#include "client/cli/input_arguments.h"

#include <fmt/format.h>

#include <cctype>

#include "support/diagnostic.h"
#include "support/samples/listing.h"
#include "support/samples/npz.h"
#include "support/tensor_file.h"
#include "wire/pictures.h"

namespace ingot::cli {
namespace {

// Values hold no slash, and no dot before a letter other than an exponent's.
bool NamesAFile(const std::string& text) {
  std::error_code ignored;
  const std::string extension = Path(text).extension();
  return std::filesystem::exists(text, ignored) || text.find('/') != std::string::npos ||
         (extension.size() > 1 && std::isalpha(extension[1] & 0xFF) != 0 &&
          std::tolower(extension[1] & 0xFF) != 'e');
}

int64_t CountValues(std::string_view text) {
  const auto separates = [](char c) { return c == ',' || c == ' ' || c == '[' || c == ']'; };
  int64_t count = 0;
  for (size_t i = 0; i < text.size(); ++i)
    count += !separates(text[i]) && (i == 0 || separates(text[i - 1])) ? 1 : 0;
  return count;
}

class InputReader {
 public:
  InputReader(const CompiledModel& model, PictureOptions pictures)
      : model_(model), pictures_(std::move(pictures)) {}

  void Read(int index, const std::string& text) {
    const ModelPort& port = model_.inputs[index];
    const bool is_file = NamesAFile(text);
    try {
      given.tensors[index] =
          is_file ? FromFile(index, {text, "", Bytes(ReadFile(text))})
                  : ParseTensorValues(text, port.WithElements(CountValues(text)).type);
    } catch (const Error& error) {
      Diagnostic diagnostic = error.diagnostic();
      diagnostic.input = port.name;
      diagnostic.message = fmt::format("input '{}': {}", Printable(port.name), diagnostic.message);
      if (port.scale != 0 && diagnostic.code == code::kInvalidInput && !read_picture) {
        diagnostic.notes.push_back(
            fmt::format("it is quantised: give round(x / {}) + {} for a real x",
                        static_cast<float>(port.scale), port.zero_point));
      }
      throw Error(std::move(diagnostic));
    }
  }

  // A .npz file for all the inputs that have no value yet.
  void ReadArrays(const std::string& path) {
    std::vector<int> indices;
    std::vector<ModelPort> ports;
    for (int i = 0; i < model_.inputs.size(); ++i) {
      if (given.tensors.contains(i)) continue;
      indices.push_back(i);
      ports.push_back(model_.inputs[i]);
    }
    const std::vector<SampleFile> arrays = MatchFiles({{path, "", Bytes(ReadFile(path))}}, ports);
    for (size_t i = 0; i < arrays.size(); ++i) {
      given.tensors[indices[i]] = FromFile(indices[i], arrays[i]);
    }
  }

  GivenInputs given;
  bool read_picture = false;

 private:
  Tensor FromFile(int index, const SampleFile& file) {
    const ModelPort port =
        NamingFile(file.name, [&] { return FittedPort(file, model_.inputs[index], pictures_); });
    const std::string_view data = file.data.view();
    const DataKind kind = IsNpy(data) ? DataKind::kArray : DataKindOf(file.name);
    if (kind != DataKind::kRaw) {
      if (IsNpz(data)) return FromFile(index, MatchFiles({file}, {port})[0]);
      const bool is_picture = IsPictureFile(data) || kind == DataKind::kPicture;
      read_picture |= is_picture;
      // A sound that fits an input whose length varies is taken in one run.
      if (IsWavFile(data) && port.least_shape == model_.inputs[index].least_shape) {
        given.sounds[index] = NamingFile(file.name, [&] { return DecodeWav(data); });
      }
      if (is_picture || IsWavFile(data) || kind == DataKind::kSound ||
          kind == DataKind::kUnreadable) {
        return SampleStack({file}, {port}, pictures_).Stored(0)[0];
      }
    }
    return NamingFile(file.name, [&] {
      return kind == DataKind::kRaw     ? RawTensor(file.data, port.type)
             : kind == DataKind::kTable ? ParseTensorTable(data, port.type)
             : kind == DataKind::kArray ? ConvertTensor(ParseNpy(file.data), port.type)
                                        : ParseTensorFile(file.data, port.type);
    });
  }

  const CompiledModel& model_;
  const PictureOptions pictures_;
};

// The order of the command line and the files' own names must not disagree.
void RefuseSwappedFiles(const CompiledModel& model, const std::map<int, std::string>& by_order) {
  std::vector<std::string> stems;
  for (const auto& [index, text] : by_order) {
    stems.push_back(NamesAFile(text) ? Path(text).stem() : "");
  }
  const std::vector<int> named = PortsNamedBy(stems, model.inputs);
  size_t position = 0;
  for (const auto& [index, text] : by_order) {
    const int other = named[position++];
    if (other == index || !by_order.contains(other)) continue;
    throw Error(
        {.code = code::kInvalidInput,
         .message = fmt::format("'{}' is in the place of input '{}', but is named after '{}'", text,
                                model.inputs[index].name, model.inputs[other].name),
         .hint = "say which you mean, as in --input NAME=FILE"});
  }
}

// The input that `argument` starts by naming, or -1. Names and paths may both hold an equals sign.
int NamedInput(const CompiledModel& model, const std::string& argument) {
  int found = -1;
  for (int i = 0; i < model.inputs.size(); ++i) {
    const std::string& name = model.inputs[i].name;
    if (argument.starts_with(name + "=") &&
        (found < 0 || name.size() > model.inputs[found].name.size())) {
      found = i;
    }
  }
  std::error_code ignored;
  const size_t equals = argument.find('=');
  if (found >= 0 || equals == std::string::npos || std::filesystem::exists(argument, ignored)) {
    return found;
  }
  return model.InputIndex(argument.substr(0, equals));
}

}  // namespace

GivenInputs ReadInputArguments(Context& context, const CompiledModel& model,
                               const std::vector<std::string>& arguments,
                               const CompileFlags& flags) {
  // The values of a lone input may be spread over several arguments.
  if (model.inputs.size() == 1 && arguments.size() > 1 &&
      arguments.size() == model.inputs[0].type.elements()) {
    return ReadInputArguments(context, model, {fmt::format("{}", fmt::join(arguments, ","))},
                              flags);
  }
  std::map<int, std::string> texts;
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const int index = NamedInput(model, argument);
    if (index < 0) {
      unnamed.push_back(argument);
      continue;
    }
    const std::string& name = model.inputs[index].name;
    const size_t equals = argument.starts_with(name + "=") ? name.size() : argument.find('=');
    if (!texts.emplace(index, argument.substr(equals + 1)).second) {
      Fail(code::kInvalidInput, "input '{}' is given twice", Printable(name));
    }
  }
  if (arguments.size() > model.inputs.size()) {
    Fail(code::kInvalidInput, "too many inputs: the model takes {}, and got {}",
         model.inputs.size(), arguments.size());
  }
  const bool has_arrays = unnamed.size() == 1 && IsNpz(StartOfFile(unnamed[0])) &&
                          DataKindOf(unnamed[0]) != DataKind::kRaw;
  std::map<int, std::string> by_order;
  for (int next = 0; !has_arrays && by_order.size() < unnamed.size(); ++next) {
    if (!texts.contains(next)) by_order.emplace(next, unnamed[by_order.size()]);
  }
  RefuseSwappedFiles(model, by_order);
  texts.merge(by_order);

  InputReader reader(model, wire::PictureOptionsOf(flags.quantize.pictures()));
  for (const auto& [index, text] : texts) {
    context.own_files().AddInput(text);
    reader.Read(index, text);
  }
  if (has_arrays) {
    context.own_files().AddInput(unnamed[0]);
    reader.ReadArrays(unnamed[0]);
  }
  if (!reader.read_picture) flags.CheckPictureFlags();
  return std::move(reader.given);
}

}  // namespace ingot::cli
