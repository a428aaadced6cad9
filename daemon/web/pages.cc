#include "daemon/web/pages.h"

#include <fmt/chrono.h>

#include "daemon/service/daemon.h"
#include "daemon/web/farm_view.h"
#include "html/model_view.h"

namespace ingot {
namespace {

std::string RateOf(int64_t part, int64_t whole) {
  return whole == 0 ? "–" : fmt::format("{}%", 100 * part / whole);
}

std::string TimeOf(const BuildRecord& build) {
  return fmt::format("{:%F %T}", fmt::gmtime(std::chrono::system_clock::to_time_t(build.time)));
}

std::string DurationOf(const BuildRecord& build) {
  return build.seconds < 1 ? fmt::format("{:.1f} ms", build.seconds * 1000)
                           : fmt::format("{:.1f} s", build.seconds);
}

Html HitRates(BuildLog::TeamHistory history, const Scheduler::State& load) {
  const int64_t hits = history.builds[BuildRecord::kHit];
  const int64_t done = hits + history.builds[BuildRecord::kCompiled];
  return HeadlineFigures(
      {{WithSeparators(done), "builds"},
       {RateOf(hits, done), "came whole from the cache"},
       {RateOf(history.kernels - history.kernels_lowered, history.kernels),
        "of a miss's kernels were cached"},
       {WithSeparators(history.builds[BuildRecord::kRefused]), "refused"},
       {fmt::format("{} + {}", load.running, load.waiting), "running and waiting"}});
}

Html RecentBuilds(const BuildLog::TeamHistory& history) {
  HtmlTable table("wwwwnnt",
                  {"time (UTC)", "name", "target", "outcome", "took", "kernels lowered", "why"});
  for (const auto& build : history.recent) {
    const bool refused = build->outcome == BuildRecord::kRefused;
    table.AddRow(
        TimeOf(*build),
        refused ? Html("{}", build->name)
                : Html(R"(<a href="builds/{}">{}</a>)", build->number, build->name),
        build->target, Html(R"(<span class="{0}">{0}</span>)", OutcomeName(build->outcome)),
        DurationOf(*build),
        refused ? ""
                : fmt::format("{} of {}", build->work.kernels_lowered(), build->work.kernels()),
        build->reason);
  }
  return table.Finish("This team has compiled nothing here since the daemon started.");
}

std::string OverviewPage(Daemon& daemon, const std::string& team) {
  const BuildLog::TeamHistory history = daemon.builds.HistoryOf(team);
  Html page("<h1>Ingot <span class=\"faint\">for the team {}</span></h1>\n{}", team,
            HitRates(history, daemon.scheduler.state()));
  page += FarmView(daemon, team);
  page += Html("<h2>Recent builds</h2>\n{}", RecentBuilds(history));
  return page.AsPage("Ingot");
}

Html WhyBuildMissed(const BuildRecord& build) {
  if (build.outcome != BuildRecord::kCompiled) return {};
  Html kernels;
  for (const std::string& miss : build.kernel_misses) kernels += Html("<li>{}</li>\n", miss);
  const auto unlisted = build.work.kernels_lowered() - std::ssize(build.kernel_misses);
  if (unlisted > 0) kernels += Html("<li>and {} more</li>\n", unlisted);
  return Html(
      "<h2>Why it missed the cache</h2>\n<p>It was compiled because {}. {} of its {} "
      "kernels had to be lowered.</p>\n<ul>{}</ul>\n",
      build.reason, build.work.kernels_lowered(), build.work.kernels(), kernels);
}

std::string BuildPage(cache::Store& store, const BuildRecord& build) {
  v1::CompileResult result;
  const auto merge = [&](const cache::Key& key) {
    const std::optional<Bytes> stored = store.Get(key);
    return stored && result.MergeFromString(std::string(stored->view()));
  };
  Html page("<p class=\"faint\"><a href=\"..\">All builds</a> · {} UTC · {} in {}</p>\n",
            TimeOf(build), OutcomeName(build.outcome), DurationOf(build));
  page += merge(build.result_key) && merge(build.details_key)
              ? ModelView(result)
              : Html("<h1>{}</h1>\n<p>Its layers are no longer cached.</p>\n", build.name);
  page += WhyBuildMissed(build);
  return page.AsPage(build.name + " · Ingot");
}

}  // namespace

std::optional<std::string> PageAt(std::string_view path, Daemon& daemon, const std::string& team) {
  if (path == "/") return OverviewPage(daemon, team);
  for (const auto& build : daemon.builds.HistoryOf(team).recent) {
    if (build->outcome != BuildRecord::kRefused &&
        path == fmt::format("/builds/{}", build->number)) {
      return BuildPage(daemon.store, *build);
    }
  }
  return std::nullopt;
}

}  // namespace ingot
