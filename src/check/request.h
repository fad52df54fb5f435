// What to check: a kernel, and how to launch it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "check/input_kinds.h"
#include "check/waiver.h"
#include "sim/simulator.h"

namespace surefuse::check {

using sim::Dim3;

struct Source {
  enum class Language : std::uint8_t { Cuda, Ptx };

  std::string name;  // for messages; headers beside this path can be included
  std::string text;
  Language language = Language::Cuda;
  std::vector<std::string> include_folders;
  std::vector<std::string> definitions;  // "NAME" or "NAME=VALUE"
  std::vector<std::string> flags;        // for the compiler
};

/// One axis of the grid: enough blocks to cover a symbol, each taking `size` of it.
struct Tile {
  std::string symbol;
  std::int64_t size = 32;
};

struct Request {
  Source source;
  std::string
      kernel;  // mangled or not, or an instance of a template; may be empty if the source has only one

  Dim3 grid;
  std::vector<Tile> tiles;    // if there are any, they give the grid
  std::optional<Dim3> block;  // by default the one that the kernel requires, or else the tiles, or else 32
  std::optional<Dim3> cluster;
  std::int64_t shared_bytes = 0;

  /// One for each parameter, as `docs/reference/checking.md` lists them. By default the inputs, the outputs
  /// and the symbols.
  std::optional<std::vector<std::string>> arguments;

  std::optional<double> relative_tolerance;
  std::optional<double> absolute_tolerance;
  std::vector<InputKind> input_kinds;  // by default all, unless the launch is large
  std::vector<Waiver> waivers;

  bool logs_shared_memory = false;  // for the page
  std::string device = "sim";       // "sim", "sim:sm_80", "cuda" or "cuda:1"
};

}  // namespace surefuse::check
