#include "client/eval/page.h"

#include <openssl/evp.h>

namespace ingot::eval {
namespace {

constexpr size_t kMostPictureBytes = size_t{64} << 20;

std::string Base64(const std::string& data) {
  std::string text((data.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(data.data()),
                              static_cast<int>(data.size())));
  return text;
}

}  // namespace

std::string FormatScore(std::string_view metric, double score) {
  if (metric == "psnr") return fmt::format("{:.3f} dB", score);
  if (metric.starts_with("top")) return fmt::format("{:.2f}%", 100 * score);
  return metric == "max_error" ? fmt::format("{:.4g}", score) : fmt::format("{:.5f}", score);
}

bool Page::wants_pictures() const { return picture_bytes_ < kMostPictureBytes; }

Html Page::Row(const std::string& name, const Scores& scores, const Html& figures) const {
  Html cells;
  for (const std::string& metric : metrics_) {
    cells += Html("<td>{}</td>", FormatScore(metric, scores.at(metric)));
  }
  return Html("<tr><th>{}</th>{}<td class=\"pictures\">{}</td></tr>\n", name, cells, figures);
}

void Page::AddSample(const std::string& name, const Scores& scores, const Pictures& pictures) {
  Html figures;
  for (const auto& [caption, picture] : pictures) {
    const std::string data = Base64(EncodePng(picture));
    picture_bytes_ += data.size();
    figures += Html(
        "<figure><img alt=\"{0}\" src=\"data:image/png;base64,{1}\">"
        "<figcaption>{0}</figcaption></figure>",
        caption, data);
  }
  rows_ += Row(name, scores, figures);
}

void Page::AddPlot(const std::string& caption, const Html& plot) {
  constexpr size_t kUsualPlotBytes = 64 << 10;
  if (!wants_pictures()) return;
  picture_bytes_ += kUsualPlotBytes;
  plots_ += Html("<figure>{}<figcaption>{}</figcaption></figure>\n", plot, caption);
}

std::string Page::Finish(const std::string& title, const std::string& subtitle,
                         const Scores& overall) const {
  Html heads;
  for (const std::string& metric : metrics_) heads += Html("<th>{}</th>", metric);
  return Html(
             "<h1>{}</h1>\n<p>{}</p>\n<table>\n<tr><th>sample</th>{}<th></th></tr>\n{}{}</"
             "table>\n{}",
             title, subtitle, heads, Row("all", overall, {}), rows_, plots_)
      .AsPage(title);
}

}  // namespace ingot::eval
