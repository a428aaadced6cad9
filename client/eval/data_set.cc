#include "client/eval/data_set.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "support/diagnostic.h"
#include "support/table.h"
#include "support/tensor_file.h"
#include "support/text.h"

namespace ingot::eval {
namespace {

SampleStack LoadStack(const ListedSample& listed, const std::vector<ModelPort>& ports,
                      const PictureOptions& options) {
  std::vector<SampleFile> files;
  for (const auto& file : listed.files)
    files.push_back({file.path, file.port, Bytes(ReadFile(file.path))});
  return {files, ports, options};
}

// How many folders two files' paths have in common, counted from the files upwards.
int SharedFolders(const Path& a, const Path& b) {
  int shared = 0;
  for (Path x = a.parent_path(), y = b.parent_path();
       x.has_filename() && x.filename() == y.filename(); x = x.parent_path(), y = y.parent_path()) {
    ++shared;
  }
  return shared;
}

std::optional<int64_t> ClassNumber(std::optional<double> value) {
  if (!value || *value != std::trunc(*value) || std::abs(*value) > INT32_MAX) return std::nullopt;
  return static_cast<int64_t>(*value);
}

// Rows of CLASS or of NAME CLASS, whichever way round the file has them, and without its titles.
std::vector<TableRow> LabelRows(std::vector<TableRow> rows) {
  const auto is_number = [](const std::string& cell) { return ParseCell(cell).has_value(); };
  if (rows.empty()) return rows;
  for (TableRow& row : rows) {  // Remarks may follow the class.
    const auto last = std::find_if(row.rbegin(), row.rend() - 1, is_number);
    if (last != row.rend() - 1 && !is_number(row.front())) row.erase(last.base(), row.end());
  }
  const bool class_first = !is_number(rows.back().back()) && is_number(rows.back().front());
  for (TableRow& row : rows) {
    if (class_first) std::rotate(row.begin(), row.begin() + 1, row.end());
  }
  // Titles end in no number, or have another form than the last row.
  const auto first = std::ranges::find_if(rows, [&](const TableRow& row) {
    return is_number(row.back()) && (row.size() == 1) == (rows.back().size() == 1);
  });
  if (first != rows.end()) rows.erase(rows.begin(), first);
  if (rows.size() > 1 || rows[0].size() < 3 || !std::ranges::all_of(rows[0], is_number))
    return rows;
  std::vector<TableRow> column;
  for (const std::string& cell : rows[0]) column.push_back({cell});
  return column;
}

Diagnostic Unpaired(const ListedSample& sample, std::string_view lacks) {
  return {.code = code::kInvalidInput,
          .message = fmt::format("'{}' has no {}", sample.files[0].path.string(), lacks),
          .hint = "inputs and expected outputs pair by name, whatever their extensions"};
}

}  // namespace

DataSet::DataSet(const Path& inputs, const Path& expected, const Path& labels)
    : inputs_(ListSamples(inputs)), labels_path_(labels) {
  if (!labels.empty()) ReadLabels(labels);
  if (expected.empty()) return;
  is_directory(expected) ? PairByName(expected) : PairInOrder(inputs, expected);
}

void DataSet::PairInOrder(const Path& inputs, const Path& expected) {
  expected_ = ListSamples(expected, SampleRole::kOutput);
  if (expected_.size() != inputs_.size()) {
    Fail(code::kInvalidInput, "'{}' has {} samples, but '{}' has {}", inputs.string(),
         inputs_.size(), expected.string(), expected_.size());
  }
}

void DataSet::PairByName(const Path& expected) {
  constexpr size_t kMostReported = 10;
  std::map<std::string, ListedSample> by_name;
  for (const ListedSample& sample : ListSamples(expected, SampleRole::kOutput)) {
    by_name[sample.name] = sample;
  }
  std::vector<Diagnostic> unpaired;
  for (const ListedSample& input : inputs_) {
    auto pair = by_name.extract(input.name);
    if (!pair && input.name.starts_with("input_"))
      pair = by_name.extract("out" + input.name.substr(2));
    if (pair) expected_.push_back(pair.mapped());
    if (!pair)
      unpaired.push_back(
          Unpaired(input, fmt::format("expected output in '{}'", expected.string())));
  }
  for (const auto& [name, sample] : by_name) unpaired.push_back(Unpaired(sample, "input"));
  unpaired.resize(std::min(unpaired.size(), kMostReported));
  if (!unpaired.empty()) throw Error(std::move(unpaired));
}

void DataSet::ReadLabels(const Path& path) {
  const Bytes file(ReadFile(path));
  if (IsNpy(file.view())) {
    const Tensor array = NamingFile(path, [&] { return ParseNpy(file); });
    for (const double value : array.ToDoubles()) {
      const std::optional<int64_t> label = ClassNumber(value);
      if (!label || WithoutUnitAxes(array.shape()).size() > 1) {
        Fail(code::kInvalidInput,
             "'{}' is not one whole number per sample: give scores to --expected", path.string());
      }
      labels_in_order_.push_back(*label);
    }
    return;
  }
  for (const TableRow& row : LabelRows(SplitTable(DecodeText(file.view(), path.string())))) {
    const std::optional<int64_t> label = ClassNumber(ParseCell(row.back()));
    if (!label) {
      Fail(code::kInvalidInput, "'{}': '{}' is not the number of a class", path.string(),
           row.back());
    }
    std::string name = fmt::format("{}", fmt::join(row.begin(), row.end() - 1, " "));
    std::ranges::replace(name, '\\', '/');
    if (name.empty()) {
      labels_in_order_.push_back(*label);
    } else {
      labels_by_name_[Path(name).filename()].push_back({name, *label});
    }
  }
  if (!labels_in_order_.empty() && !labels_by_name_.empty()) {
    Fail(code::kInvalidInput, "'{}': some lines name a sample, and some do not", path.string());
  }
}

std::vector<Path> DataSet::files() const {
  std::vector<Path> paths;
  if (!labels_path_.empty()) paths.push_back(labels_path_);
  for (const std::vector<ListedSample>* samples : {&inputs_, &expected_}) {
    for (const ListedSample& sample : *samples) {
      for (const ListedSample::File& file : sample.files) paths.push_back(file.path);
    }
  }
  return paths;
}

std::optional<int64_t> DataSet::LabelOf(const Sample& sample, size_t position) const {
  if (labels_path_.empty()) return std::nullopt;
  if (position < labels_in_order_.size()) return labels_in_order_[position];
  const Path file = sample.file;
  for (const std::string& name : {sample.name, file.filename().string()}) {
    const auto lines = labels_by_name_.find(name);
    if (lines == labels_by_name_.end()) continue;
    // Folders tell equal names apart, as in "cats/1.png" and "dogs/1.png".
    std::map<int, std::set<int64_t>> by_likeness;
    for (const auto& [path, label] : lines->second) {
      by_likeness[SharedFolders(path, file)].insert(label);
    }
    const std::set<int64_t>& best = by_likeness.rbegin()->second;
    if (best.size() == 1) return *best.begin();
    Fail(code::kInvalidInput, "'{}' has several labels in '{}'", sample.file,
         labels_path_.string());
  }
  Fail(code::kInvalidInput, "'{}' has no label in '{}'", sample.file, labels_path_.string());
}

void DataSet::ForEach(const Scorer::Setup& model, const std::vector<ModelPort>& reference,
                      const std::function<void(Sample)>& visit) const {
  const PictureOptions shown = OutputPictureOptions(model.inputs, model.outputs, model.pictures);
  size_t position = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const std::string file = inputs_[i].files[0].path;
    const SampleStack inputs = LoadStack(inputs_[i], model.inputs, model.pictures);
    std::optional<SampleStack> unrounded, expected;
    if (!reference.empty()) unrounded = LoadStack(inputs_[i], reference, model.pictures);
    if (!expected_.empty()) expected = LoadStack(expected_[i], model.outputs, shown);
    if (expected && expected->size() != inputs.size()) {
      Fail(code::kInvalidInput, "'{}' holds {} samples, but '{}' holds {}", file, inputs.size(),
           expected_[i].files[0].path.string(), expected->size());
    }
    std::shared_ptr<const Sound> sound;
    if (inputs.size() > 1 && model.inputs.size() == 1 && DataKindOf(file) == DataKind::kSound) {
      sound = std::make_shared<Sound>(DecodeWav(ReadFile(file)));
    }
    for (int64_t index = 0; index < inputs.size(); ++index) {
      const std::string suffix = inputs.size() == 1 ? "" : fmt::format("#{}", index);
      Sample sample{inputs_[i].name + suffix, file, inputs.Stored(index)};
      sample.sound = sound;
      sample.window_end = (index + 1) * sample.inputs[0].elements();
      if (unrounded) sample.reference_inputs = unrounded->Stored(index);
      if (expected) sample.truth.outputs = expected->Real(index);
      sample.truth.label = LabelOf(sample, position++);
      visit(std::move(sample));
    }
  }
  if (position < labels_in_order_.size()) {
    Fail(code::kInvalidInput, "'{}' has {} labels for {} samples", labels_path_.string(),
         labels_in_order_.size(), position);
  }
}

}  // namespace ingot::eval
