#include "client/commands/compile_flags.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/model_name.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

namespace ingot::cli {
namespace {

void SetLatencyLimit(const std::string& text, v1::CompileOptions& options) {
  // Each unit in microseconds.
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"cycles", 1}, {"us", 1}, {"ms", 1e3}, {"s", 1e6}};
  for (const auto& [unit, scale] : kUnits) {
    if (!text.ends_with(unit)) continue;
    const double amount =
        NumberFlag(text.substr(0, text.find_last_not_of(' ', text.size() - unit.size() - 1) + 1)) *
        scale;
    if (amount < 1 || amount > 1e15)
      Fail(kUsageError, "it must be from 1 to 1e15 cycles or microseconds");
    options.set_latency_limit_cycles(unit == "cycles" ? std::llround(amount) : 0);
    options.set_latency_limit_microseconds(unit == "cycles" ? 0 : std::llround(amount));
    return;
  }
  Fail(kUsageError, "it needs a unit: s, ms, us or cycles");
}

// Text in the API must be UTF-8.
std::string CheckedText(const std::string& text) {
  std::string plain = text;
  std::erase_if(plain, [](char c) { return c >= 0 && c < ' '; });
  if (Printable(plain) != plain) Fail(kUsageError, "'{}' is not UTF-8", text);
  return text;
}

Flags::Setter TextInto(std::string* field) {
  return [field](const std::string& text) { *field = CheckedText(text); };
}

// A tensor's name may itself hold an equals sign; a shape cannot.
void AddInputShape(const std::string& text, google::protobuf::Map<std::string, v1::Shape>& shapes) {
  PairFlag(text, "NAME=1,3,224,224");
  const size_t equals = text.rfind('=');
  v1::Shape& shape = shapes[CheckedText(text).substr(0, equals)];
  shape.Clear();
  if (equals + 1 == text.size()) return;  // A scalar.
  for (const std::string& size : ListFlag(text.substr(equals + 1))) {
    constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
    const size_t dots = size.find("..");
    const int64_t least = IntegerFlag(size.substr(0, dots), 0, kMost);
    shape.add_least_sizes(least);
    shape.add_sizes(dots == std::string::npos ? least
                                              : IntegerFlag(size.substr(dots + 2), least, kMost));
  }
  if (std::ranges::equal(shape.least_sizes(), shape.sizes())) shape.clear_least_sizes();
}

void AddLabelledShape(const std::string& text, v1::CompileOptions& options) {
  const auto [label, shape] = PairFlag(CheckedText(text), "LABEL=NAME=1,3,224,224");
  auto& all = *options.mutable_shapes();
  const auto found = std::find_if(
      all.begin(), all.end(), [&label = label](const auto& one) { return one.label() == label; });
  v1::LabelledShapes& shapes = found != all.end() ? *found : *all.Add();
  shapes.set_label(label);
  AddInputShape(shape, *shapes.mutable_input_shapes());
}

// OP=FUNCTION, then :TYPE[SIZE,...] for each result.
void AddCustomOperator(const std::string& text, v1::CompileOptions& options) {
  const auto [name, definition] = PairFlag(CheckedText(text), "OP=FUNCTION");
  v1::CustomOperator custom;
  size_t colon = definition.find(':');
  custom.set_function(definition.substr(0, colon));
  while (colon != std::string::npos) {
    const size_t start = colon + 1;
    colon = definition.find(':', start);
    const std::string type = definition.substr(start, colon - start);
    const size_t open = type.find('[');
    if (open == std::string::npos || type.back() != ']') {
      Fail(kUsageError, "'{}' is not a type and shape, such as float32[1,10]", type);
    }
    v1::CustomOperator::Result& result = *custom.add_results();
    result.set_dtype(type.substr(0, open));
    const std::string sizes = type.substr(open + 1, type.size() - open - 2);
    if (sizes.empty()) continue;  // A scalar.
    for (const std::string& size : ListFlag(sizes)) {
      result.add_shape(IntegerFlag(size, 0, std::numeric_limits<int32_t>::max()));
    }
  }
  (*options.mutable_custom_operators())[name] = custom;
}

void DefineInterfaceFlags(Flags& flags, CompileFlags& self) {
  v1::CompileOptions& options = self.options;
  flags
      .Add("--input-shape", "NAME=1,3,224,224",
           "The shape of a dynamic input; a size may vary, as in 1..512",
           [&](const std::string& text) { AddInputShape(text, *options.mutable_input_shapes()); })
      .Repeated();
  flags
      .Add("--max-shape", "TENSOR=2000", "Bound a tensor whose size depends on the data",
           [&](const std::string& text) { AddInputShape(text, *options.mutable_max_shapes()); })
      .Repeated();
  flags
      .Add("--shape", "LABEL=NAME=1,3,224,224",
           "Compile for several shapes, with NAME_LABEL_run for each",
           [&](const std::string& text) { AddLabelledShape(text, options); })
      .Repeated();
  flags
      .Add("--bind", "NAME=FILE", "Turn an input into a constant",
           [&](const std::string& text) {
             const auto [name, file] = PairFlag(text, "NAME=FILE");
             self.bindings[CheckedText(name)] = file;
           })
      .Repeated();
  flags
      .Add("--cut-at", "TENSOR", "Make these tensors the outputs",
           [&](const std::string& text) { options.add_cut_at(CheckedText(text)); })
      .Repeated();
  flags.Add("--signature", "KEY", "Compile this entry point of a TFLite model",
            TextInto(options.mutable_signature()));
  flags
      .Add("--state", "OUTPUT=INPUT",
           "Keep a state inside the model; a * in both names pairs several",
           [&](const std::string& text) {
             v1::State& state = *options.add_states();
             std::tie(*state.mutable_output(), *state.mutable_input()) =
                 PairFlag(CheckedText(text), "OUTPUT=INPUT");
           })
      .Repeated();
  flags
      .Add("--custom-op", "OP=FUNCTION[:TYPE[SHAPE]]...",
           "Compute an operator with your own C function",
           [&](const std::string& text) { AddCustomOperator(text, options); })
      .Repeated();
  flags.Add(
      "--stream", "AXIS[,STEP]", "Take only STEP new positions of the input in each run",
      [&](const std::string& text) {
        const size_t comma = std::min(text.find(','), text.size());
        v1::Sensor& sensor = *options.mutable_sensor();
        sensor.set_stream_axis(static_cast<int32_t>(IntegerFlag(text.substr(0, comma), -16, 15)));
        sensor.set_stream_step(
            comma == text.size() ? 1 : IntegerFlag(text.substr(comma + 1), 1, INT32_MAX));
      });
  flags.Add(
      "--front-end", "KIND[,NAME=VALUE]...", "Take PCM sound, and compute the input's features",
      [&](const std::string& text) { options.mutable_sensor()->set_front_end(CheckedText(text)); });
  flags.Add("--camera", "FORMAT,size=WxH[,NAME=VALUE]...",
            "Take a camera's frame, and convert it to the input", [&](const std::string& text) {
              options.mutable_sensor()->set_camera(CheckedText(text));
            });
  flags.Add("--preprocess", "MODEL", "Put another model in front, in the same arena",
            [&](const std::string& text) { self.preprocess = text; });
  flags.Choice("--io", {"arena", "external"},
               "Whether inputs and outputs may be the caller's buffers (default: arena)",
               options.mutable_io());
}

void DefineOutputFlags(Flags& flags, v1::CompileOptions& options) {
  flags.Add("--name", "NAME",
            "Starts every file name and C symbol (default: the model file's stem)",
            TextInto(options.mutable_name()));
  flags
      .Add("--emit", "KIND,...",
           "What to add to the C sources: lib for libNAME.a, mlf for NAME.tar, qdq for "
           "NAME.qdq.onnx, an NPU's file (rknn, qnn), or a library's (zephyr, esp-idf, arduino, "
           "platformio, cmsis-pack)",
           [&](const std::string& text) {
             for (const std::string& kind : ListFlag(CheckedText(text))) options.add_emit(kind);
           })
      .Repeated();
  flags.Choice("--weights", {"c", "incbin", "blob", "callback"},
               "How weights reach the code; the last two can be replaced in the field (default: "
               "incbin for Linux targets, else c)",
               options.mutable_weights());
  flags.Choice("--float-abi", {"hard", "softfp", "soft"},
               "How floats are passed (default: hard, if the core has an FPU)",
               options.mutable_float_abi());
  flags.Add("--toolchain", "NAME",
            "The C compiler for --emit lib (one of the daemon's), and for running the model",
            TextInto(options.mutable_toolchain()));
}

void DefineFirmwareFlags(Flags& flags, CompileFlags& self) {
  v1::CompileOptions& options = self.options;
  flags.Add("--update-of", "FILE", "Refuse unless the weights serve the code of this NAME.json",
            &self.update_of);
  flags.Add("--shared-scratch", "", "Let several models, stateful ones too, share one scratch area",
            [&](const std::string&) { options.set_shared_scratch(true); });
  flags.Add("--steps", "N", "Add NAME_step, which does at most about 1/N of a run",
            [&](const std::string& text) { options.set_steps(IntegerFlag(text, 1, 10000)); });
  flags.Add("--layer-digests", "", "Add an output that 'ingot run --check-layers' can check",
            [&](const std::string&) { options.set_layer_digests(true); });
}

void DefineArchiveFlags(Flags& flags, CompileFlags& self) {
  flags.Choice("--executor", {"aot", "graph"},
               "Which of microTVM's executors --emit mlf is for (default: aot)",
               self.options.mutable_executor());
  flags.Add("--runtime", "DIR", "TVM's standalone_crt folder, for an archive or a template to hold",
            &self.runtime);
}

void AddRuntimeFiles(const FileTree& tree, const Path& root, JobFiles& files,
                     v1::CompileOptions& request) {
  constexpr size_t kMostFolders = 1000;  // Links may form a loop.
  if (!tree.IsFolder(root)) Fail(code::kMissingFile, "there is no folder '{}'", root.string());
  std::vector<Path> folders = {root};
  for (size_t i = 0; i < folders.size(); ++i) {
    if (i == kMostFolders) Fail(code::kOverLimit, "'{}' has over {} folders", root.string(), i);
    for (const Path& entry : tree.Entries(folders[i])) {
      if (tree.IsFolder(entry)) folders.push_back(entry);
      if (!tree.IsFile(entry)) continue;
      (*request.mutable_runtime())[CheckedText(entry.lexically_relative(root))] = files.Add(entry);
    }
  }
}

void DefineTuningFlag(Flags& flags, CompileFlags& self) {
  flags.Add("--tuning", "none|FILE|latest[:CLASS]",
            "Use the schedules of a tuning log, or the team's best (default: none)",
            [&](const std::string& text) {
              if (text.empty()) Fail(kUsageError, "the path is empty");
              const bool is_word =
                  text == "none" || text == "latest" || text.starts_with("latest:");
              self.options.set_tuning(is_word ? CheckedText(text) : "");
              self.tuning_log = is_word ? "" : text;
            });
}

void DefineOptimizationFlags(Flags& flags, v1::CompileOptions& options) {
  flags.Choice("--optimize", {"speed", "size", "ram"}, "What to favour (default: speed)",
               options.mutable_optimize());
  flags.Add("--ram-limit", "SIZE", "The most RAM to use, such as 64K (default: the board's)",
            [&](const std::string& text) { options.set_ram_limit(ByteSizeFlag(text)); });
  flags.Add("--flash-limit", "SIZE", "The most flash to use, such as 1M (default: the board's)",
            [&](const std::string& text) { options.set_flash_limit(ByteSizeFlag(text)); });
  flags.Add("--latency-limit", "TIME",
            "The longest that a run may be estimated to take, such as 20ms or 4e6cycles",
            [&](const std::string& text) { SetLatencyLimit(text, options); });
  flags
      .Add("--backend-option", "NAME=VALUE",
           "An option for --emit rknn, qnn or another vendor's compiler",
           [&](const std::string& text) {
             const auto [name, value] = PairFlag(CheckedText(text), "NAME=VALUE");
             (*options.mutable_backend_options())[name] = value;
           })
      .Repeated();
  flags.Add("--fast-arena", "SIZE", "Quicker memory that NAME_init_with will be given, such as 64K",
            [&](const std::string& text) { options.set_fast_arena(ByteSizeFlag(text)); });
  flags.Add("--self-test", "", "Add NAME_self_test, which checks one built-in input",
            [&](const std::string&) { options.set_self_test(true); });
  flags.Add("--threads", "N", "How many threads the generated code may use (default: 1)",
            [&](const std::string& text) { options.set_threads(IntegerFlag(text, 1, 256)); });
  flags.Add("--opt-level", "0..3", "Which passes run (default: 3)",
            [&](const std::string& text) { options.set_opt_level(IntegerFlag(text, 0, 3)); });
  flags
      .Add("--disable-pass", "PASS", "Skip a pass",
           [&](const std::string& text) { options.add_disabled_passes(CheckedText(text)); })
      .Repeated();
  flags.Add("--dump-passes", "", "Also write the graph after each pass, to NAME.passes/",
            [&](const std::string&) { options.set_dump_passes(true); });
}

}  // namespace

void CompileFlags::Define(Flags& flags) {
  flags.Add("MODEL", "", "A TFLite or ONNX file", &model).Required();
  DefineOptions(flags);
}

void CompileFlags::DefineOptions(Flags& flags) {
  Flags own;
  own.Add("-t,--target", "TARGET", "A core, chip or board from 'ingot targets' (default: host)",
          [this](const std::string& text) { targets.push_back(CheckedText(text)); })
      .Repeated();
  DefineOutputFlags(own, options);
  DefineFirmwareFlags(own, *this);
  DefineArchiveFlags(own, *this);
  DefineInterfaceFlags(own, *this);
  DefineOptimizationFlags(own, options);
  DefineTuningFlag(own, *this);
  quantize.Define(own);
  for (const Flag& flag : own.all()) {
    flags.Add(flag).set = [this, flag](const std::string& text) {
      given_.emplace_back(flag.long_name());
      flag.set(text);
    };
  }
  // These also describe the samples of an evaluation, so they go with a compiled model too.
  quantize.DefinePictureFlags(flags);
}

void CompileFlags::RefuseOptionsBut(const std::vector<std::string_view>& used) const {
  for (const std::string& flag : given_) {
    if (std::count(used.begin(), used.end(), flag) != 0) continue;
    throw Error({.code = kUsageError,
                 .message = fmt::format("{} has no effect on '{}', which is compiled already", flag,
                                        model.string()),
                 .hint = "leave it out, or name the TFLite or ONNX file"});
  }
}

std::string CompileFlags::name() const {
  return options.name().empty() ? DefaultModelName(model) : options.name();
}

void CompileFlags::CheckPictureFlags() const {
  if (!quantize.has_picture_flags() || quantize.CalibratesOnPictures(*tree)) return;
  throw Error(
      {.code = kUsageError,
       .message = "--mean, --scale, --std, --bgr, --resize and --layout say how pictures "
                  "are read, and this command reads none",
       .hint = "they go with pictures for --calibration or --input, and do not change the code"});
}

std::vector<Diagnostic> CompileFlags::IdleFlags() const {
  const auto emits = [&](auto is_kind) { return std::ranges::any_of(options.emit(), is_kind); };
  const bool has_archive = emits([](const std::string& kind) { return kind == "mlf"; });
  const bool has_library = emits([](const std::string& kind) { return kind == "lib"; });
  const bool has_npu = std::ranges::any_of(
      targets, [](const std::string& target) { return target.find("+ethos") != target.npos; });
  const struct {
    const char* flag;
    bool is_used;
    const char* when;
  } rules[] = {
      {"--executor", has_archive || options.executor() == "aot", "without --emit mlf"},
      {"--runtime", has_archive || runtime.empty(), "without --emit mlf"},
      {"--toolchain", has_library || has_archive || use == Use::kRun, "without --emit lib"},
      {"--backend-option", has_npu || !options.emit().empty(),
       "without a vendor's --emit or an Ethos-U"},
      {"--dump-passes", use == Use::kFiles, "here: `ingot compile` writes the passes"},
      {"--percentile", quantize.uses_percentile(), "with another kind of --ranges"},
  };
  std::vector<Diagnostic> warnings;
  for (const auto& [flag, is_used, when] : rules) {
    if (is_used || std::ranges::count(given_, flag) == 0) continue;
    warnings.push_back({.severity = Severity::kWarning,
                        .code = "no-effect",
                        .message = fmt::format("{} has no effect {}", flag, when)});
  }
  return warnings;
}

CompileJob CompileFlags::JobForAllTargets(const Path& output_dir, bool always_subfolders) const {
  CompileJob job{
      .model = model, .has_default_name = options.name().empty(), .warnings = IdleFlags()};
  std::vector<std::string> distinct;
  for (const std::string& target : targets) {
    if (std::count(distinct.begin(), distinct.end(), target) == 0) distinct.push_back(target);
  }
  if (distinct.empty()) distinct.emplace_back("host");
  for (const std::string& target : distinct) {
    const bool has_own_folder = (always_subfolders || distinct.size() > 1) && !output_dir.empty();
    job.targets.push_back({options, has_own_folder ? output_dir / target : output_dir});
    job.targets.back().options.set_name(name());
    job.targets.back().options.set_target(target == "host" ? host_target : target);
  }
  quantize.Check();
  if (use != Use::kRun) CheckPictureFlags();
  job.add_files = [tree = tree, quantize = quantize, bindings = bindings, runtime = runtime,
                   update_of = update_of, preprocess = preprocess,
                   tuning_log = tuning_log](JobFiles& files, v1::CompileOptions& request) {
    if (!update_of.empty()) *request.mutable_update_of() = files.Add(update_of);
    if (!preprocess.empty())
      *request.mutable_sensor()->mutable_preprocess() = files.Add(preprocess);
    if (!tuning_log.empty()) *request.mutable_tuning_log() = files.Add(tuning_log);
    if (!runtime.empty()) AddRuntimeFiles(*tree, runtime, files, request);
    quantize.AddTo(*tree, files, request);
    for (const auto& [input, path] : bindings)
      (*request.mutable_bindings())[input] = files.Add(path);
  };
  return job;
}

CompileJob CompileFlags::Job(const Path& output_dir) const {
  if (!options.shapes().empty() && !output_dir.empty()) {
    Fail(kUsageError, "this command takes the model at one shape: use --input-shape, not --shape");
  }
  CompileFlags single = *this;
  if (use == Use::kFiles) single.use = Use::kReport;
  if (!targets.empty()) single.targets = {targets.back()};
  return single.JobForAllTargets(output_dir);
}

std::string HostTarget() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return "c";
  }
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) {
    unsigned eax = 0, rest = 0;
    __get_cpuid_count(7, 1, &eax, &rest, &rest, &rest);
    if ((eax & bit_AVXVNNI) != 0) return "x86-64-v3+vnni";
    // Only AMD has the first, and only since Zen 3 the second.
    const bool is_zen3 = __builtin_cpu_supports("sse4a") && __builtin_cpu_supports("vpclmulqdq");
    return is_zen3 ? "x86-64-v3+zen3" : "x86-64-v3";
  }
  return __builtin_cpu_supports("avx512vnni") ? "x86-64-v4+vnni" : "x86-64-v4";
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) return "aarch64+i8mm";
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? "aarch64+dotprod" : "aarch64";
#else
  return "c";
#endif
}

}  // namespace ingot::cli
