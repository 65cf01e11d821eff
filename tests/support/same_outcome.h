#pragma once

// For properties that hold of errors as well as of answers.

#include <gtest/gtest.h>

#include "winnow/error.h"

namespace winnow::testing {

template <class Call>
auto outcome_of(Call call) -> Outcome<decltype(call())> {
  try {
    return call();
  } catch (const Error& error) {
    return error;
  }
}

template <class T>
::testing::AssertionResult are_same(const Outcome<T>& got, const Outcome<T>& expected) {
  const auto words = [](const Outcome<T>& outcome) { return outcome.ok() ? "an answer" : outcome.error().what(); };
  const bool same = got.ok() ? expected.ok() && got.value() == expected.value()
                             : !expected.ok() && got.error().code() == expected.error().code() &&
                                   got.error().details() == expected.error().details() &&
                                   std::string_view(words(got)) == words(expected);
  return same ? ::testing::AssertionSuccess()
              : ::testing::AssertionFailure() << words(got) << "; but expected " << words(expected);
}

}  // namespace winnow::testing
