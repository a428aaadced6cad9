#pragma once

#include <chrono>
#include <optional>

#include "support/flags/flags.h"
#include "wire/endpoint.h"

namespace ingot::cli {

// Which daemon to call, and how.
struct ServerSettings {
  // Its address may also be "once", or empty for the private daemon.
  wire::EndpointSettings endpoint;
  std::optional<std::chrono::seconds> retry_time;
  bool fall_back = false;

  // Each flag has a variable of the environment as its default. Throws if one of those is wrong.
  void Define(Flags& flags);
};

}  // namespace ingot::cli
