#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/eval/scorer.h"
#include "support/samples/listing.h"
#include "support/samples/wav.h"

namespace ingot::eval {

struct Sample {
  std::string name;  // A plain file name.
  std::string file;  // Its first input, for errors.
  std::vector<Tensor> inputs;
  std::vector<Tensor> reference_inputs;
  Truth truth;
  // If its first input is a window of a longer recording: that, and where the window ends.
  std::shared_ptr<const Sound> sound;
  int64_t window_end = 0;
};

// Inputs, paired by name with expected outputs and labels.
class DataSet {
 public:
  // `expected` and `labels` may be empty. Reads no sample yet, but throws if one lacks its pair.
  DataSet(const Path& inputs, const Path& expected, const Path& labels);

  bool has_outputs() const { return !expected_.empty(); }
  // Every sample's files, and the labels.
  std::vector<Path> files() const;
  // Reads one sample at a time: for the model, and for the float model that has the inputs
  // `reference`, if there are any.
  void ForEach(const Scorer::Setup& model, const std::vector<ModelPort>& reference,
               const std::function<void(Sample)>& visit) const;

 private:
  void PairByName(const Path& expected);
  // For one file, or a list of them.
  void PairInOrder(const Path& inputs, const Path& expected);
  void ReadLabels(const Path& path);
  std::optional<int64_t> LabelOf(const Sample& sample, size_t position) const;

  std::vector<ListedSample> inputs_;
  std::vector<ListedSample> expected_;  // None, or one per input.
  Path labels_path_;
  std::vector<int64_t> labels_in_order_;
  struct NamedLabel {
    Path path;
    int64_t label;
  };
  std::map<std::string, std::vector<NamedLabel>> labels_by_name_;  // By the path's last part.
};

}  // namespace ingot::eval
