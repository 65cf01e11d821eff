#pragma once

// The error that each ImageStatus stands for.

#include "winnow/kernels/padded.h"

namespace winnow {

/// For a status other than kOk. The caller adds which frame or image.
Error nms_error(ImageStatus status, int64_t detail);
Error detect_error(ImageStatus status, int64_t detail);

}  // namespace winnow
