#include "support/samples/npz.h"

#include "support/archives/members.h"
#include "support/tensor_file.h"

namespace ingot {

bool IsNpz(std::string_view file) { return file.starts_with("PK\x03\x04"); }

std::vector<std::pair<std::string, Tensor>> ParseNpz(const Bytes& file) {
  std::vector<std::pair<std::string, Tensor>> arrays;
  for (auto& [name, data] : ArchiveMembers(file.view(), uint64_t{1} << 31)) {
    if (!name.ends_with(".npy")) continue;
    arrays.emplace_back(name.substr(0, name.size() - 4), ParseNpy(Bytes(std::move(data))));
  }
  return arrays;
}

}  // namespace ingot
