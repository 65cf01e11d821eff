#pragma once

// Between a struct that lists its fields in `kFields` and the message that has fields of the same names.

#include <google/protobuf/message.h>
#include <google/protobuf/reflection.h>

#include <optional>
#include <vector>

#include "winnow/error.h"
#include "winnow/fields.h"

namespace winnow::wire {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

/// Throws if the message has fields from a later version of the contract, whose meaning would be lost.
inline void refuse_unknown_fields(const Message& message) {
  const google::protobuf::UnknownFieldSet& unknown = message.GetReflection()->GetUnknownFields(message);
  if (unknown.empty()) return;
  throw invalid_argument(message.GetDescriptor()->name(), " has field ", unknown.field(0).number(),
                         ", which this version of Winnow does not know");
}

/// Calls `visit(descriptor, value)` for each field. A struct always goes with the same type of message.
template <class Struct, class Visit>
void for_each_wire_field(Struct& plain, const Message& message, Visit visit) {
  static const std::vector<const FieldDescriptor*> kDescriptors = [&] {
    std::vector<const FieldDescriptor*> found;
    for_each_field(plain, [&](const FieldNames& names, const auto& /*value*/) {
      found.push_back(message.GetDescriptor()->FindFieldByName(std::string(names.name)));
      if (found.back() == nullptr) throw std::logic_error(concat("winnow.proto lacks the field ", names.name));
    });
    return found;
  }();
  auto descriptor = kDescriptors.begin();
  for_each_field(plain, [&](const FieldNames& /*names*/, auto& value) { visit(**descriptor++, value); });
}

/// A field that the message leaves unset keeps its value. Unknown fields are passed over, as a reply's should be.
template <class Struct>
void read_known_fields(const Message& message, Struct& out);

/// As `read_known_fields`, but for a request, which is refused if it has unknown fields.
template <class Struct>
void read_fields(const Message& message, Struct& out) {
  refuse_unknown_fields(message);
  read_known_fields(message, out);
}

template <class Struct>
void write_fields(const Struct& plain, Message& out);

template <class T>
void read_field(const Reflection& reflection, const Message& message, const FieldDescriptor& field, T& out) {
  if constexpr (kHasFields<T>) {
    read_fields(reflection.GetMessage(message, &field), out);
  } else if constexpr (std::is_enum_v<T>) {
    out = static_cast<T>(reflection.GetEnumValue(message, &field));
  } else if constexpr (std::is_same_v<T, bool>) {
    out = reflection.GetBool(message, &field);
  } else if constexpr (std::is_same_v<T, int32_t>) {
    out = reflection.GetInt32(message, &field);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    out = reflection.GetInt64(message, &field);
  } else if constexpr (std::is_same_v<T, float>) {
    out = reflection.GetFloat(message, &field);
  } else if constexpr (std::is_same_v<T, std::string>) {
    out = reflection.GetString(message, &field);
  } else {
    out = reflection.GetDouble(message, &field);
  }
}

template <class T>
void read_field(const Reflection& reflection, const Message& message, const FieldDescriptor& field,
                std::optional<T>& out) {
  read_field(reflection, message, field, out.emplace());
}

template <class T>
void read_field(const Reflection& reflection, const Message& message, const FieldDescriptor& field,
                std::vector<T>& out) {
  out.resize(reflection.FieldSize(message, &field));
  for (int i = 0; i < std::ssize(out); ++i) {
    if constexpr (kHasFields<T>) {
      read_fields(reflection.GetRepeatedMessage(message, &field, i), out[i]);
    } else {
      out[i] = reflection.GetRepeatedFieldRef<T>(message, &field).Get(i);
    }
  }
}

template <class Struct>
void read_known_fields(const Message& message, Struct& out) {
  const Reflection& reflection = *message.GetReflection();
  for_each_wire_field(out, message, [&](const FieldDescriptor& field, auto& value) {
    if (!field.has_presence() || reflection.HasField(message, &field)) read_field(reflection, message, field, value);
  });
}

template <class T>
void write_field(const Reflection& reflection, const T& value, const FieldDescriptor& field, Message& out) {
  if constexpr (kHasFields<T>) {
    write_fields(value, *reflection.MutableMessage(&out, &field));
  } else if constexpr (std::is_enum_v<T>) {
    reflection.SetEnumValue(&out, &field, static_cast<int>(value));
  } else if constexpr (std::is_same_v<T, bool>) {
    reflection.SetBool(&out, &field, value);
  } else if constexpr (std::is_same_v<T, int32_t>) {
    reflection.SetInt32(&out, &field, value);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    reflection.SetInt64(&out, &field, value);
  } else if constexpr (std::is_same_v<T, float>) {
    reflection.SetFloat(&out, &field, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    reflection.SetString(&out, &field, value);
  } else {
    reflection.SetDouble(&out, &field, value);
  }
}

template <class T>
void write_field(const Reflection& reflection, const std::optional<T>& value, const FieldDescriptor& field,
                 Message& out) {
  if (value) write_field(reflection, *value, field, out);
}

template <class T>
void write_field(const Reflection& reflection, const std::vector<T>& list, const FieldDescriptor& field, Message& out) {
  for (const T& each : list) {
    if constexpr (kHasFields<T>) {
      write_fields(each, *reflection.AddMessage(&out, &field));
    } else {
      reflection.GetMutableRepeatedFieldRef<T>(&out, &field).Add(each);
    }
  }
}

template <class Struct>
void write_fields(const Struct& plain, Message& out) {
  const Reflection& reflection = *out.GetReflection();
  for_each_wire_field(
      plain, out, [&](const FieldDescriptor& field, const auto& value) { write_field(reflection, value, field, out); });
}

}  // namespace winnow::wire
