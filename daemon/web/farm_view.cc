#include "daemon/web/farm_view.h"

#include <algorithm>
#include <cmath>

#include "daemon/service/daemon.h"

namespace ingot {
namespace {

constexpr size_t kMostCurves = 12;

Html WorkerTable(const std::vector<v1::Device>& devices) {
  HtmlTable table("nttttwn", {"id", "device", "host", "class", "labels", "state", "leases"});
  for (const v1::Device& device : devices) {
    table.AddRow(device.id(), device.device(), device.hostname(), device.device_class(),
                 fmt::to_string(fmt::join(device.labels(), ", ")), device.busy() ? "busy" : "idle",
                 device.leases());
  }
  return table.Finish("No worker lends this team a device.");
}

std::string_view StateOfJob(const v1::TuningJob& job) {
  switch (job.state()) {
    case v1::TuningJob::STATE_RUNNING:
      return "running";
    case v1::TuningJob::STATE_DONE:
      return "done";
    case v1::TuningJob::STATE_CANCELLED:
      return "cancelled";
    default:
      return "failed";
  }
}

// The share of the time saved, over the trials spent.
Html TuningCurve(const v1::TuningJob& job) {
  constexpr double kLeft = 40;
  constexpr double kRight = 350;
  constexpr double kTop = 10;
  constexpr double kBottom = 150;
  double top_gain = 0.1;
  int64_t trials = std::max<int64_t>(job.trials(), 1);
  for (const v1::TuningJob::Point& point : job.curve()) {
    top_gain = std::max(top_gain, std::ceil(point.gain() * 10) / 10);
    trials = std::max(trials, point.trials());
  }
  const auto y = [&](double gain) {
    return kBottom - (kBottom - kTop) * std::max(gain, 0.0) / top_gain;
  };

  Html picture;
  for (const double gain : {0.0, top_gain / 2, top_gain}) {
    picture += Html(R"(<path class="grid" d="M{0} {1:.1f}H{2}"/>)"
                    R"(<text x="{0}" y="{1:.1f}" dx="-6" dy="4" text-anchor="end">{3:.0f}%</text>)",
                    kLeft, y(gain), kRight, gain * 100);
  }
  std::string path = fmt::format("M{} {}", kLeft, kBottom);
  for (const v1::TuningJob::Point& point : job.curve()) {
    const double share = static_cast<double>(point.trials()) / static_cast<double>(trials);
    path += fmt::format("H{:.1f}V{:.1f}", kLeft + (kRight - kLeft) * share, y(point.gain()));
  }
  picture += Html(R"(<path class="curve" d="{0}H{1}"/>)"
                  R"(<text x="{1}" y="{2}" text-anchor="end">{3} trials</text>)",
                  path, kRight, kBottom + 16, job.trials());
  return Html(R"(<figure><b>{} for {}</b><svg viewBox="0 0 360 172" role="img" )"
              R"(aria-label="Time saved over trials">{}</svg>)"
              "<figcaption>Job {}, {}: {:.1f}% of the time saved. "
              "The curve shows estimates.</figcaption></figure>\n",
              job.options().name(), job.options().target(), picture, job.id(), StateOfJob(job),
              job.gain() * 100);
}

Html TuningCurves(Daemon& daemon, const std::string& team) {
  try {
    const std::vector<v1::TuningJob> jobs = daemon.tuner.Jobs(team);
    if (jobs.empty()) return Html("<p class=\"faint\">This team has tuned nothing.</p>\n");
    Html curves;
    for (size_t i = 1; i <= std::min(jobs.size(), kMostCurves); ++i) {
      curves += TuningCurve(jobs[jobs.size() - i]);
    }
    return Html("<div class=\"charts\">{}</div>\n", curves);
  } catch (const Error& error) {
    return Html("<p class=\"refused\">{}</p>\n", error.what());
  }
}

}  // namespace

Html FarmView(Daemon& daemon, const std::string& team) {
  if (daemon.coordinator) {
    return Html(
        "<h2>Workers and tuning</h2>\n<p class=\"faint\">These are on the page of the "
        "coordinator, {}.</p>\n",
        daemon.coordinator->endpoint().address());
  }
  return Html("<h2>Workers</h2>\n{}<h2>Tuning</h2>\n{}", WorkerTable(daemon.workers.List(team)),
              TuningCurves(daemon, team));
}

}  // namespace ingot
