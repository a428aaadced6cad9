#include "codegen/package/self_test.h"

#include "codegen/loops/scalar_c.h"
#include "codegen/package/seal.h"
#include "passes/ir/interpret/evaluate.h"

namespace ingot {
namespace {

constexpr uint32_t kSeedFactor = 1664525, kSeedIncrement = 1013904223;
// Of the largest expected magnitude: float kernels add in another order than the interpreter.
constexpr double kSelfTestTolerance = 2e-3;

// An element is (seed >> shift) * scale + offset: the whole range of quantised types, [-1, 1) for
// floats, and 0 or 1 for the types of masks, tokens and counts.
struct InputFormula {
  int shift;
  double scale, offset;
};

InputFormula FormulaFor(DType type) {
  if (IsFloat(type)) return {24, 1.0 / 128, -1};
  if (type == DType::kBool || SizeOf(type) > 2) return {31, 1, 0};
  return {32 - 8 * SizeOf(type), 1, static_cast<double>(LowestOf(type))};
}

void WriteFill(CWriter& c, const std::string& pointer, const TensorType& type) {
  const InputFormula f = FormulaFor(type.dtype);
  const std::string value =
      IsFloat(type.dtype)
          ? CastExpression(DType::kF32, type.dtype,
                           Substitute("((float)(seed >> $0) / $1 - 1)", f.shift, 1 / f.scale))
          : Substitute("($0)((int32_t)(seed >> $1) - $2)", CType(type.dtype), f.shift,
                       0 - f.offset);
  c.For("i", type.elements(), [&] {
    c.Line("seed = seed * $0u + $1u;", kSeedFactor, kSeedIncrement);
    c.Line("(($0*)$1)[i] = $2;", CType(type.dtype), pointer, value);
  });
}

void WriteComparison(CWriter& c, const std::string& pointer, const Tensor& expected,
                     int64_t offset) {
  const DType type = expected.dtype();
  if (!IsFloat(type))
    return c.Line("if (memcmp($0, WEIGHTS + $1, $2) != 0) right = 0;", pointer, offset,
                  expected.type().bytes());
  const auto element = [&](const std::string& array) {
    return CastExpression(type, DType::kF32,
                          Substitute("((const $0*)($1))[i]", CType(type), array));
  };
  const std::string want = element(Substitute("WEIGHTS + $0", offset));
  c.Line("largest = 1e-3f;");
  c.For("i", expected.elements(), [&] {
    c.Line("const float size = $want < 0 ? -$want : $want;", "want"_a = want);
    c.Line("if (size > largest && size < 3e38f) largest = size;");
  });
  c.For("i", expected.elements(), [&] {
    c.Line("const float got = $got, want = $want;", "got"_a = element(pointer), "want"_a = want);
    c.Line("const float slack = largest * $0f;", kSelfTestTolerance);
    c.Line("if (want == want && !(got >= want - slack && got <= want + slack)) right = 0;");
  });
}

}  // namespace

std::vector<Constant> SelfTestAnswers(const Model& model) {
  uint32_t seed = 1;
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const TensorType& type = model.graph.type(model.graph.inputs[i]);
    const InputFormula f = FormulaFor(type.dtype);
    std::vector<double> values(type.elements());
    for (double& value : values) {
      seed = seed * kSeedFactor + kSeedIncrement;
      value = (seed >> f.shift) * f.scale + f.offset;
    }
    inputs.push_back(Tensor::FromDoubles(type, values));
  }
  for (const Constant& state : model.states) inputs.push_back(state.Load());
  const std::vector<Tensor> results = Evaluate(model.graph, inputs);
  std::vector<Constant> answers;
  for (const Port& port : model.outputs) {
    Tensor output = results[answers.size()];
    if (port.least_shape) {
      const TensorType present{output.dtype(),
                               results[model.outputs.size() + port.shape_state].ToInts()};
      output = {present, output.bytes().Slice(0, present.bytes())};
    }
    answers.emplace_back(std::move(output));
  }
  return answers;
}

void WriteSelfTest(CWriter& c, const CompiledProgram& compiled, const WeightLayout& weights) {
  const std::string& name = compiled.name;
  c.Line("");
  c.Block(Substitute("int32_t $0_self_test(void* memory)", name), [&] {
    c.Line("uint8_t* const arena = (uint8_t*)memory;");
    c.Line("float largest = 0;");
    c.Line("uint32_t seed = 1;");
    c.Line("int right = 1;");
    c.Line("(void)seed, (void)largest;");
    if (compiled.api.weights == WeightsForm::kBlob)
      c.Line("if (!WEIGHTS) return $0_ERROR_WEIGHTS;", compiled.MacroPrefix());
    c.Line("if (!$0) return $1_ERROR_SELF_TEST;", WeightsAreIntact("WEIGHTS", weights),
           compiled.MacroPrefix());
    for (size_t i = 0; i < compiled.model.inputs.size(); ++i) {
      WriteFill(c, Substitute("$0_input(arena, $1)", name, i), compiled.InputType(i));
    }
    c.Line("const int32_t status = $0_run(arena);", name);
    c.Line("if (status != 0) return status;");
    for (size_t i = 0; i < compiled.self_test->size(); ++i) {
      WriteComparison(c, Substitute("$0_output(arena, $1)", name, i),
                      (*compiled.self_test)[i].Load(), weights.answers[i]);
    }
    c.Line("return right ? $0_OK : $0_ERROR_SELF_TEST;", compiled.MacroPrefix());
  });
}

}  // namespace ingot
