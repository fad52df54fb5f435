// Ctrl-C, and the other signals that end the command.
#pragma once

namespace surefuse::cli {

/// From now on they first remove the files that are half written. Call it before any thread starts.
void clean_up_when_interrupted();

/// Leaves them to a program that the command waits for, until it is called with 0.
void pass_interrupts_to(int process);
/// If the program died of one that the command got too, the command now does the same.
void die_if_interrupted_by(int signal);

}  // namespace surefuse::cli
