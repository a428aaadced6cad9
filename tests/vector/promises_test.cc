// What docs/linux-cpus.md promises beyond right results.

#include <gtest/gtest.h>

#include <cmath>

#include "codegen/loops/emitter.h"
#include "devices/load/load.h"
#include "support/files.h"
#include "tests/vector/layers.h"

namespace ingot::test {
namespace {

// `points` as a value that the compiler cannot fold.
Value AtRunTime(Builder& b, const Layers::Input& input, const std::vector<double>& points) {
  const Shape shape = {static_cast<int64_t>(points.size())};
  return input(shape) * 0.0 + b.Const(Tensor::FromDoubles({DType::kF32, shape}, points));
}

TEST(VectorMath, IsAccurateToOnePartInAMillionAndKeepsSpecialValues) {
  std::vector<double> points;
  double size = 1e-20;
  while (size < 80) {
    points.insert(points.end(), {size, -size});
    size *= size < 0.01 ? 2 : 1.003;
  }
  const std::vector<double> special = {0,    NAN,   INFINITY, -INFINITY, 88.7, 88.8,
                                       1e30, -1e30, -100,     -1,        1e-42};
  Layers layers(6);
  for (const Fn fn : {Fn::kExp, Fn::kSigmoid, Fn::kTanh, Fn::kErf, Fn::kExpm1, Fn::kLog, Fn::kLog1p,
                      Fn::kSin, Fn::kCos, Fn::kTan}) {
    layers.Add("elementwise", [&](Builder& b, const Layers::Input& input) {
      const Value exact =
          Apply(fn, b.Const(Tensor::FromDoubles({DType::kF32, {std::ssize(points)}}, points)));
      const Value ratios = Apply(fn, AtRunTime(b, input, points)) / exact;
      return Concat({ratios, Apply(fn, AtRunTime(b, input, special))}, 0);
    });
  }
  Check check = CheckFor("x86-64-v3");
  check.tolerance = 5e-7;  // Times 1 + |ratio|.
  layers.Expect(check);
}

TEST(VectorMath, GivesPowersExactlyWhereAFloatHoldsThem) {
  Layers layers(9);
  layers.Add("elementwise", [&](Builder& b, const Layers::Input& input) {
    const Value x =
        AtRunTime(b, input, {0, 1, 2, 3, 10, 0.25, -2, 1e-40, 49, 1e30, INFINITY, NAN, 1.0001});
    const Value y = AtRunTime(b, input, {0, 1, 2, 7, -3, 0.5, 127, 500, -0.75, INFINITY, NAN});
    return Apply(Fn::kPow, x, Unsqueeze(y, 1));
  });
  Check check = CheckFor("x86-64-v3");
  check.tolerance = 1e-30;
  layers.Expect(check);
}

TEST(VectorKernelBits, DependOnNeitherThreadsNorSchedule) {
  Layers layers(7);
  layers.Add("", [&](Builder& b, const Layers::Input& input) {
    Value y = layers.Conv(input({1, 20, 20, 16}),
                          {.input = {1, 20, 20, 16}, .outputs = 32, .size = {3, 3}});
    y = layers.Conv(y, {.input = y.shape(), .outputs = 48, .size = {5, 5}, .stride = {2, 2}});
    y = Reshape(y, {100, 48});
    return MatMul(Softmax(MatMul(y, layers.Weights(b, {48, 130})), -1),
                  layers.Weights(b, {130, 8}));
  });
  const Model& model = layers.models()[0];
  const Check check = CheckFor("x86-64-v3");
  const TempDir folder;
  std::vector<CompiledModel> compiled;
  for (const int threads : {1, 3}) {
    MemoryHost host;
    host.choose_schedule = [&](const Emitter&, const std::vector<Knob>& knobs, Settings& schedule) {
      for (const Knob& knob : knobs)
        schedule[knob.name] = threads == 1 ? knob.preferred : knob.choices[0];
    };
    CompilerOptions options = check.compiler;
    options.name = fmt::format("threads{}", threads);
    options.api.threads = threads;
    Compile(model, options, host);
    host.SaveTo(folder.path());
    compiled.push_back(CompiledModel::Load(folder.path(), options.name));
  }
  const auto runner = LoadRunner(std::move(compiled), check.runner);
  const Tensor input = layers.random().Values(model.graph.type(model.graph.inputs[0]));
  const std::vector<Tensor> alone = runner->Infer({input});
  runner->Select(1);
  EXPECT_TRUE(runner->Infer({input}) == alone);
}

}  // namespace
}  // namespace ingot::test
