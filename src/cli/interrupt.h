// Ctrl-C, and the other signals that end the command.
#pragma once

namespace surefuse::cli {

/// From now on they first remove the files that are half written. Call it before any thread starts.
void clean_up_when_interrupted();

}  // namespace surefuse::cli
