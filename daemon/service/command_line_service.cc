#include "client/commands/served.h"
#include "daemon/service/daemon.h"
#include "ingot/v1/command_line.grpc.pb.h"

namespace ingot {
namespace {

class CommandLineService final : public v1::CommandLine::Service {
 public:
  explicit CommandLineService(Daemon& daemon) : daemon_(daemon) {}

  grpc::Status Read(grpc::ServerContext* context, const v1::CommandRequest* request,
                    v1::CommandPlan* plan) override {
    return daemon_.gate.Serve(*context, [&](const Caller&) { *plan = cli::PlanCommand(*request); });
  }

  grpc::Status Present(grpc::ServerContext* context, const v1::PresentRequest* request,
                       v1::Presentation* presentation) override {
    return daemon_.gate.Serve(
        *context, [&](const Caller&) { *presentation = cli::PresentCommand(*request); });
  }

 private:
  Daemon& daemon_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeCommandLineService(Daemon& daemon) {
  return std::make_unique<CommandLineService>(daemon);
}

}  // namespace ingot
