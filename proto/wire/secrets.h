#pragma once

// Reading the files behind TLS and tokens, alike at both ends.

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>

#include "winnow/error.h"

namespace winnow::wire {

inline std::string read_pem(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw invalid_argument("cannot read ", path, ": ", std::strerror(errno));
  std::ostringstream text;
  text << file.rdbuf();
  if (text.str().find("-----BEGIN ") == std::string::npos) throw invalid_argument(path, " is not a PEM file");
  return text.str();
}

/// Returns the file's token without the white space around it. No error shows any of the token.
inline std::string read_token(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw invalid_argument("cannot read ", path, ": ", std::strerror(errno));
  std::string token;
  std::string more;
  if (!(file >> token) || file >> more ||
      !std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; })) {
    throw invalid_argument(path, " must hold one token of printable ASCII, without spaces");
  }
  return token;
}

}  // namespace winnow::wire
