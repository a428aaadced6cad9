#include "tests/compiler/random_graph.h"

#include <cstdlib>

#include "passes/ir/interpret/evaluate.h"
#include "passes/ir/print.h"
#include "passes/rewrite/passes.h"
#include "passes/rewrite/rewriter.h"

namespace ingot::test {
namespace {

// INGOT_SEED=N runs other graphs, for long sweeps.
std::vector<Model> RandomModels(uint32_t batch, int count) {
  const char* text = std::getenv("INGOT_SEED");
  const uint32_t first = (text != nullptr ? std::stoul(text) : 0) * 100'000 + batch * 1000;
  std::vector<Model> models;
  for (int i = 0; i < count; ++i) models.push_back(RandomModel(first + i, /*size=*/24));
  return models;
}

// Whether a pass did more than rebuild the graph.
bool HasFired(const Graph& before, const Graph& after) {
  const std::string text = Print(after);
  return text != Print(before) &&
         text != Print(Rewrite(before, [](const Site&) { return Value(); }));
}

TEST(RandomGraphs, EveryRewriteFiresAndKeepsTheInterpretersAnswers) {
  Random random(1);
  std::map<std::string_view, int> firings;
  for (Model model : RandomModels(0, 160)) {
    std::vector<Tensor> inputs;
    for (const ValueId id : model.graph.inputs)
      inputs.push_back(random.Values(model.graph.type(id)));
    const std::vector<Tensor> expected = Evaluate(model.graph, inputs);
    const PassContext context{.hosted = random.Int(0, 1) == 0};
    for (const Pass& pass : AllPasses()) {
      if (pass.rewrite == nullptr) continue;
      const Graph before = std::exchange(model.graph, pass.rewrite(model.graph, context));
      firings[pass.name] += HasFired(before, model.graph) ? 1 : 0;
      ASSERT_TRUE(TensorsMatch(Evaluate(model.graph, inputs), expected, 1e-3))
          << pass.name << " on\n"
          << Print(before);
    }
  }
  for (const auto& [pass, count] : firings) EXPECT_GT(count, 0) << pass << " never fired";
}

TEST(RandomGraphs, PortableCMatchesUnderSanitizers) {
  ExpectMatchInterpreter(
      RandomModels(1, 12),
      {.runner = {.optimization = "-O0", .sanitize = true}, .tolerance = 1e-3, .runs = 2});
}

TEST(RandomGraphs, GeneralLoweringMatchesUnderClang) {
  ExpectMatchInterpreter(
      RandomModels(2, 12),
      {.compiler = {.api = {.io = IoPlace::kExternal}, .passes = {.disabled = {"tuned-kernels"}}},
       .runner = {.compiler = "clang-19"},
       .tolerance = 1e-3,
       .runs = 2});
}

TEST(RandomGraphs, UnoptimisedGraphsMatch) {
  ExpectMatchInterpreter(RandomModels(3, 6), {.compiler = {.passes = {.level = 0}},
                                              .runner = {.optimization = "-O0"},
                                              .tolerance = 1e-3,
                                              .runs = 2});
}

TEST(RandomGraphs, CortexM4Matches) {
  ExpectMatchInterpreter(RandomModels(4, 8),
                         {.compiler = {.target = "cortex-m4"}, .tolerance = 1e-3, .runs = 2});
}

}  // namespace
}  // namespace ingot::test
