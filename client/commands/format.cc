#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "client/commands/console.h"

namespace ingot::cli {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// HISTORY_FIRST_COMPILE, of the enum History, gives "first_compile".
std::string EnumWord(const google::protobuf::EnumValueDescriptor& value) {
  const std::string& zero = value.type()->value(0)->name();
  std::string word = value.name().substr(zero.rfind('_') + 1);
  for (char& letter : word) letter = static_cast<char>(std::tolower(letter));
  return word;
}

// `index` is negative for a field that is not a list.
Json JsonOfField(const Message& message, const FieldDescriptor* field, int index) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
#define INGOT_FIELD(Type) \
  (index < 0 ? fields.Get##Type(message, field) : fields.GetRepeated##Type(message, field, index))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return INGOT_FIELD(Int32);
    case FieldDescriptor::CPPTYPE_INT64:
      return INGOT_FIELD(Int64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return INGOT_FIELD(UInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return INGOT_FIELD(UInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return INGOT_FIELD(Double);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return INGOT_FIELD(Float);
    case FieldDescriptor::CPPTYPE_BOOL:
      return INGOT_FIELD(Bool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return EnumWord(*INGOT_FIELD(Enum));
    case FieldDescriptor::CPPTYPE_STRING:
      return INGOT_FIELD(String);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      break;
  }
  if (index < 0 && !fields.HasField(message, field)) return nullptr;
  return JsonOf(INGOT_FIELD(Message));
#undef INGOT_FIELD
}

size_t DisplayWidth(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

Json JsonOf(const Message& message) {
  Json json = Json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    Json& value = json[field->name()];
    value = field->is_repeated() ? Json::array() : JsonOfField(message, field, -1);
    const int size = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 0;
    for (int index = 0; index < size; ++index) value.push_back(JsonOfField(message, field, index));
  }
  return json;
}

std::string FormatTable(std::string_view alignment,
                        const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths.at(i) = std::max(widths.at(i), DisplayWidth(Printable(row[i])));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      const std::string padding(widths[i] - DisplayWidth(cell), ' ');
      line += (alignment[i] == 'r' ? padding + cell : cell + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace ingot::cli
