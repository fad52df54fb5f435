#pragma once

#include <stdexcept>

namespace surefuse {

/// The job cannot be done, and the message says why: a bad program, argument, file or device.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A fault in Surefuse itself. No input should cause one.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

}  // namespace surefuse
