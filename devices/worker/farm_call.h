#pragma once

#include <functional>
#include <memory>

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace ingot {

// What one call to the daemon needs of the client's connection.
struct FarmCall {
  std::shared_ptr<grpc::Channel> channel;
  std::shared_ptr<grpc::ClientContext> context;
  // Throws the Error that a status stands for, unless it is OK.
  std::function<void(const grpc::Status&)> check;
};

}  // namespace ingot
