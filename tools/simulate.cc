// hearth-simulate: writes an unmerged MTZ file of simulated rotation data.

#include <cstdio>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/flags.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/version.h"
#include "server/workloads/merge/simulator.h"

namespace hearth::merge {
namespace {

absl::Status Write(const SimulationOptions& options, const std::string& path) {
  HEARTH_ASSIGN_OR_RETURN(const Simulation simulation, Simulate(options));
  HEARTH_RETURN_IF_ERROR(simulation.Write(path));
  std::printf("%s: %s rows of %s unique reflections in %s, with a = %g and b = %g\n",
              Printable(path).c_str(), WithCommas(std::ssize(simulation.rows)).c_str(),
              WithCommas(std::ssize(simulation.truth)).c_str(),
              simulation.crystal.space_group.name.c_str(), options.a, options.b);
  return absl::OkStatus();
}

absl::Status ParseCell(const std::string& text, Cell& cell) {
  const std::vector<std::string> words =
      absl::StrSplit(text, absl::ByAnyChar(" ,"), absl::SkipEmpty());
  if (words.size() != cell.size()) return absl::InvalidArgumentError("a cell has six numbers");
  for (size_t i = 0; i < cell.size(); ++i)
    HEARTH_RETURN_IF_ERROR(ParseFlagValue(words[i], cell[i]));
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  SimulationOptions options;
  std::string path;
  const CommandLine command_line(
      "hearth-simulate",
      "Simulates rotation data. The defaults give about a million fulls of lysozyme.", Version());
  const Flags flags = command_line.flags();
  const auto add = [&](const char* name, const char* placeholder, const char* help, auto& target) {
    flags.Option(name, placeholder, absl::StrCat(help, ". Default: ", target), target);
  };
  flags.Option("-o,--output", "PATH", "The unmerged MTZ file to write", path).Required();
  add("--seed", "N", "The same seed gives the same file", options.seed);
  add("--space-group", "SG", "A symbol or a number", options.space_group);
  flags.Custom("--cell", "A,B,C,ALPHA,BETA,GAMMA", "Default: " + FormatCell(options.cell),
               [&](const std::string& text) { return ParseCell(text, options.cell); });
  add("--d-min", "A", "The resolution limit", options.d_min);
  add("--wavelength", "A", "The wavelength", options.wavelength);
  add("--frames", "N", "The number of images", options.frames);
  add("--start", "DEG", "The first angle", options.start);
  add("--step", "DEG", "The rotation per image", options.step);
  add("--mosaicity", "DEG", "The rocking curve's standard deviation; above 0 it gives partials",
      options.mosaicity);
  add("-a", "X", "The true variance is a^2 (sigma^2 + (b I)^2)", options.a);
  add("-b", "X", "See -a", options.b);
  add("--zingers", "X", "The fraction of spots with a large false signal", options.zingers);
  if (const std::optional<int> code = command_line.Parse(argc, argv)) return *code;
  const absl::Status status = Write(options, path);
  if (status.ok()) return 0;
  std::fprintf(stderr, "hearth-simulate: %s\n", std::string(status.message()).c_str());
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

}  // namespace
}  // namespace hearth::merge

int main(int argc, char** argv) { return hearth::merge::Main(argc, argv); }
