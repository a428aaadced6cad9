#include <nlohmann/json.hpp>

#include "client/cli/subcommand.h"
#include "client/commands/compile_flags.h"
#include "ingot/v1/compiler.grpc.pb.h"
#include "support/units.h"

namespace ingot::cli {
namespace {

class TargetsCommand final : public Subcommand {
 public:
  ExitStatus Run(Context& context) override {
    const v1::ListTargetsResponse list =
        context.connection().Call(&v1::Compiler::Stub::ListTargets, {});
    context.result() = JsonOf(list);
    context.result()["host"] = HostTarget();

    const auto size = [](int64_t bytes) { return bytes > 0 ? FormatByteSize(bytes) : ""; };
    std::vector<std::vector<std::string>> rows = {
        {"target", "core", "features", "RAM", "flash", "description"},
        {"host", HostTarget(), "", "", "", "This machine"}};
    for (const v1::Target& target : list.targets()) {
      std::string features;
      for (const std::string& feature : target.features()) features += "+" + feature + " ";
      rows.push_back({target.name(), target.core(), features, size(target.ram_bytes()),
                      size(target.flash_bytes()), target.description()});
    }
    context.Print(FormatTable("lllrrl", rows));
    return kDone;
  }
};

}  // namespace

std::unique_ptr<Subcommand> MakeTargets() { return std::make_unique<TargetsCommand>(); }

}  // namespace ingot::cli
