#include "files/input.h"

#include <iconv.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "files/text.h"
#include "winnow/error.h"

namespace winnow::files {
namespace {

using namespace std::string_view_literals;

constexpr size_t kPieceBytes = size_t{1} << 16;

struct Signature {
  std::string_view start;
  const char* meaning;
};

constexpr std::array kMarks{Signature{kUtf8Mark, "UTF-8"}, Signature{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                            Signature{"\0\0\xFE\xFF"sv, "UTF-32BE"}, Signature{"\xFF\xFE", "UTF-16LE"},
                            Signature{"\xFE\xFF", "UTF-16BE"}};

constexpr std::array kOtherKinds{
    Signature{"PK\3\4", "a zip archive, such as .npz, .pt or .xlsx; save one array as .npy, or the sheet as CSV"},
    Signature{"\xD0\xCF\x11\xE0", "an Excel workbook; save the sheet as CSV"},
    Signature{"\x1F\x8B", "compressed; pipe it through zcat, and give - as the file"},
    Signature{"\x80\2", "a pickle, which is never loaded; save the array with numpy.save"},
    Signature{"\x80\4", "a pickle, which is never loaded; save the array with numpy.save"},
    Signature{"\x80\5", "a pickle, which is never loaded; save the array with numpy.save"}};

Error not_text(std::string_view before, const std::string& cause) {
  return invalid_argument(
      "line ", line_at(before, before.size()), " ", cause,
      "; for other text give --encoding (such as windows-1252 or UTF-16LE), and for a raw tensor give --shape");
}

std::string to_utf8(std::string_view bytes, const std::string& encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1)
    throw invalid_argument("unknown encoding ", quote(encoding), "; iconv --list names those that there are");
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);

  std::string text;
  text.reserve(bytes.size());
  std::string piece(std::min(kPieceBytes, bytes.size() + 64), '\0');
  char* from = const_cast<char*>(bytes.data());
  for (size_t left = bytes.size(); left > 0;) {
    char* to = piece.data();
    size_t room = piece.size();
    const bool failed = iconv(opened, &from, &left, &to, &room) == static_cast<size_t>(-1) && errno != E2BIG;
    const std::string_view made(piece.data(), piece.size() - room);
    const size_t nul = made.find('\0');
    text += made.substr(0, nul);
    if (nul != std::string_view::npos) throw not_text(text, "has a NUL byte");
    if (failed) throw not_text(text, "is not " + encoding);
  }
  return text;
}

void remove_fence(std::string& text) {
  constexpr std::string_view kFence = "```";
  if (!text.starts_with(kFence)) return;
  text.erase(0, text.find_first_of("\r\n"));
  const size_t end = text.find_last_not_of(" \r\n") + 1;
  if (std::string_view(text).substr(0, end).ends_with(kFence)) text.resize(end - kFence.size());
}

}  // namespace

std::string load(const std::string& path, int64_t max_bytes) {
  const std::unique_ptr<FILE, int (*)(FILE*)> opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"),
                                                     std::fclose);
  FILE* file = path == "-" ? stdin : opened.get();
  if (file == nullptr) throw invalid_argument("cannot be read: ", std::strerror(errno));
  const auto check_size = [max_bytes](int64_t size) {
    if (size <= max_bytes) return;
    throw Error(Code::kResourceExhausted, concat("it has more than the ", max_bytes, " bytes of --max-file-bytes"));
  };

  std::string bytes;
  struct stat status {};
  if (fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode)) {
    check_size(status.st_size);
    bytes.reserve(status.st_size);
  }
  std::string piece(kPieceBytes, '\0');
  while (const size_t count = std::fread(piece.data(), 1, piece.size(), file)) {
    check_size(static_cast<int64_t>(bytes.size() + count));
    bytes.append(piece, 0, count);
  }
  if (std::ferror(file) != 0) throw invalid_argument("cannot be read: ", std::strerror(errno));
  return bytes;
}

Text decode(std::string bytes, const std::string& encoding) {
  for (const auto& [start, kind] : kOtherKinds) {
    if (bytes.starts_with(start)) throw invalid_argument("this is ", kind);
  }
  const auto* mark = std::find_if(kMarks.begin(), kMarks.end(),
                                  [&bytes](const Signature& each) { return bytes.starts_with(each.start); });
  const bool marked = mark != kMarks.end();
  Text text{to_utf8(std::string_view(bytes).substr(marked ? mark->start.size() : 0), marked ? mark->meaning : encoding),
            marked};
  remove_fence(text.utf8);
  return text;
}

}  // namespace winnow::files
