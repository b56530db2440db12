#include "server/workloads/reion/model.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/invalid.h"
#include "base/status_macros.h"

namespace hearth::reion {
namespace {

constexpr int kLongestAxis = 1 << 17;

absl::Status RefuseWhatIsNotBuilt(const Settings& settings) {
  std::vector<std::string> needs;
  const auto refuse = [&](bool asked, const char* what, const char* key) {
    if (asked) needs.push_back(absl::StrCat(what, " (", key, "=", settings.Text(key), ")"));
  };
  const auto refuse_switch = [&](const char* what, const char* key) {
    refuse(settings.IsOn(key), what, key);
  };
  const std::string source = settings.Text("SOURCE_MODEL");
  if (source.empty()) {
    needs.emplace_back("discrete halos (SOURCE_MODEL=CHMF-SAMPLER, which is 21cmFAST's default)");
  }
  refuse(source == "CHMF-SAMPLER" || source == "DEXM-ESF", "discrete halos", "SOURCE_MODEL");
  refuse(source == "L-INTEGRAL", "Lagrangian sources", "SOURCE_MODEL");
  refuse_switch("mini-halos", "USE_MINI_HALOS");
  refuse_switch("relative velocities", "USE_RELATIVE_VELOCITIES");
  refuse(settings.Text("V_CB_MODEL") == "FLUCTS", "relative velocities", "V_CB_MODEL");
  refuse(settings.Text("PHOTON_CONS_TYPE") != "no-photoncons", "photon conservation",
         "PHOTON_CONS_TYPE");
  refuse_switch("multiple scattering", "LYA_MULTIPLE_SCATTERING");
  refuse_switch("metallicity", "USE_METALLICITY");
  refuse_switch("photoheating feedback", "USE_REIONIZATION_PHOTOHEATING_FEEDBACK");
  refuse_switch("transverse velocities", "KEEP_3D_VELOCITIES");
  refuse(settings.Number("OMn") != 0, "massive neutrinos", "OMn");
  refuse(settings.Number("OMk") != 0, "curvature", "OMk");
  refuse(settings.Number("OMtot") != 1, "curvature", "OMtot");
  refuse(settings.Number("wl") != -1, "dark energy that evolves", "wl");
  if (needs.empty()) return absl::OkStatus();
  return Invalid("hearth does not have ", absl::StrJoin(needs, " or "),
                 "; the templates simple, const-zeta, latest and park19 need none of that");
}

absl::Status CheckCombinations(const Settings& settings) {
  const auto shown = [&](const char* key) { return absl::StrCat(key, "=", settings.Text(key)); };
  for (const auto& [key, needs] : {std::pair("USE_EXP_FILTER", "a Lagrangian source model"),
                                   std::pair("USE_UPPER_STELLAR_TURNOVER", "discrete halos")}) {
    if (settings.IsOn(key)) {
      return Invalid(key, ", which is on by default, needs ", needs, "; set it to false");
    }
  }
  if (settings.Text("RECOMB_MODEL") == "homogeneous" && !settings.IsOn("CELL_RECOMB")) {
    return Invalid("RECOMB_MODEL=homogeneous needs CELL_RECOMB=true");
  }
  if (settings.Has("A_s") && settings.Text("POWER_SPECTRUM") != "CLASS") {
    return Invalid("A_s cannot normalise ", shown("POWER_SPECTRUM"),
                   "; give SIGMA_8, or POWER_SPECTRUM=CLASS and a transfer table");
  }
  for (const auto& [small, large] :
       {std::pair("R_BUBBLE_MAX", "BOX_LEN"), std::pair("R_BUBBLE_MIN", "R_BUBBLE_MAX"),
        std::pair("HII_DIM", "DIM"), std::pair("NU_X_BAND_MAX", "NU_X_MAX")}) {
    if (settings.Number(small) > settings.Number(large)) {
      return Invalid(shown(small), " must not be above ", shown(large));
    }
  }
  for (const auto& [small, large] :
       {std::pair("OMb", "OMm"), std::pair("NU_X_THRESH", "NU_X_BAND_MAX")}) {
    if (settings.Number(small) >= settings.Number(large)) {
      return Invalid(shown(small), " must be below ", shown(large));
    }
  }
  if (settings.Text("HII_FILTER") == "sharp-k" &&
      settings.Number("R_BUBBLE_MAX") > settings.Number("BOX_LEN") / 3) {
    return Invalid(shown("R_BUBBLE_MAX"), " must not be above a third of ", shown("BOX_LEN"),
                   " with HII_FILTER=sharp-k; lower it, or enlarge the box");
  }
  return absl::OkStatus();
}

// `names` are in the order of the enumerators.
template <class Enum>
Enum Chosen(const Settings& settings, const char* key, std::initializer_list<const char*> names) {
  return static_cast<Enum>(std::find(names.begin(), names.end(), settings.Text(key)) -
                           names.begin());
}

Filter FilterOf(const Settings& settings, const char* key) {
  return Chosen<Filter>(settings, key, {"spherical-tophat", "sharp-k", "gaussian"});
}

CosmologyParameters CosmologyOf(const Settings& s) {
  return {.h = s.Number("hlittle"),
          .omega_m = s.Number("OMm"),
          .omega_b = s.Number("OMb"),
          .omega_r = s.Number("OMr"),
          .helium_fraction = s.Number("Y_He"),
          .spectral_index = s.Number("POWER_INDEX"),
          .sigma_8 = s.Number("SIGMA_8"),
          .amplitude = s.Number("A_s"),
          .transfer = Chosen<Transfer>(s, "POWER_SPECTRUM",
                                       {"EH", "BBKS", "EFSTATHIOU", "PEEBLES", "WHITE", "CLASS"}),
          .variance_filter = FilterOf(s, "FILTER")};
}

absl::StatusOr<Box> BoxOf(const Settings& settings) {
  const double factor = settings.Number("NON_CUBIC_FACTOR");
  const auto stretched = [&](const char* key) -> absl::StatusOr<int> {
    const double cells = factor * settings.Number(key);
    const double whole = std::round(cells);
    if (std::fabs(cells - whole) < 1e-6 && whole >= 2 && whole <= kLongestAxis) {
      return static_cast<int>(whole);
    }
    return Invalid("NON_CUBIC_FACTOR times ", key, " is ", cells,
                   "; it must be a whole number from 2 to ", kLongestAxis);
  };
  Box box{.n = static_cast<int>(settings.Integer("HII_DIM")),
          .fine_n = static_cast<int>(settings.Integer("DIM")),
          .length = settings.Number("BOX_LEN")};
  HEARTH_ASSIGN_OR_RETURN(box.nz, stretched("HII_DIM"));
  HEARTH_ASSIGN_OR_RETURN(box.fine_nz, stretched("DIM"));
  box.length_z = box.length * factor;
  if (box.cell_size() < 0.01 || box.cell_size() > 1000) {
    return Invalid("BOX_LEN / HII_DIM is ", box.cell_size(), "; cells must be 0.01 to 1000 Mpc");
  }
  return box;
}

Astrophysics AstrophysicsOf(const Settings& s) {
  const auto power_of_ten = [&](const char* key) { return std::pow(10.0, s.Number(key)); };
  return {
      .sources = {.model = Chosen<SourceModel>(s, "SOURCE_MODEL", {"CONST-ION-EFF", "E-INTEGRAL"}),
                  .mass_function = Chosen<MassFunction>(
                      s, "HMF", {"PS", "ST", "WATSON", "WATSON-Z", "DELOS", "REED07", "YUNG24"}),
                  .efficiency = s.Number("HII_EFF_FACTOR"),
                  .f_star10 = power_of_ten("F_STAR10"),
                  .alpha_star = s.Number("ALPHA_STAR"),
                  .f_esc10 = power_of_ten("F_ESC10"),
                  .alpha_esc = s.Number("ALPHA_ESC"),
                  .turnover_mass = power_of_ten("M_TURN"),
                  .t_star = s.Number("t_STAR"),
                  .photons_per_baryon = s.Number("POP2_ION"),
                  .threshold_is_mass = s.IsOn("M_MIN_in_Mass"),
                  .ionising_virial_temperature = power_of_ten("ION_Tvir_MIN"),
                  .x_ray_virial_temperature = power_of_ten("X_RAY_Tvir_MIN")},
      .bubbles = {.filter = FilterOf(s, "HII_FILTER"),
                  .min_radius = s.Number("R_BUBBLE_MIN"),
                  .max_radius = s.Number("R_BUBBLE_MAX"),
                  .radius_ratio = s.Number("DELTA_R_HII_FACTOR"),
                  .ionise_entire_sphere = s.IsOn("IONISE_ENTIRE_SPHERE"),
                  .recombinations = Chosen<Recombinations>(
                      s, "RECOMB_MODEL", {"none", "homogeneous", "inhomogeneous"}),
                  .cell_recombinations = s.IsOn("CELL_RECOMB"),
                  .reionised_temperature = s.Number("T_RE"),
                  .alpha_uvb = s.Number("ALPHA_UVB")},
      .heating = {.enabled = s.IsOn("USE_TS_FLUCT"),
                  .x_ray_heating = s.IsOn("USE_X_RAY_HEATING"),
                  .cmb_heating = s.IsOn("USE_CMB_HEATING"),
                  .lyman_alpha_heating = s.IsOn("USE_LYA_HEATING"),
                  .adiabatic_fluctuations = s.IsOn("USE_ADIABATIC_FLUCTUATIONS"),
                  .filter = FilterOf(s, "HEAT_FILTER"),
                  .max_redshift = s.Number("Z_HEAT_MAX"),
                  .max_radius = s.Number("R_MAX_TS"),
                  .shells = static_cast<int>(s.Integer("N_STEP_TS")),
                  .luminosity = power_of_ten("L_X"),
                  .spectral_index = s.Number("X_RAY_SPEC_INDEX"),
                  .threshold_ev = s.Number("NU_X_THRESH"),
                  .band_max_ev = s.Number("NU_X_BAND_MAX"),
                  .max_ev = s.Number("NU_X_MAX"),
                  .clumping_factor = s.Number("CLUMPING_FACTOR"),
                  .min_xe_for_filling = s.Number("MIN_XE_FOR_FCOLL_IN_TAUX")},
      .max_velocity_gradient = s.Number("MAX_DVDR")};
}

}  // namespace

absl::StatusOr<Model> ModelOf(const Settings& settings) {
  HEARTH_RETURN_IF_ERROR(RefuseWhatIsNotBuilt(settings));
  HEARTH_RETURN_IF_ERROR(CheckCombinations(settings));
  HEARTH_ASSIGN_OR_RETURN(const Box box, BoxOf(settings));
  const bool smooth = settings.IsOn("SMOOTH_EVOLVED_DENSITY_FIELD");
  Model model{.cosmology = CosmologyOf(settings),
              .box = box,
              .displacement = {.algorithm = Chosen<Perturbation>(settings, "PERTURB_ALGORITHM",
                                                                 {"LINEAR", "ZELDOVICH", "2LPT"}),
                               .on_fine_grid = settings.IsOn("PERTURB_ON_HIGH_RES")},
              .perturb = {.initial_redshift = settings.Number("INITIAL_REDSHIFT"),
                          .smoothing = smooth ? settings.Number("DENSITY_SMOOTH_RADIUS") : 0},
              .astrophysics = AstrophysicsOf(settings),
              .seed = static_cast<uint64_t>(settings.Integer("random_seed")),
              .nodes = settings.List("node_redshifts")};
  const HeatingParameters& heating = model.astrophysics.heating;
  if (model.astrophysics.evolves() && !model.nodes.empty() &&
      model.nodes.front() < heating.max_redshift) {
    return Invalid("node_redshifts start at ", model.nodes.front(),
                   ", but a model that evolves must start at Z_HEAT_MAX=", heating.max_redshift,
                   " or above; --set node_redshifts=[] gives the default nodes");
  }
  return model;
}

std::vector<double> DefaultNodes(const Settings& settings, double low, double high) {
  const double factor = settings.Number("ZPRIME_STEP_FACTOR");
  const auto node = [&](int i) { return std::max(6.5 * std::pow(factor, i) - 1, 0.0); };
  int i = 0;
  while (node(i) < std::max(high, settings.Number("Z_HEAT_MAX"))) ++i;
  std::vector<double> nodes = {node(i)};
  while (nodes.back() > std::clamp(low, 0.0, 5.5)) nodes.push_back(node(--i));
  return nodes;
}

}  // namespace hearth::reion
