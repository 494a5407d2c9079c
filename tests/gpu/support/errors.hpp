#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "muster/muster.hpp"

namespace muster::test {

/// Expects `action` to throw an Error with this result, and with `text` in its message.
inline void expect_error(muster_result_t result, const std::string& text,
                         const std::function<void()>& action) {
  try {
    action();
    ADD_FAILURE() << "no error; expected '" << text << "'";
  } catch (const Error& error) {
    EXPECT_EQ(error.result(), result) << error.what();
    EXPECT_THAT(error.what(), testing::HasSubstr(text));
  }
}

}  // namespace muster::test
