#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/team_files.h"
#include "ingot/v1/common.pb.h"

namespace ingot {

// Files by their path from the model's folder; nothing for one that does not exist.
using LocatedFiles = std::map<std::string, std::optional<v1::File>>;

// Whoever asked for a build: the source of its files, and of its cancellation.
// Used from one thread at a time.
class Requester {
 public:
  virtual ~Requester() = default;

  // The namespace of everything that only this caller's team may see.
  virtual const std::string& team() const = 0;

  // Has an entry for each of `paths`.
  virtual LocatedFiles Locate(const std::vector<std::string>& paths) = 0;
  // The bytes of a file that the requester named, checked against its digest.
  virtual cache::StoredFile Fetch(const v1::File& file) = 0;

  // Reports progress, and throws `cancelled` if the result is no longer wanted. Once it has thrown
  // it always does. Cheap enough to call often.
  virtual void Checkpoint(std::string_view stage) = 0;
};

}  // namespace ingot
