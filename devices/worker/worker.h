#pragma once

#include <functional>
#include <string>
#include <vector>

#include "devices/runner/runner.h"
#include "devices/worker/farm_call.h"
#include "ingot/v1/farm.pb.h"

namespace ingot {

// What `options.device` is and which targets it runs, as far as the installed tools allow.
// `host_target` is the best target for this machine's CPU. Throws if it runs none.
v1::Device DescribeDevice(const RunnerOptions& options, const std::string& host_target);

// Lends a device to the daemon, and builds and runs what the daemon sends, one lease at a time.
// Compilers and models run in child processes, within the limits of `options`.
//
// Ends only by throwing: the call's Error, or whatever `options.checkpoint` throws.
// `on_listed` is called once the daemon has accepted the device.
[[noreturn]] void LendDevice(const FarmCall& call, const v1::Device& device,
                             const RunnerOptions& options, const std::function<void()>& on_listed);

// Serves one lease that the daemon has written down, as an executor's action. Both the requests and
// the replies are messages of farm.proto, each after its size as a varint.
std::string ReplayLease(std::string_view requests, const RunnerOptions& options);

}  // namespace ingot
