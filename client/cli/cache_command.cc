#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "client/cli/command.h"
#include "client/cli/print.h"

namespace hearth::cli {
namespace {

using Values = google::protobuf::RepeatedPtrField<v1::ResidentValue>;

constexpr size_t kShownKeyDigits = 12;

std::string Total(const Values& values) {
  int64_t bytes = 0;
  for (const v1::ResidentValue& value : values) bytes += value.bytes();
  return absl::StrCat(Count(values.size(), "value"), ", ", HumanBytes(bytes));
}

absl::Status List(const Settings& settings) {
  HEARTH_ASSIGN_OR_RETURN(Client client, Client::Connect(settings.connect));
  HEARTH_ASSIGN_OR_RETURN(const v1::ListResidentResponse response, client.ListResident());
  if (settings.json) return PrintJson(response);
  std::vector<std::vector<std::string>> rows = {
      {"Key", "Kind", "Device", "Size", "Hits", "Built in"}};
  for (const v1::ResidentValue& value : response.values()) {
    rows.push_back({value.key().substr(0, kShownKeyDigits), value.kind(), value.device(),
                    HumanBytes(value.bytes()), WithCommas(value.hits()),
                    HumanSeconds(value.build_seconds()), value.leased() ? "in use" : ""});
  }
  if (rows.size() > 1) PrintTable("lllrrrl", rows);
  PrintLine("Resident: " + Total(response.values()));
  return absl::OkStatus();
}

absl::Status Evict(const Settings& settings, std::vector<std::string> keys) {
  for (std::string& key : keys) key = Printable(key);
  HEARTH_ASSIGN_OR_RETURN(Client client, Client::Connect(settings.connect));
  HEARTH_ASSIGN_OR_RETURN(const v1::EvictResponse response, client.Evict(keys));
  if (settings.json) return PrintJson(response);
  PrintLine("Evicted: " + Total(response.evicted()));
  return absl::OkStatus();
}

Command CacheCommand(Flags program) {
  const Flags flags = program.Command("cache", "List or evict your values on the devices");
  flags.Command("list", "List them (the default)");
  const Flags evict = flags.Command("evict", "Drop those that no job is using");
  const auto keys = std::make_shared<std::vector<std::string>>();
  evict.Arguments("KEY", "Keys, or their first digits (default: all)", *keys);
  return {flags, [evict, keys](const Settings& settings) {
            return evict.Chosen() ? Evict(settings, *keys) : List(settings);
          }};
}

const RegisterCommand kCache(CacheCommand);

}  // namespace
}  // namespace hearth::cli
