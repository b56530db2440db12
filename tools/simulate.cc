// hearth-simulate: writes an unmerged MTZ file of simulated rotation data.

#include <CLI/CLI.hpp>
#include <cstdio>
#include <string>

#include "base/status_macros.h"
#include "base/text.h"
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

int Main(int argc, char** argv) {
  SimulationOptions options;
  std::string path;
  CLI::App app("Simulates rotation data. The defaults give about a million fulls of lysozyme.");
  app.add_option("-o,--output", path, "The unmerged MTZ file to write")->required();
  app.option_defaults()->always_capture_default();
  app.add_option("--seed", options.seed, "The same seed gives the same file");
  app.add_option("--space-group", options.space_group, "A symbol or a number");
  app.add_option("--cell", options.cell, "a b c in angstroms, alpha beta gamma in degrees");
  app.add_option("--d-min", options.d_min, "The resolution limit, in angstroms");
  app.add_option("--wavelength", options.wavelength, "In angstroms");
  app.add_option("--frames", options.frames, "The number of images");
  app.add_option("--start", options.start, "The first angle, in degrees");
  app.add_option("--step", options.step, "The rotation per image, in degrees");
  app.add_option("--mosaicity", options.mosaicity,
                 "The rocking curve's standard deviation, in degrees; above 0 it gives partials");
  app.add_option("-a", options.a, "The true variance is a^2 (sigma^2 + (b I)^2)");
  app.add_option("-b", options.b, "See -a");
  app.add_option("--zingers", options.zingers, "The fraction of spots with a large false signal");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const absl::Status status = Write(options, path);
  if (status.ok()) return 0;
  std::fprintf(stderr, "hearth-simulate: %s\n", std::string(status.message()).c_str());
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

}  // namespace
}  // namespace hearth::merge

// NOLINTNEXTLINE(bugprone-exception-escape): CLI11 throws only if an option is declared wrongly.
int main(int argc, char** argv) { return hearth::merge::Main(argc, argv); }
