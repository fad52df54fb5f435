// The only file that includes CLI11, which is slow to compile.
#include "cli/options.h"

#include <CLI/CLI.hpp>

#include "support/error.h"
#include "support/suggest.h"
#include "support/version.h"

namespace surefuse::cli {
namespace {

constexpr const char* kExamples = R"(
Examples:
  surefuse run softmax.fuse --dim M=512 --dim N=4096 --verify
  surefuse run softmax.fuse --input x=x.npy --out results
  surefuse bench softmax.fuse --dim M=32768 --dim N=4096
  surefuse emit softmax.fuse --target sm_90
  surefuse check add.cu --spec add.fuse --dim N=200 --tile N=32 --block 32
  surefuse simulate -- ./my_cuda_program
  surefuse determinism -- python train.py
  surefuse diff-dumps before after --quiet

Exit status: 0 for success, 1 for a difference or a failed check, 2 if the job could not be done.
'surefuse COMMAND --help' lists a command's options.
)";

class CommandLine {
 public:
  explicit CommandLine(Options& options) : options_(options) {
    app_.set_version_flag("--version", formatted("surefuse {}", version()), "Print the version and exit");
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(32);
    app_.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    add_run();
    add_bench();
    add_explain();
    add_emit();
    add_check();
    add_simulate();
    add_capture();
    add_diff_code();
    add_determinism();
    add_diff_dumps();
    add_replay();
    add_cache();
    add_subcommand("doctor", doctor, "Say which back ends work here, and how to get the others");
    app_.footer(kExamples);  // last, or the subcommands would inherit it
  }

  Subcommand parse(const std::vector<std::string>& arguments, const Console& console) {
    if (arguments.empty()) {
      console.err(app_.help());
      fail("no command was given");
    }
    const std::string& first = arguments[0];
    const auto known = std::find(names_.begin(), names_.end(), first);
    if (known == names_.end() && !first.starts_with("-")) {
      fail("'{}' is not a command{}\nThe commands are {}.", first, suggestion(first, names_),
           join(names_, ", "));
    }
    // Another command's arguments must stay as they are, and CLI11 would split one such as "[a,b]".
    const bool runs_another = first == "determinism" || first == "simulate" || first == "capture";
    const auto end = runs_another ? std::find(arguments.begin(), arguments.end(), "--") : arguments.end();
    try {
      app_.parse(std::vector<std::string>(std::make_reverse_iterator(end), arguments.rend()));
      if (end != arguments.end()) options_.words.insert(options_.words.end(), end + 1, arguments.end());
    } catch (const CLI::CallForHelp&) {
      console.out(app_.help());
      return nullptr;
    } catch (const CLI::CallForVersion&) {
      console.out(app_.version() + "\n");
      return nullptr;
    } catch (const CLI::ParseError& error) {
      fail("{}\nSee 'surefuse {}--help'.", explain_refusal(error), known == names_.end() ? "" : first + " ");
    }
    if (known == names_.end()) fail("no command was given\nSee 'surefuse --help'.");
    return subcommands_[known - names_.begin()];
  }

 private:
  std::string explain_refusal(const CLI::ParseError& error) const {
    const std::vector<CLI::App*> chosen = app_.get_subcommands();
    const CLI::App& command = chosen.empty() ? app_ : *chosen[0];
    std::vector<std::string> known;
    for (const CLI::Option* option : command.get_options()) known.push_back(option->get_name());
    for (const std::string& extra : command.remaining()) {
      const std::string name = extra.substr(0, extra.find('='));
      if (name.starts_with("-")) return formatted("there is no option '{}'{}", name, suggestion(name, known));
    }
    return error.what();
  }

  CLI::App& add_subcommand(const char* name, Subcommand subcommand, const char* description) {
    names_.emplace_back(name);
    subcommands_.push_back(subcommand);
    CLI::App& command = *app_.add_subcommand(name, description);
    command.add_flag("--json", options_.json, "Report in JSON");
    return command;
  }

  static CLI::Option* add(CLI::App& command, const char* name, const char* form, std::string& value,
                          const char* description) {
    return command.add_option(name, value, description)->type_name(form);
  }

  static void add_repeatable(CLI::App& command, const char* name, const char* form,
                             std::vector<std::string>& values, const char* description) {
    command.add_option(name, values, description)
        ->type_name(form)
        ->allow_extra_args(false)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  void add_problem_options(CLI::App& command, const char* devices) {
    add_repeatable(command, "--dim", "NAME=N", options_.dims, "Bind a symbol; input files bind theirs");
    add_repeatable(command, "--input", "INPUT", options_.inputs,
                   "NAME=FILE.npy, FILE.safetensors, NAME=FILE.safetensors:TENSOR or NAME=NUMBER");
    add(command, "--seed", "N", options_.seed,
        "The seed of the random inputs (default 0). Beside input files, it allows random ones");
    add(command, "--device", "DEVICE", options_.device, devices);
    add(command, "--target", "TARGET", options_.target,
        "What to compile for without a GPU, such as sm_90 or cpu");
  }

  CLI::Option* add_positionals(CLI::App& command, const char* name, const char* form,
                               const char* description) {
    return command.add_option(name, options_.words, description)
        ->type_name(form)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  void add_compile_options(CLI::App& command) {
    add_problem_options(command, "cpu, cuda, hip or sim (default: a GPU if there is one, else cpu)");
    add(command, "--math", "MODE", options_.math, "default, or portable for the same bits on every device");
    command.add_flag("--no-fma", options_.no_fma, "Round each product before it is added");
  }

  CLI::App& add_compiling(const char* name, Subcommand subcommand, const char* description) {
    CLI::App& command = add_subcommand(name, subcommand, description);
    add(command, "program", "P.fuse", options_.program, "The program")->required();
    add_compile_options(command);
    return command;
  }

  void add_run() {
    CLI::App& command = add_compiling("run", run, "Compile a program and run it");
    command.add_flag("--verify", options_.verify, "Compare the outputs with the reference");
    add(command, "--out", "PATH", options_.out,
        "Write PATH/NAME.npy for each output, or one .safetensors file");
  }

  void add_bench() {
    CLI::App& command = add_subcommand("bench", bench, "Time programs against a copy of the same bytes");
    add_positionals(command, "cases", "P.fuse[:M=8,...]", "The programs, each with extents of its own")
        ->required();
    add_compile_options(command);
    add(command, "--repeats", "N", options_.repeats, "How many timings the median is taken of (default 10)");
  }

  void add_explain() {
    add_compiling("explain", explain, "Show the kernels, the cuts and each tensor's loops");
  }

  void add_emit() {
    CLI::App& command = add_compiling("emit", emit_code, "Print the generated code");
    add(command, "--format", "FORMAT", options_.format,
        "source (default), ptx or binary; or a pass's result: plan, groups or ir");
    add(command, "--out", "DIR", options_.out, "Write KERNEL.EXT and KERNEL.json for each kernel");
  }

  void add_check() {
    CLI::App& command =
        add_subcommand("check", check, "Run a GPU kernel on the CPU, and judge its results and accesses");
    Options::Check& own = options_.check;
    add(command, "file", "K.cu|K.ptx", own.file, "The kernel")->required();
    add(command, "--spec", "P.fuse", options_.program,
        "What the kernel should compute (default: judge only its accesses)");
    add_problem_options(command, "sim (default), or cuda to compare the results only");
    add(command, "--kernel", "NAME", own.kernel,
        "Which kernel, or an instance of a template such as 'k<32>'");
    CLI::Option* grid = add(command, "--grid", "X[,Y,Z]", own.grid, "Blocks in the grid (default 1)");
    add(command, "--tile", "N0=32,...", own.tile, "Along x, y and z, enough blocks to cover a symbol")
        ->excludes(grid);
    add(command, "--block", "X[,Y,Z]", own.block,
        "Threads in a block (default: the kernel's, the tile, or 32)");
    add(command, "--cluster", "X[,Y,Z]", own.cluster, "Blocks in a cluster, if the launch gives that");
    add(command, "--shared", "BYTES", own.shared, "Dynamic shared memory");
    command
        .add_option_function<std::string>(
            "--args", [&own](const std::string& list) { own.arguments = list; },
            "The parameters, such as x,z,N,0 (default: inputs, outputs, symbols)")
        ->type_name("LIST");
    add(command, "--input-kinds", "LIST", own.input_kinds,
        "Of small, wide, negative, offset, negative-offset and constant (default: all)");
    add_waivers(command);
    add(command, "--rtol", "X", own.rtol, "Relative tolerance (default 1e-3, more for narrow floats)");
    add(command, "--atol", "X", own.atol, "Absolute tolerance (default: scaled to the output)");
    add_repeatable(command, "-I", "DIR", own.include_folders, "Look for headers there");
    add_repeatable(command, "-D", "NAME[=VALUE]", own.definitions, "Define a macro");
    add_repeatable(command, "--flag", "FLAG", own.flags,
                   "Give the compiler a flag, as in --flag=--use_fast_math");
    command.add_flag("--log", own.log, "Show values and accesses even if the kernel passes");
    add(command, "--html", "FILE", own.html, "PhiloxWords each block's accesses in a page");
  }

  void add_simulate() {
    CLI::App& command =
        add_subcommand("simulate", simulate, "Run a CUDA program with no GPU, under all checks");
    add_waivers(command);
    add_positionals(command, "command", "-- COMMAND", "The program and its arguments");
  }

  void add_capture() {
    CLI::App& command =
        add_subcommand("capture", capture, "Run a CUDA program on a GPU, for its dumps and replacements");
    add_positionals(command, "command", "-- COMMAND", "The program and its arguments");
  }

  void add_waivers(CLI::App& command) {
    add_repeatable(command, "--allow", "KIND[@FILE:LINE]", options_.check.allowed,
                   "Report such findings without failing");
  }

  CLI::App& add_comparing(const char* name, Subcommand subcommand, const char* description) {
    CLI::App& command = add_subcommand(name, subcommand, description);
    add(command, "A", "DIR", options_.folders[0], "The first folder")->required();
    add(command, "B", "DIR", options_.folders[1], "The second")->required();
    return command;
  }

  void add_diff_code() {
    CLI::App& command = add_comparing("diff-code", diff_code, "Compare two folders of generated kernels");
    add(command, "--html", "FILE", options_.html, "Write the differences as a page too");
  }

  void add_determinism() {
    CLI::App& command = add_subcommand(
        "determinism", determinism, "Run a command several times, and compare its kernels and their results");
    add(command, "-n", "N", options_.runs,
        "How many runs; the cache is off, cold and warm in turn (default 5)");
    add_positionals(command, "command", "-- COMMAND", "The command and its arguments");
  }

  void add_diff_dumps() {
    CLI::App& command = add_comparing("diff-dumps", diff_dumps, "Compare two folders of dumped launches");
    add(command, "--kernel", "SUBSTRING", options_.kernel, "Only the kernels whose names contain it");
    command.add_flag("--quiet", options_.quiet, "Leave out equal pairs");
  }

  void add_replay() {
    CLI::App& command =
        add_subcommand("replay", replay, "Run one dumped launch again, and compare its results");
    add(command, "dump", "DIR", options_.folders[0], "What SUREFUSE_DUMP_DIR wrote")->required();
    add(command, "--kernel", "NAME", options_.kernel, "The kernel, or a part of its name that no other has");
    add(command, "--launch", "N", options_.launch, "The launch's number (default: the kernel's first)");
    add(command, "--with", "FILE", options_.with, "Run this source, PTX or compiled object in its place");
    add(command, "--device", "DEVICE", options_.device,
        "Default: where it was dumped, or sim without that GPU");
  }

  void add_cache() {
    CLI::App& command = add_subcommand("cache", manage_cache, "Manage compiled kernels");
    add_positionals(command, "action", "ACTION", "info, clear, export FILE or import FILE")->required();
  }

  Options& options_;
  CLI::App app_{"Compiles tensor programs into fused kernels, and checks GPU kernels without a GPU.",
                "surefuse"};
  std::vector<std::string> names_;
  std::vector<Subcommand> subcommands_;
};

}  // namespace

Subcommand parse_command_line(const std::vector<std::string>& arguments, Options& options,
                              const Console& console) {
  return CommandLine(options).parse(arguments, console);
}

}  // namespace surefuse::cli
