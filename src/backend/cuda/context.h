// A GPU's primary context, which is the one that the CUDA runtime, and so PyTorch, uses too.
#pragma once

#include "backend/cuda/driver.h"

namespace surefuse::backend::cuda {

/// It is never released, as the CUDA runtime's is not: that would end the caller's graphs and take long.
struct Context {
  Driver driver;
  int device = 0;
  CUctx_st* handle = nullptr;
};

/// Makes the context this thread's current one, and afterwards puts back the caller's.
class CurrentContext {
 public:
  explicit CurrentContext(const Context& context) noexcept : driver_(context.driver) {
    // A failure here is reported by the call that needed the context.
    CUctx_st* current = nullptr;
    driver_.cuCtxGetCurrent(&current);
    pushed_ = current != context.handle && driver_.cuCtxPushCurrent(context.handle) == kSuccess;
  }
  ~CurrentContext() {
    CUctx_st* popped = nullptr;
    if (pushed_) driver_.cuCtxPopCurrent(&popped);
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;

 private:
  const Driver& driver_;
  bool pushed_ = false;
};

/// As `CurrentContext`, for calls that are no part of a stream's work. Without it, the driver refuses them
/// while any stream is being captured, and spoils that capture.
class OutsideCapture {
 public:
  explicit OutsideCapture(const Context& context) noexcept : driver_(context.driver), current_(context) {
    driver_.cuThreadExchangeStreamCaptureMode(&mode_);
  }
  ~OutsideCapture() { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  const Driver& driver_;
  CurrentContext current_;
  int mode_ = kCaptureModeRelaxed;
};

}  // namespace surefuse::backend::cuda
