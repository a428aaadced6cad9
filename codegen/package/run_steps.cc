#include "codegen/package/run_steps.h"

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
      : c_(c), compiled_(compiled), steps_(compiled.program.steps), weights_(weights) {}

  void Write() {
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

  void ReturnOnFailure(const std::string& call) {
    c_.Line("const int32_t status = $0;", call);
    c_.Line("if (status != 0) return status;");
  }

  std::string Address(const Ref& ref) const {
    const Buffer& buffer = compiled_.program.buffers[ref.buffer];
    switch (buffer.space) {
      case Space::kArena:
        return Substitute("arena + $0", buffer.offset + ref.offset);
      case Space::kFastArena:
        return Substitute("FAST_ARENA + $0", buffer.offset + ref.offset);
      case Space::kWeights:
        return Substitute("WEIGHTS + $0", weights_.buffers.at(ref.buffer) + ref.offset);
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
    while (next_ < std::min(limit, steps_.size())) {
      const Step& step = steps_[next_++];
      const auto block = [&](const std::string& head) {
        c_.Block(head, [&] { WriteSteps(SIZE_MAX); });
      };
      switch (step.kind) {
        case Step::kKernel:
          WriteKernelCall(step);
          break;
        case Step::kCopy:
          WriteCopy(step);
          break;
        case Step::kCall:
          WriteCustomCall(step);
          break;
        case Step::kAbort:
          c_.Line("return $0_ERROR_BRANCH;", compiled_.MacroPrefix());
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

  void WriteKernelCall(const Step& step) {
    const Layer& layer = compiled_.layers[step.group];
    const KernelCode& code = layer.kernel->code;
    std::vector<std::string> arguments = Addresses(step.inputs);
    arguments.push_back(Address(step.outputs[0]));
    for (const int64_t offset : weights_.blocks[step.group])
      arguments.push_back(Substitute("WEIGHTS + $0", offset));
    const std::string symbol = Substitute("$0_$1", compiled_.Library(), layer.kernel->id);
    const std::string scratch = step.scratch.buffer < 0 ? "0" : Address(step.scratch);

    c_.Line("/* $0 */", CComment(layer.nodes));
    c_.Block("", [&] {
      c_.Line("void* const arg[] = $0;", Initializer(arguments));
      if (IsWorthThreads(step)) {
        c_.Line("ingot_pool_run((ingot_pool*)arena, $0, arg, $1, $2, $3);", symbol, scratch,
                RoundUp(code.scratch_bytes, compiled_.target.alignment()), code.rows);
      } else {
        c_.Line("$0(arg, $1, 0, $2);", symbol, scratch, code.rows);
      }
      c_.Line("$0_LAYER_HOOK($1);", compiled_.MacroPrefix(), step.group);
    });
  }

  CWriter& c_;
  const CompiledProgram& compiled_;
  const std::vector<Step>& steps_;
  const WeightLayout& weights_;
  size_t next_ = 0;
};

}  // namespace

void WriteRunSteps(CWriter& c, const CompiledProgram& compiled, const WeightLayout& weights) {
  StepWriter(c, compiled, weights).Write();
}

}  // namespace ingot
