#include "server/workloads/reion/settings.h"

#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace hearth::reion {
namespace {

using Values = std::map<std::string, std::string>;

constexpr auto kAlternatives = std::to_array<std::pair<const char*, const char*>>({
    {"SIGMA_8", "A_s"},
    {"DIM", "HIRES_TO_LOWRES_FACTOR"},
    {"BOX_LEN", "LOWRES_CELL_SIZE_MPC"},
});

absl::Status Add(const Setting& setting, Values& values) {
  HEARTH_ASSIGN_OR_RETURN(const Key* key, FindKey(setting.key));
  HEARTH_ASSIGN_OR_RETURN(const std::string text, Canonical(*key, setting.value));
  // The lines of a file have no order, so neither of two could be said to come later.
  if (const auto other = values.find(key->name);
      !setting.place.empty() && other != values.end() && other->second != text) {
    return absl::InvalidArgumentError(
        absl::StrCat(key->name, " is given twice, as ", other->second, " and ", text));
  }
  values[key->name] = text;
  return absl::OkStatus();
}

// INHOMO_RECO is the older way to choose RECOMB_MODEL.
absl::Status TranslateRecombinations(Values& values) {
  const auto old = values.extract("INHOMO_RECO");
  if (old.empty()) return absl::OkStatus();
  const bool on = old.mapped() == "true";
  const std::string& model =
      values.emplace("RECOMB_MODEL", on ? "inhomogeneous" : "none").first->second;
  if (on == (model != "none")) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "INHOMO_RECO is ", old.mapped(), " but RECOMB_MODEL is ", model, "; drop INHOMO_RECO"));
}

double ToNumber(const std::string& text) {
  double value = 0;
  return absl::SimpleAtod(text, &value) ? value : 0;
}

// Warns of keys that were changed, but belong to a part of the model that is off.
void AddUnusedKeys(const Settings& settings, std::vector<std::string>& warnings) {
  const auto check = [&](bool unused, const char* reason,
                         std::initializer_list<const char*> names) {
    std::vector<std::string> changed;
    for (const char* name : names) {
      if (unused && settings.Text(name) != (*FindKey(name))->fallback) changed.emplace_back(name);
    }
    if (changed.empty()) return;
    warnings.push_back(
        absl::StrCat("these keys have no effect ", reason, ": ", absl::StrJoin(changed, ", ")));
  };
  const bool constant = settings.Text("SOURCE_MODEL") == "CONST-ION-EFF";
  check(constant, "with CONST-ION-EFF", {"ALPHA_STAR", "F_ESC10", "ALPHA_ESC"});
  check(!constant, "without CONST-ION-EFF", {"HII_EFF_FACTOR"});
  check(settings.IsOn("M_MIN_in_Mass"), "with M_MIN_in_Mass", {"ION_Tvir_MIN"});
  check(settings.Text("RECOMB_MODEL") == "none", "without recombinations", {"ALPHA_UVB"});
  check(!settings.IsOn("USE_TS_FLUCT"), "without USE_TS_FLUCT",
        {"L_X", "NU_X_THRESH", "NU_X_BAND_MAX", "NU_X_MAX", "X_RAY_SPEC_INDEX", "R_MAX_TS",
         "N_STEP_TS", "CLUMPING_FACTOR", "HEAT_FILTER"});
}

}  // namespace

absl::StatusOr<std::vector<Setting>> SplitSettings(const std::vector<std::string>& texts) {
  std::vector<Setting> settings;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) {
      return absl::InvalidArgumentError("the setting '" + Printable(text.substr(0, 60)) +
                                        "' has no value; write KEY=VALUE");
    }
    settings.push_back({.key = text.substr(0, equals), .value = text.substr(equals + 1)});
    absl::StripAsciiWhitespace(&settings.back().key);
  }
  return settings;
}

absl::Status Settings::Apply(const std::vector<Setting>& layer) {
  Values given;
  for (const Setting& setting : layer) {
    absl::Status status = Add(setting, given);
    if (status.ok()) continue;
    if (setting.place.empty()) return status;
    return absl::InvalidArgumentError(absl::StrCat(setting.place, ": ", status.message()));
  }
  HEARTH_RETURN_IF_ERROR(TranslateRecombinations(given));
  for (const auto& [first, second] : kAlternatives) {
    if (given.contains(first) && given.contains(second)) {
      return absl::InvalidArgumentError(
          absl::StrCat(first, " and ", second, " are both set; give only one of them"));
    }
    if (given.contains(first)) values_.erase(second);
    if (given.contains(second)) values_.erase(first);
  }
  ++layers_;
  for (auto& [name, text] : given) {
    values_[name] = std::move(text);
    layer_of_[name] = layers_;
  }
  return absl::OkStatus();
}

absl::Status Settings::DeriveBox() {
  const double n = Number("HII_DIM");
  if (!Has("DIM")) {
    const double factor = Has("HIRES_TO_LOWRES_FACTOR") ? Number("HIRES_TO_LOWRES_FACTOR") : 3;
    HEARTH_RETURN_IF_ERROR(Add({"DIM", NumberText(std::floor(n * factor))}, values_));
  }
  if (!Has("BOX_LEN")) {
    const double cell = Has("LOWRES_CELL_SIZE_MPC") ? Number("LOWRES_CELL_SIZE_MPC") : 1.5;
    HEARTH_RETURN_IF_ERROR(Add({"BOX_LEN", NumberText(std::rint(n * cell * 1e3) / 1e3)}, values_));
  }
  values_.erase("HIRES_TO_LOWRES_FACTOR");
  values_.erase("LOWRES_CELL_SIZE_MPC");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Settings::Complete() {
  std::vector<std::string> tuning;
  std::vector<std::string> dormant;
  for (const KeyTable& table : KeyTables()) {
    for (const Key& key : table.keys) {
      if (key.role == Key::Role::kTuning && Has(key.name)) tuning.emplace_back(key.name);
      if (*key.fallback == '\0') continue;
      const std::string& text = values_.emplace(key.name, key.fallback).first->second;
      if (key.role == Key::Role::kDormant && text != key.fallback) dormant.emplace_back(key.name);
    }
  }
  HEARTH_RETURN_IF_ERROR(DeriveBox());
  if (!Has("A_s")) values_.emplace("SIGMA_8", "0.8102");
  values_.emplace("X_RAY_Tvir_MIN", Text("ION_Tvir_MIN"));
  for (const auto& [name, value] :
       {std::pair("F_STAR7_MINI", Number("F_STAR10") - 3 * Number("ALPHA_STAR")),
        std::pair("ALPHA_STAR_MINI", Number("ALPHA_STAR")), std::pair("L_X_MINI", Number("L_X"))}) {
    // A saved file has these, and a later layer may well change the keys that they followed from.
    if (layer_of_[name] == layers_ && Has(name) && Number(name) != value)
      dormant.emplace_back(name);
    values_.emplace(name, NumberText(value));
  }
  if (Text("V_CB_MODEL").starts_with("AVG")) dormant.emplace_back("V_CB_MODEL");

  std::vector<std::string> warnings;
  if (!tuning.empty()) {
    warnings.push_back("these keys tune 21cmFAST and mean nothing here: " +
                       absl::StrJoin(tuning, ", "));
  }
  if (!dormant.empty()) {
    warnings.push_back(
        "these keys have no effect without halos, mini-halos or photon conservation: " +
        absl::StrJoin(dormant, ", "));
  }
  AddUnusedKeys(*this, warnings);
  if (Text("FILTER") == "gaussian") {
    warnings.emplace_back(
        "with FILTER=gaussian the halo abundance is not 21cmFAST's, which takes the variance and "
        "its slope from windows of different widths");
  }
  if (!List("node_redshifts").empty() &&
      layer_of_["ZPRIME_STEP_FACTOR"] > layer_of_["node_redshifts"]) {
    warnings.emplace_back(
        "ZPRIME_STEP_FACTOR has no effect, as node_redshifts lists the steps; to use it, add "
        "--set node_redshifts=[]");
  }
  return warnings;
}

std::string Settings::Text(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? "" : found->second;
}

double Settings::Number(const std::string& name) const { return ToNumber(Text(name)); }

int64_t Settings::Integer(const std::string& name) const {
  int64_t value = 0;
  return absl::SimpleAtoi(Text(name), &value) ? value : 0;
}

std::vector<double> Settings::List(const std::string& name) const {
  const std::string text = Text(name);
  std::vector<double> values;
  for (const auto word : absl::StrSplit(text, absl::ByAnyChar("[], "), absl::SkipEmpty())) {
    values.push_back(ToNumber(std::string(word)));
  }
  return values;
}

std::vector<std::string> Settings::Texts() const {
  std::vector<std::string> texts;
  for (const KeyTable& table : KeyTables()) {
    for (const Key& key : table.keys) {
      if (Has(key.name)) texts.push_back(absl::StrCat(key.name, "=", Text(key.name)));
    }
  }
  return texts;
}

}  // namespace hearth::reion
