// Diagnostics, and the flags that they suggest.

#include "support/process.h"
#include "support/tensor_file.h"
#include "tests/onnx/models.h"
#include "tests/testing/harness.h"

namespace ingot::test {
namespace {

TEST(OnnxDiagnostics, OnePassFindsEveryProblem) {
  const OnnxWriter model(
      R"(g (float[N,W] open, float[2,3] x, int64[1] s, bool c) => (float[] a, float[] b, float[] d, float[] e) {
      t = acme.First(open)
      u = Relu(t)
      a = If (c) <then_branch = p () => (float[] r) { r = RandomNormalLike(u) },
                  else_branch = q () => (float[] r) { r = Identity(u) }>
      b = Reshape(x, s)
      d = MatMul(x, x)
      n = ReduceSum<keepdims = 0>(x)
      m = Neg(n)
      k = Cos(n)
      e = Range(m, n, k) })");
  EXPECT_THAT(MessagesOf(model.Serialize()),
              ElementsAre(Says("needs-shape", "--input-shape 'open=N,W'"),
                          Says("node 0 (First)", "acme.First", "--cut-at 'open'", "--custom-op"),
                          Says("node 2 (If) > node 0", "RandomNormalLike", "deterministic"),
                          Says("needs-constant", "--bind 's="),
                          Says("node 4 (MatMul)", "float32[2,3]", "inner sizes"),
                          Says("needs-bound", "--max-shape")));
}

TEST(OnnxInputs, AnOpenBatchIsOneWithANote) {
  const OnnxWriter model("g (float[2,batch,3] h, float[n,3] x) => (float[] y) { y = Add(x, h) }");
  EXPECT_THAT(MessagesOf(model.Serialize()),
              ElementsAre(Says("note", "[2,1,3]"), Says("note", "[1,3]")));
}

TEST(OnnxInputs, ALengthIsNotTakenForABatch) {
  const OnnxWriter model(
      "g (float[seq_len,3] x, float[1,N] audio) => (float[] y) { y = Add(x, audio) }");
  EXPECT_THAT(MessagesOf(model.Serialize()),
              ElementsAre(Says("--input-shape 'x=seq_len,3'"), Says("--input-shape 'audio=1,N'")));
}

TEST(OnnxInputs, OneFlagFixesASymbolEverywhere) {
  const OnnxWriter writer("g (float[1,T] a, float[1,T] b) => (float[1,T] y) { y = Add(a, b) }");
  const Model model = ImportText(writer, {.input_shapes = {{"a", {1, 5}}}});
  EXPECT_THAT(model.graph.shape(model.graph.inputs[1]), ElementsAre(1, 5));
}

TEST(OnnxInputs, OneWithAnInitializerIsAWeightUnlessItIsBound) {
  const auto writer = OnnxWriter("g (float[1] x, float[1] w) => (float[1] y) { y = Mul(x, w) }")
                          .Weights("w", FloatTensor({1}, {2}));
  EXPECT_THAT(RunOn(ImportText(writer), {{5}})[0], ElementsAre(10));
  const ImportOptions bound{.bindings = {{"w", Bytes(FormatNpy(FloatTensor({1}, {3})))}}};
  EXPECT_THAT(RunOn(ImportText(writer, bound), {{5}})[0], ElementsAre(15));
}

constexpr char kWithUnknownTail[] = R"(g (float[2] x) => (float[1] y) {
    doubled = Add(x, x)
    total = acme.Total(doubled)
    y = Neg(total) })";

TEST(OnnxCutAt, LeavesOutWhatFollows) {
  const Model model = ImportText(OnnxWriter(kWithUnknownTail), {.cut_at = {"doubled"}});
  EXPECT_EQ(model.outputs.at(0).name, "doubled");
  EXPECT_THAT(RunOn(model, {{1, 2}}), ElementsAre(Numbers{2, 4}));
}

TEST(OnnxCutAt, SuggestsANearName) {
  EXPECT_THAT(MessagesOf(OnnxWriter(kWithUnknownTail).Serialize(), {.cut_at = {"dubled"}}),
              ElementsAre(Says("did you mean 'doubled'")));
}

TEST(OnnxCustomOperator, NeedsResultTypesAndAPlainName) {
  const std::string file = OnnxWriter(kWithUnknownTail).Serialize();
  EXPECT_THAT(MessagesOf(file, {.custom_operators = {{"Total", {"total"}}}}),
              ElementsAre(Says("'total'", "--custom-op 'acme.Total=total:float32[")));
  EXPECT_THAT(MessagesOf(file, {.custom_operators = {{"Total", {"f(); g"}}}}),
              ElementsAre(Says("C identifier")));
}

TEST(OnnxCustomOperator, IsCalledByTheGeneratedC) {
  const CompilerOptions options{
      .name = "net",
      .model = {.custom_operators = {{"acme.Total", {"my_total", {{DType::kF32, {1}}}}}}}};
  MemoryHost host;
  CompileModel(Bytes(OnnxWriter(kWithUnknownTail).Serialize()), options, host, host);
  host.files["main.c"] = R"(
      #include <stdio.h>
      #include <stdlib.h>
      #include "net.h"
      int32_t my_total(const void* const* inputs, void* const* outputs) {
        const float* x = inputs[0];
        *(float*)outputs[0] = x[0] + x[1];
        return 0;
      }
      int main(void) {
        void* arena = aligned_alloc(64, (NET_ARENA_BYTES + 63) / 64 * 64);
        if (net_init(arena) != 0) return 1;
        float* x = net_input(arena, 0);
        x[0] = 1, x[1] = 2;
        if (net_run(arena) != 0) return 1;
        printf("%g", *(float*)net_output(arena, 0));
      })";
  const TempDir folder;
  host.SaveTo(folder.path());
  const ProcessResult built = RunProcess(
      {{"cc", "main.c", "net.c", "net_kernels.c", "net_weights.c", "-lm"}, folder.path()});
  ASSERT_TRUE(built.ok()) << built.log;
  EXPECT_EQ(RunProcess({{folder / "a.out"}}).output, "-6");
}

}  // namespace
}  // namespace ingot::test
