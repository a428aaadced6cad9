#pragma once

#include <string>
#include <utility>
#include <vector>

#include "client/eval/scorer.h"
#include "html/html.h"

namespace ingot::eval {

std::string FormatScore(std::string_view metric, double score);

// One HTML file that needs no other: the overall scores, and each sample's beside its pictures.
class Page {
 public:
  using Pictures = std::vector<std::pair<std::string, Picture>>;  // With their captions.

  explicit Page(std::vector<std::string> metrics) : metrics_(std::move(metrics)) {}

  // False once the page is as large as a browser takes with ease. Later samples have scores only.
  bool wants_pictures() const;
  void AddSample(const std::string& name, const Scores& scores, const Pictures& pictures);
  // Below the table, as far as there is room for pictures.
  void AddPlot(const std::string& caption, const Html& plot);
  std::string Finish(const std::string& title, const std::string& subtitle,
                     const Scores& overall) const;

 private:
  Html Row(const std::string& name, const Scores& scores, const Html& figures) const;

  std::vector<std::string> metrics_;
  Html rows_, plots_;
  size_t picture_bytes_ = 0;
};

}  // namespace ingot::eval
