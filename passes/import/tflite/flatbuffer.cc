#include "passes/import/tflite/flatbuffer.h"

#include <algorithm>
#include <map>

#include "support/diagnostic.h"

namespace ingot::tflite {

Table Table::Root(std::string_view buffer) { return {buffer, Table(buffer, 0).Follow(0)}; }

std::string_view Table::Range(size_t at, size_t size) const {
  if (at > buffer_.size() || size > buffer_.size() - at) {
    throw Error({.code = code::kInvalidModel,
                 .message = fmt::format("the TFLite file is cut short or damaged: it refers to "
                                        "data outside its {} bytes",
                                        buffer_.size()),
                 .hint = "check that the export or download finished"});
  }
  return buffer_.substr(at, size);
}

size_t Table::Find(int field) const {
  if (!*this) return 0;
  const size_t vtable = position_ - Load<int32_t>(position_);
  const size_t entry = 4 + 2 * field;
  if (entry + 2 > Load<uint16_t>(vtable)) return 0;
  const uint16_t offset = Load<uint16_t>(vtable + entry);
  return offset == 0 ? 0 : position_ + offset;
}

std::string_view Table::Elements(int field, size_t element_size) const {
  const size_t at = Find(field);
  if (at == 0) return {};
  const size_t vector = Follow(at);
  return Range(vector + 4, Load<uint32_t>(vector) * element_size);
}

std::vector<int> Table::SetFields() const {
  if (!*this) return {};
  const size_t vtable = position_ - Load<int32_t>(position_);
  std::multimap<size_t, int> fields;  // By position.
  for (int field = 0; 4 + 2 * field < Load<uint16_t>(vtable); ++field) {
    if (const size_t at = Find(field)) fields.emplace(at, field);
  }
  std::vector<int> set;
  for (const auto& [at, field] : fields) {
    // A field ends where the next starts, but for padding, which is zeros.
    const auto next = fields.upper_bound(at);
    const size_t end = next == fields.end() ? position_ + Load<uint16_t>(vtable + 2) : next->first;
    if (Range(at, end - at).find_first_not_of('\0') != std::string_view::npos) set.push_back(field);
  }
  return set;
}

Table Table::Child(int field) const {
  const size_t at = Find(field);
  return at == 0 ? Table() : Table(buffer_, Follow(at));
}

std::vector<Table> Table::Children(int field) const {
  const std::string_view offsets = Elements(field, 4);
  std::vector<Table> tables;
  for (size_t i = 0; i < offsets.size(); i += 4) {
    tables.push_back({buffer_, Follow(offsets.data() - buffer_.data() + i)});
  }
  return tables;
}

}  // namespace ingot::tflite
