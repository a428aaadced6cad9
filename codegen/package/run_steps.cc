#include "codegen/package/run_steps.h"

#include <algorithm>

#include "codegen/package/layer_digests.h"
#include "codegen/package/shared_scratch.h"
#include "codegen/package/weight_access.h"
#include "passes/ir/print.h"
#include "passes/memory/row_chain.h"

namespace ingot {
namespace {

// C compilers take more than linear time over a long function.
constexpr size_t kStepsPerFunction = 128;
// Waking the other threads costs about as much as this many multiply-accumulates.
constexpr int64_t kLeastWorkForThreads = 100'000;
constexpr int64_t kWorkPerElement = 8;

class StepWriter {
 public:
  StepWriter(CWriter& c, const CompiledProgram& compiled, const WeightLayout& weights)
      : c_(c),
        compiled_(compiled),
        steps_(compiled.program.steps),
        weights_(weights),
        places_(compiled),
        access_(compiled, weights) {}

  void Write() {
    if (compiled_.api.steps > 0) return Function("run_steps", [&] { WriteResumable(); });
    if (steps_.size() <= kStepsPerFunction)
      return Function("run_steps", [&] { WriteSteps(SIZE_MAX); });
    int parts = 0;
    while (next_ < steps_.size()) {
      Function(Substitute("run_part$0", parts++), [&] { WriteSteps(next_ + kStepsPerFunction); });
    }
    Function("run_steps", [&] {
      // Calls through a table are not inlined back into one function.
      c_.Line("static int32_t (*const parts[])(uint8_t*, const void* const*, void* const*) = {");
      c_.Unroll(parts, "    " + compiled_.Local("run_part$0") + ",");
      c_.Line("};");
      c_.For("part", parts, [&] { ReturnOnFailure("parts[part](arena, inputs, outputs)"); });
    });
  }

 private:
  void Function(const std::string& name, const CWriter::Body& body) {
    c_.Line("");
    c_.Block(
        Substitute(
            "static int32_t $0(uint8_t* arena, const void* const* inputs, void* const* outputs)",
            compiled_.Local(name)),
        [&] {
          c_.Line("(void)arena, (void)inputs, (void)outputs;");
          body();
          c_.Line("return $0_OK;", compiled_.MacroPrefix());
        });
  }

  // A coroutine: each call goes on from the label at which the last one paused. STEP_LABEL is zero
  // once the run has ended, well or not.
  void WriteResumable() {
    c_.Line("const int32_t label = STEP_LABEL;");
    c_.Line("int32_t tick = STEP_TICK;");
    c_.Line("ingot_lines* const lines = &STEP_LINES;");
    c_.Line("(void)tick, (void)lines;");
    c_.Line("STEP_LABEL = 0;");
    c_.Block("switch (label)", [&] {
      c_.Line("default:;");
      WriteSteps(SIZE_MAX);
    });
  }

  void Pause() {
    if (compiled_.api.steps == 0) return;
    c_.Line("STEP_TICK = tick, STEP_LABEL = $0;", ++pauses_);
    c_.Line("return $0_OK;", compiled_.MacroPrefix());
    c_.Line("case $0:;", pauses_);
  }

  void DigestLayer(int32_t group, std::string_view result, std::string_view row = "") {
    if (!compiled_.api.layer_digests) return;
    WriteLayerDigest(c_, compiled_, group, Address(compiled_.program.outputs.back()), result, row);
  }

  void ReturnOnFailure(const std::string& call) {
    c_.Line("const int32_t status = $0;", call);
    c_.Line("if (status != 0) return status;");
  }

  std::string Address(const Ref& ref) const {
    const Buffer& buffer = compiled_.program.buffers[ref.buffer];
    switch (buffer.space) {
      case Space::kArena:
        return places_.Of(ref);
      case Space::kFastArena:
        return Substitute("FAST_ARENA + $0", buffer.offset + ref.offset);
      case Space::kWeights:
        return access_.Address(weights_.buffers.at(ref.buffer), ref.offset);
      case Space::kInput:
        return Substitute("(uint8_t*)inputs[$0] + $1", buffer.port, ref.offset);
      case Space::kOutput:
        break;
    }
    return Substitute("(uint8_t*)outputs[$0] + $1", buffer.port, ref.offset);
  }

  std::vector<std::string> Addresses(const std::vector<Ref>& refs) const {
    std::vector<std::string> addresses;
    for (const Ref& ref : refs) addresses.push_back(Address(ref));
    return addresses;
  }

  static std::string Initializer(const std::vector<std::string>& items) {
    return items.empty() ? "{0}" : fmt::format("{{{}}}", fmt::join(items, ", "));
  }

  // Writes steps up to `limit`, or to the end of the block that they are in, which it passes.
  void WriteSteps(size_t limit) {
    if (next_ == 0 && compiled_.api.layer_digests) {
      c_.Line("memset($0, 0, $1);", Address(compiled_.program.outputs.back()),
              8 * compiled_.layers.size());
    }
    while (next_ < std::min(limit, steps_.size())) {
      const Step& step = steps_[next_++];
      const auto block = [&](const std::string& head) {
        c_.Block(head, [&] { WriteSteps(SIZE_MAX); });
      };
      if (step.kind != Step::kElse && step.kind != Step::kEnd) access_.WriteFetch(c_, step);
      switch (step.kind) {
        case Step::kKernel:
          WriteKernelCall(step);
          break;
        case Step::kChain:
          WriteChain(step);
          break;
        case Step::kCopy:
          WriteCopy(step);
          break;
        case Step::kCall:
          WriteCustomCall(step);
          break;
        case Step::kCheck:
          c_.Line("if (!*($0)) return $1_ERROR_$2;", Address(step.inputs[0]),
                  compiled_.MacroPrefix(), FaultName(step.fault));
          break;
        case Step::kIf:
          block(Substitute("if (*($0))", Address(step.inputs[0])));
          block("else");
          break;
        case Step::kLoop:
          block(Substitute("while (*($0))", Address(step.inputs[0])));
          break;
        case Step::kElse:
        case Step::kEnd:
          return;
      }
    }
  }

  void WriteCopy(const Step& step) {
    const std::string to = Address(step.outputs[0]), from = Address(step.inputs[0]);
    if (to != from && step.bytes > 0) c_.Line("memmove($0, $1, $2);", to, from, step.bytes);
  }

  void WriteCustomCall(const Step& step) {
    c_.Block("", [&] {
      c_.Line("const void* const in[] = $0;", Initializer(Addresses(step.inputs)));
      c_.Line("void* const out[] = $0;", Initializer(Addresses(step.outputs)));
      ReturnOnFailure(step.function + "(in, out)");
    });
  }

  bool IsWorthThreads(const Step& step) const {
    const Layer& layer = compiled_.layers[step.group];
    int64_t work = layer.macs;
    const Graph& group = layer.kernel->spec.graph;
    for (const Node& node : group.nodes) {
      work += kWorkPerElement *
              group.type(node.operands.empty() ? node.results[0] : node.operands[0]).elements();
    }
    return compiled_.arena_options.threads > 1 && layer.kernel->code.rows > 1 &&
           work >= kLeastWorkForThreads;
  }

  // Declares `arg`: the operands, and then the group's constants.
  void WriteArguments(int32_t group, std::vector<std::string> operands, size_t sizes = 0) {
    for (const int64_t offset : weights_.blocks[group]) operands.push_back(access_.Address(offset));
    c_.Line(sizes > 0 ? "void* const all[] = $0;" : "void* const arg[] = $0;",
            Initializer(operands));
    if (sizes > 0) c_.Line("void* const* const arg = all + $0;", sizes);
  }

  // A kernel that knows nothing of sizes, but whose rows are equal parts of its output, is stopped
  // after the last that holds an element.
  static std::string RowsToCompute(const Kernel& kernel) {
    const Graph& group = kernel.spec.graph;
    const ValueInfo& output = group.values[group.outputs[0]];
    const Shape& shape = output.type.shape;
    const int axis = static_cast<int>(std::ranges::find_if(shape, [](int64_t n) { return n > 1; }) -
                                      shape.begin());
    const int64_t rows = kernel.code.rows;
    if (axis == output.type.rank() || output.extent(axis) < 0 ||
        rows * shape[axis] > INT32_MAX / 2 ||
        kernel.code.body.find("ingot_size(") != std::string::npos ||
        std::ranges::none_of(kernel.code.inputs,
                             [](const InputUse& use) { return use.rows.has_value(); })) {
      return std::to_string(rows);
    }
    return Substitute(
        "(ingot_size(arg[$at], $bound) * $rows + $bound - 1) / $bound", "bound"_a = shape[axis],
        "at"_a = group.sizes.begin() - std::ranges::find(group.sizes, output.extent(axis)) - 1,
        "rows"_a = rows);
  }

  std::string Symbol(int32_t group) const {
    return Substitute("$0_$1", compiled_.Library(), compiled_.layers[group].kernel->id);
  }

  void WriteKernelCall(const Step& step) {
    const Layer& layer = compiled_.layers[step.group];
    const KernelCode& code = layer.kernel->code;
    std::vector<std::string> operands = Addresses(step.inputs);
    // Sizes go before the inputs, last first.
    const size_t sizes = layer.kernel->spec.graph.sizes.size();
    std::reverse(operands.end() - sizes, operands.end());
    std::rotate(operands.begin(), operands.end() - sizes, operands.end());
    operands.push_back(Address(step.outputs[0]));
    const std::string scratch = step.scratch.buffer < 0 ? "0" : Address(step.scratch);

    c_.Line("/* $0 */", CComment(layer.nodes));
    if (layer.rows_per_step > 0) {
      const std::string loop = Substitute("for (tick = 0; tick < $rows; tick += $slice)",
                                          "rows"_a = code.rows, "slice"_a = layer.rows_per_step);
      c_.Block(loop, [&] {
        WriteArguments(step.group, operands, sizes);
        c_.Line("$kernel(arg, $scratch, tick, ingot_least(tick + $slice, $rows));",
                "kernel"_a = Symbol(step.group), "scratch"_a = scratch,
                "slice"_a = layer.rows_per_step, "rows"_a = code.rows);
        Pause();
      });
    } else {
      c_.Block("", [&] {
        WriteArguments(step.group, operands, sizes);
        if (IsWorthThreads(step)) {
          c_.Line("ingot_pool_run((ingot_pool*)arena, $0, arg, $1, $2, $3);", Symbol(step.group),
                  scratch, RoundUp(code.scratch_bytes, compiled_.target.alignment()), code.rows);
        } else {
          c_.Line("$0(arg, $1, 0, $2);", Symbol(step.group), scratch, RowsToCompute(*layer.kernel));
        }
      });
    }
    DigestLayer(step.group, operands.back());
    c_.Line("$0_LAYER_HOOK($1);", compiled_.MacroPrefix(), step.group);
  }

  // The arguments that name a stage's line buffer and the size of its rows.
  std::string LineBuffer(const Step& step, int32_t s) const {
    const RowChain::Stage& stage = step.chain->stages[s];
    return Substitute("$0, $1", Address({step.scratch.buffer, stage.offset}), stage.row_bytes);
  }

  void WriteSlide(const Step& step, int32_t s) {
    const std::vector<RowChain::Stage>& stages = step.chain->stages;
    std::string oldest = "row";
    for (size_t reader = s + 1; reader < stages.size(); ++reader) {
      for (const RowChain::Source& source : stages[reader].sources) {
        if (source.stage != s) continue;
        oldest = Substitute("ingot_least($0, lines[$1].done * $2 - $3)", oldest, reader,
                            source.use.rows->stride, source.use.rows->before);
      }
    }
    c_.Block(Substitute("if (row - lines[$0].first == $1)", s, stages[s].capacity), [&] {
      c_.Line("ingot_lines_slide(&lines[$0], $1, $2);", s, oldest, LineBuffer(step, s));
    });
  }

  void WriteStage(const Step& step, int32_t s) {
    const RowChain::Stage& stage = step.chain->stages[s];
    const bool last = s + 1 == step.chain->stages.size();
    const auto origin = [&](int32_t of) {
      return Substitute("ingot_lines_origin(&lines[$0], $1)", of, LineBuffer(step, of));
    };
    std::vector<std::string> operands;
    for (const RowChain::Source& source : stage.sources) {
      operands.push_back(source.stage >= 0 ? origin(source.stage)
                                           : Address(step.inputs[source.input]));
    }
    operands.push_back(last ? Address(step.outputs[0]) : origin(s));

    c_.Line("/* $0 */", CComment(compiled_.layers[stage.group].nodes));
    c_.Block(Substitute("if (tick == lines[$0].done * $1 + $2 && lines[$0].done < $3)", s,
                        stage.period, stage.delay, stage.rows),
             [&] {
               c_.Line("const int32_t row = lines[$0].done;", s);
               if (!last) WriteSlide(step, s);
               WriteArguments(stage.group, operands);
               c_.Line("$0(arg, $1, row, row + 1);", Symbol(stage.group), Address(step.scratch));
               DigestLayer(stage.group, operands.back(), "row");
               c_.Line("lines[$0].done = row + 1;", s);
               Pause();
             });
  }

  void WriteChain(const Step& step) {
    const RowChain& chain = *step.chain;
    c_.Line("/* These layers run row by row, through line buffers. */");
    c_.Block("", [&] {
      const bool resumes = compiled_.api.steps > 0;
      c_.Line(
          resumes ? "memset(lines, 0, $0 * sizeof *lines);" : "ingot_lines lines[$0] = {{0, 0}};",
          chain.stages.size());
      c_.Block(Substitute("for (${type}tick = 0; tick < $ticks; ++tick)",
                          "type"_a = resumes ? "" : "int32_t ", "ticks"_a = chain.ticks),
               [&] {
                 for (int32_t s = 0; s < chain.stages.size(); ++s) WriteStage(step, s);
               });
      for (const int32_t group : step.Groups())
        c_.Line("$0_LAYER_HOOK($1);", compiled_.MacroPrefix(), group);
    });
  }

  CWriter& c_;
  const CompiledProgram& compiled_;
  const std::vector<Step>& steps_;
  const WeightLayout& weights_;
  const ArenaPlaces places_;
  WeightAccess access_;
  size_t next_ = 0;
  int pauses_ = 0;
};

}  // namespace

void WriteRunSteps(CWriter& c, const CompiledProgram& compiled, const WeightLayout& weights) {
  StepWriter(c, compiled, weights).Write();
}

}  // namespace ingot
