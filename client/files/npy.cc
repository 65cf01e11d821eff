#include <algorithm>
#include <cstring>
#include <utility>

#include "files/formats.h"
#include "files/text.h"

namespace winnow::files {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMostHeaderBytes = 65535;
constexpr size_t kMostAxes = 64;

template <class From, class To>
void widen_all(std::vector<std::byte>& data) {
  std::vector<std::byte> wide(data.size() / sizeof(From) * sizeof(To));
  for (size_t i = 0; i < data.size() / sizeof(From); ++i) {
    From value{};
    std::memcpy(&value, &data[i * sizeof(From)], sizeof(From));
    if (!std::in_range<To>(value)) throw invalid_argument("the uint64 ", +value, " is beyond int64");
    const auto widened = static_cast<To>(value);
    std::memcpy(&wide[i * sizeof(To)], &widened, sizeof(To));
  }
  data = std::move(wide);
}

struct Type {
  std::string_view code;  ///< NumPy's: a letter, and the size in bytes.
  DType dtype;
  void (*widen)(std::vector<std::byte>&) = nullptr;

  size_t size() const { return code[1] - '0'; }
};

constexpr std::array kTypes{Type{"f2", DType::kFloat16},
                            Type{"f4", DType::kFloat32},
                            Type{"f8", DType::kFloat64},
                            Type{"i4", DType::kInt32},
                            Type{"i8", DType::kInt64},
                            Type{"u1", DType::kUInt8},
                            Type{"b1", DType::kUInt8},
                            Type{"i1", DType::kInt32, widen_all<int8_t, int32_t>},
                            Type{"i2", DType::kInt32, widen_all<int16_t, int32_t>},
                            Type{"u2", DType::kInt32, widen_all<uint16_t, int32_t>},
                            Type{"u4", DType::kInt64, widen_all<uint32_t, int64_t>},
                            Type{"u8", DType::kInt64, widen_all<uint64_t, int64_t>}};

std::string_view take(std::string_view& bytes, size_t count, const char* what) {
  if (bytes.size() < count) throw invalid_argument("the .npy file ends within its ", what);
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

/// Takes the header, a Python dict, from the front of `bytes`. Returns it without spaces and with single quotes.
std::string take_header(std::string_view& bytes) {
  const char version = take(bytes, kMagic.size() + 2, "header")[kMagic.size()];
  if (version < 1 || version > 3) throw invalid_argument("version ", +version, " of the .npy format is not known");
  const std::string_view length_bytes = take(bytes, version == 1 ? 2 : 4, "header");
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kMostHeaderBytes) throw invalid_argument("the .npy header is too long");
  std::string header(take(bytes, length, "header"));
  std::erase(header, ' ');
  std::replace(header.begin(), header.end(), '"', '\'');
  return header;
}

/// The text after `key`, up to one of `ends`.
std::string_view value_of(std::string_view header, std::string_view key, std::string_view ends) {
  const size_t at = header.find(key);
  const size_t stop = at == std::string_view::npos ? at : header.find_first_of(ends, at + key.size());
  if (stop == std::string_view::npos)
    throw invalid_argument("the .npy header has no plain ", key.substr(0, key.find(':')));
  return header.substr(at + key.size(), stop - at - key.size());
}

const Type& type_of(std::string_view description) {
  if (description.ends_with('O'))
    throw invalid_argument("the .npy dtype is object, a pickle, which is never loaded; save an array of numbers");
  for (const Type& type : kTypes) {
    if (description.find_first_of("<>|=") == 0 && description.substr(1) == type.code) return type;
  }
  throw invalid_argument("the .npy dtype ", quote(description), " is not a float of up to 64 bits, an integer or bool");
}

Shape shape_of(std::string_view list) {
  Shape shape;
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    // Python 2 wrote 3L.
    const std::optional<int64_t> extent =
        number_in<int64_t>(item.substr(0, item.size() - (item.ends_with('L') ? 1 : 0)));
    if (!extent || shape.size() == kMostAxes) throw invalid_argument("the .npy shape is not a short list of integers");
    shape.push_back(*extent);
    list.remove_prefix(std::min(item.size() + 1, list.size()));
  }
  return shape;
}

std::vector<std::byte> from_fortran_order(const Tensor& tensor) {
  const size_t size = size_of(tensor.dtype);
  std::vector<std::byte> data(tensor.data.size());
  for (size_t from = 0; from < data.size() / size; ++from) {
    size_t to = 0;
    size_t rest = from;
    for (const int64_t extent : tensor.shape) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&data[to * size], &tensor.data[from * size], size);
  }
  return data;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor parse_npy(std::string_view bytes, bool keeps_int8) {
  const std::string header = take_header(bytes);
  if (header.find("'descr':[") != std::string::npos)
    throw invalid_argument("the .npy dtype has named fields; save a plain array, or CSV with a header");
  const std::string_view description = value_of(header, "'descr':'", "'");
  Type type = type_of(description);
  if (keeps_int8 && type.code == "i1") type = {type.code, DType::kInt8};
  const std::string_view fortran = value_of(header, "'fortran_order':", ",}");
  if (fortran != "True" && fortran != "False") throw invalid_argument("the .npy fortran_order is not True or False");

  Tensor tensor{type.dtype, shape_of(value_of(header, "'shape':(", ")")), {}};
  const auto elements = std::as_bytes(std::span(take(bytes, element_count(tensor.shape) * type.size(), "data")));
  if (!bytes.empty()) throw invalid_argument("the .npy file has more data than its shape ", to_string(tensor.shape));
  tensor.data.assign(elements.begin(), elements.end());
  if (description.starts_with('>')) {
    for (size_t at = 0; at < tensor.data.size(); at += type.size())
      std::reverse(&tensor.data[at], &tensor.data[at] + type.size());
  }
  if (type.widen != nullptr) type.widen(tensor.data);
  if (fortran == "True") tensor.data = from_fortran_order(tensor);
  return tensor;
}

void write_npy(std::ostream& out, const Tensor& matrix) {
  constexpr size_t kDataOffset = 128;
  const auto* type =
      std::find_if(kTypes.begin(), kTypes.end(), [&matrix](const Type& each) { return each.dtype == matrix.dtype; });
  std::string header = concat("{'descr': '<", type->code, "', 'fortran_order': False, 'shape': (", matrix.shape[0],
                              ", ", matrix.shape[1], "), }");
  header.resize(kDataOffset - kMagic.size() - 5, ' ');
  out << kMagic << '\1' << '\0' << static_cast<char>(header.size() + 1) << '\0' << header << '\n';
  out.write(reinterpret_cast<const char*>(matrix.data.data()), static_cast<std::streamsize>(matrix.data.size()));
}

}  // namespace winnow::files
