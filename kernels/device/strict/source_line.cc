#include "kernels/device/strict/source_line.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace hearth::strict {

std::string SourceLine(const void* caller) {
  Dl_info module{};
  if (::dladdr(caller, &module) == 0) return "an unknown place";
  const std::string offset = absl::StrCat(
      "0x", absl::Hex(static_cast<const char*>(caller) - 1 - static_cast<char*>(module.dli_fbase)));
  Dl_info program{};
  ::dladdr(reinterpret_cast<const void*>(&SourceLine), &program);
  std::string fallback = absl::StrCat(module.dli_fname, "+", offset);
  if (module.dli_fbase != program.dli_fbase) return fallback;

  const std::string command =
      absl::StrCat("addr2line -i -e /proc/", ::getpid(), "/exe ", offset, " 2>/dev/null");
  // NOLINTNEXTLINE(bugprone-command-processor): only numbers go into the command.
  const std::unique_ptr<FILE, int (*)(FILE*)> output(::popen(command.c_str(), "re"), &::pclose);
  std::vector<std::string> lines;
  std::array<char, 4096> text{};
  while (output != nullptr && std::fgets(text.data(), text.size(), output.get()) != nullptr) {
    absl::string_view line = text.data();
    line = line.substr(0, std::min(line.find('\n'), line.find(" (discriminator")));
    // The standard library and this device are never the place of the bug.
    if (!absl::ConsumePrefix(&line, HEARTH_SOURCE_DIR "/")) continue;
    if (!absl::StartsWith(line, "kernels/device/strict/")) lines.emplace_back(line);
  }
  return lines.empty() ? fallback : absl::StrJoin(lines, ", from ");
}

}  // namespace hearth::strict
