// What to check: a kernel, and how to launch it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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
};

/// One axis of the grid: enough blocks to cover a symbol, each taking `size` of it.
struct Tile {
  std::string symbol;
  std::int64_t size = 32;
};

struct Request {
  Source source;
  std::string kernel;  // mangled or not; may be empty if the source has only one

  Dim3 grid;
  std::vector<Tile> tiles;    // if there are any, they give the grid
  std::optional<Dim3> block;  // by default the one that the kernel requires, or else the tiles, or else 32
  std::int64_t shared_bytes = 0;

  /// One for each parameter: the name of an input, an output or a symbol; a number; `z=0` or `z=x` for an
  /// output that starts as zeros or as an input; `scratch:BYTES` for zeroed memory; or `map:x:BOX` for a
  /// tensor map. By default the inputs, the outputs and the symbols.
  std::optional<std::vector<std::string>> arguments;

  std::optional<double> relative_tolerance;
  std::optional<double> absolute_tolerance;

  std::string device = "sim";  // "sim", "sim:sm_80", "cuda" or "cuda:1"
};

}  // namespace surefuse::check
