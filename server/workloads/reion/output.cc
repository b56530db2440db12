#include "server/workloads/reion/output.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "google/protobuf/reflection.h"
#include "kernels/reion/abundance.h"

namespace hearth::reion {
namespace {

using Filling = Hdf5Writer::Filling;
using google::protobuf::FieldDescriptor;

constexpr const char* kVersionName = "21cmFAST-version";
constexpr const char* kShifted = "_with_rsds";

Hdf5Writer::Scalar ScalarOf(const Settings& settings, const Key& key) {
  if (key.type == Key::Type::kSwitch) return settings.IsOn(key.name);
  if (key.type == Key::Type::kInteger) return settings.Integer(key.name);
  if (key.type == Key::Type::kNumber) return settings.Number(key.name);
  return settings.Text(key.name);
}

// Version 4.1 opens no file with a key that 4.2 added. While such a key says only what 4.1 does
// anyway, it is left to its default or given its older name, and both versions read the same model.
void AddKey(Hdf5Writer& file, const std::string& group, const Settings& settings, const Key& key) {
  const std::string name = key.name;
  const std::string text = settings.Text(name);
  if (!settings.Has(name) || key.role == Key::Role::kNewer) return;
  if (name == "RECOMB_MODEL" && text == "inhomogeneous") {
    file.AddAttribute(group, "INHOMO_RECO", true);
    return;
  }
  const bool is_new = name == "RECOMB_MODEL" || name == "LYA_MULTIPLE_SCATTERING" ||
                      name == "USE_ADIABATIC_FLUCTUATIONS";
  if (!is_new || text != key.fallback) file.AddAttribute(group, name, ScalarOf(settings, key));
}

void AddCosmologyTables(Hdf5Writer& file, const std::string& group,
                        const CosmologyParameters& cosmology) {
  const bool by_sigma_8 = cosmology.amplitude == 0;
  file.AddGroup(group);
  file.AddAttribute(group, "USE_SIGMA_8", by_sigma_8);
  file.AddAttribute(group, "ps_norm", by_sigma_8 ? cosmology.sigma_8 : cosmology.amplitude);
  if (cosmology.table.k.empty()) return;
  const std::string table = group + "/transfer_density";
  file.AddGroup(table);
  file.AddAttribute(table, "size", std::ssize(cosmology.table.k));
  file.AddTable<double>(table + "/x_values", cosmology.table.k);
  file.AddTable<double>(table + "/y_values", cosmology.table.matter);
}

void AddParameters(Hdf5Writer& file, const std::string& group, const Provenance& provenance) {
  const Simulation& simulation = provenance.simulation;
  file.AddGroup(group);
  file.AddAttribute(group, kVersionName, simulation.request.physics());
  file.AddAttribute(group, "random_seed", simulation.settings.Integer("random_seed"));
  file.AddTable<double>(group + "/node_redshifts", simulation.model.nodes);
  for (const KeyTable& table : KeyTables()) {
    if (*table.name == '\0') continue;
    const std::string path = absl::StrCat(group, "/", table.name);
    file.AddGroup(path);
    for (const Key& key : table.keys) AddKey(file, path, simulation.settings, key);
  }
  AddCosmologyTables(file, group + "/cosmo_tables", provenance.cosmology.parameters());
}

std::string AsToml(const Settings& settings) {
  std::string text;
  for (const KeyTable& table : KeyTables()) {
    if (*table.name != '\0') absl::StrAppend(&text, "\n[", table.name, "]\n");
    for (const Key& key : table.keys) {
      if (!settings.Has(key.name) || key.role == Key::Role::kNewer) continue;
      const char* quote = key.type == Key::Type::kChoice ? "\"" : "";
      absl::StrAppend(&text, key.name, " = ", quote, settings.Text(key.name), quote, "\n");
    }
  }
  return text;
}

void AddRoot(Hdf5Writer& file, const char* product, const Simulation& simulation) {
  const v1::ReionRequest& request = simulation.request;
  file.AddAttribute("/", product, true);
  for (const char* name : {"__version__", kVersionName, "physics"}) {
    file.AddAttribute("/", name, request.physics());
  }
  file.AddAttribute("/", "made_by", std::string("hearth"));
  file.AddAttribute("/", "parameters", AsToml(simulation.settings));
  if (request.product() == v1::ReionRequest::GLOBAL) return;
  file.AddAttribute("/", "velocity_gradient", request.velocity_gradient());
  file.AddAttribute("/", "redshift_space", request.redshift_space());
  if (const InitialSpec& initial = simulation.initial; !initial.digest.empty()) {
    file.AddAttribute("/", "initial_density", initial.digest + ":" + initial.dataset);
  }
  file.AddGroup("photon_nonconservation_data");
}

const SourceParameters& SourcesOf(const Provenance& provenance) {
  return provenance.simulation.model.astrophysics.sources;
}

// The mass below which halos stop forming stars.
double Log10Turnover(const Provenance& provenance, const Abundance& abundance, double redshift) {
  return SourcesOf(provenance).model == SourceModel::kConstantEfficiency
             ? std::log10(abundance.MinimumMass(redshift))
             : provenance.simulation.settings.Number("M_TURN");
}

// 21cmFAST cannot save again a file that lacks these.
void AddSourceMeans(Hdf5Writer& file, const std::string& group, const Provenance& provenance,
                    double redshift) {
  const SourceParameters& sources = SourcesOf(provenance);
  const Abundance abundance(provenance.cosmology, sources, Threshold::kIonising);
  file.AddAttribute(group, "mean_f_coll",
                    abundance.Mean(Weight::kIonising, redshift) / sources.PivotEfficiency());
  file.AddAttribute(group, "log10_Mturnover_ave", Log10Turnover(provenance, abundance, redshift));
  for (const char* name : {"mean_f_coll_MINI", "log10_Mturnover_MINI_ave"})
    file.AddAttribute(group, name, 0.0);
}

void AddHistory(Hdf5Writer& file, const std::string& group, const Provenance& provenance,
                const v1::ReionResult& result) {
  file.AddAttribute("/", "optical_depth", result.optical_depth());
  file.AddGroup(group);
  const v1::ReionHistory& history = result.history();
  std::vector<const FieldDescriptor*> columns;
  history.GetReflection()->ListFields(history, &columns);
  for (const FieldDescriptor* column : columns) {
    if (column->name() == "redshift" || column->name() == "node") continue;
    const auto values = history.GetReflection()->GetRepeatedFieldRef<double>(history, column);
    file.AddTable<double>(group + "/" + column->name(),
                          std::vector<double>(values.begin(), values.end()));
  }
  const Abundance abundance(provenance.cosmology, SourcesOf(provenance), Threshold::kIonising);
  std::vector<double> turnovers;
  for (const double z : history.redshift())
    turnovers.push_back(Log10Turnover(provenance, abundance, z));
  file.AddTable<double>(group + "/log10_mturn_acg", turnovers);
  file.AddTable<double>(group + "/log10_mturn_mcg", std::vector<double>(turnovers.size()));
}

void AddSpectrum(Hdf5Writer& file, const std::string& group, const Simulation& simulation,
                 const v1::ReionSpectrum& spectrum) {
  file.AddGroup(group);
  file.AddAttribute(group, "redshift", spectrum.redshift());
  file.AddAttribute(group, "wedge_slope", simulation.request.power().wedge_slope());
  file.AddAttribute(group, "wedge_buffer", simulation.request.power().wedge_buffer());
  if (spectrum.has_slices()) {
    file.AddAttribute(group, "first_slice", int64_t{spectrum.first_slice()});
    file.AddAttribute(group, "slices", int64_t{spectrum.slices()});
  }
  const auto add = [&]<class T>(const char* name, const google::protobuf::RepeatedField<T>& values,
                                const Shape& shape) {
    if (values.empty()) return;
    file.AddTable(group + "/" + name, std::span<const T>(values.data(), values.size()), shape);
  };
  Shape bins = {spectrum.k_edges_size() - 1};
  if (!spectrum.k_parallel().empty()) bins.push_back(spectrum.k_parallel_edges_size() - 1);
  add("k_edges", spectrum.k_edges(), {});
  add("k_parallel_edges", spectrum.k_parallel_edges(), {});
  add("modes", spectrum.modes(), bins);
  add("k", spectrum.k(), bins);
  add("k_parallel", spectrum.k_parallel(), bins);
  add("power", spectrum.power(), bins);
  add("delta2", spectrum.delta2(), bins);
}

void AddArray(Hdf5Writer& file, const std::string& path, const Field& field, const Shape& shape,
              Filling filling) {
  file.AddArray(path, shape, filling);
  file.AddAttribute(path, "units", std::string(field.units));
  if (filling == Filling::kNever) file.AddAttribute(path, "omitted", true);
}

// Fills the part of an array that has the shape `count` and starts at `start`, in pieces along the
// first of its last three axes.
absl::Status Download(JobContext& context, DeviceSpan<const float> values, Hdf5Writer& file,
                      const std::string& path, Shape start, Shape count) {
  const size_t axis = count.size() - 3;
  const int64_t rows = count[axis];
  const int64_t row = count[axis + 1] * count[axis + 2];
  if (values.size() != rows * row) return absl::InternalError(path + " was not computed");
  const int64_t step = std::max<int64_t>(kPieceBytes / int64_t{sizeof(float)} / row, 1);
  for (; start[axis] < rows; start[axis] += step) {
    count[axis] = std::min(step, rows - start[axis]);
    HEARTH_ASSIGN_OR_RETURN(
        const std::vector<float> piece,
        context.stream().ToHost(values.subspan(start[axis] * row, count[axis] * row)));
    file.Fill(path, start, count, piece);
    HEARTH_RETURN_IF_ERROR(context.Checkpoint());
  }
  return file.status();
}

std::string ConePath(const Field& field) {
  return "lightcones/" + (field.name == "velocity_z" ? "los_velocity" : field.name);
}

}  // namespace

absl::Status WriteCoeval(JobContext& context, const Provenance& provenance, int position,
                         const Boxes& boxes, const Observed& observed,
                         const v1::ReionSpectrum* spectrum) {
  const Simulation& simulation = provenance.simulation;
  HEARTH_ASSIGN_OR_RETURN(const std::string local,
                          context.NewOutput(absl::StrCat("coeval_", position, ".h5")));
  Hdf5Writer file(local);
  AddRoot(file, "coeval", simulation);
  const auto write = [&](const Field& field, const char* suffix, DeviceSpan<const float> values) {
    const std::string path = field.stage + "/OutputFields/" + field.name + suffix;
    AddArray(file, path, field, field.shape, values.empty() ? Filling::kNever : Filling::kByRows);
    if (values.empty()) return file.status();
    return Download(context, values, file, path, Shape(field.shape.size()), field.shape);
  };

  std::string stage;
  for (const Field& field : simulation.fields) {
    if (field.stage != stage) {
      stage = field.stage;
      file.AddGroup(stage);
      if (field.is_initial()) {
        AddParameters(file, stage + "/InputParameters", provenance);
      } else {
        file.AddLink(stage + "/InputParameters", "InitialConditions/InputParameters");
        file.AddAttribute(stage, "redshift", boxes.matter.redshift);
      }
      file.AddGroup(stage + "/OutputFields");
      file.AddAttribute(stage + "/OutputFields", kVersionName, simulation.request.physics());
      if (stage == "IonizedBox")
        AddSourceMeans(file, stage + "/OutputFields", provenance, boxes.matter.redshift);
    }
    // 21cmFAST opens no file that lacks an array, so one that is not wanted is there but empty.
    const bool wanted = simulation.Writes(field);
    HEARTH_RETURN_IF_ERROR(
        write(field, "", wanted ? field.values(boxes) : DeviceSpan<const float>()));
    if (!wanted || field.name != kBrightness) continue;
    if (observed.with_gradient.size() > 0) {
      HEARTH_RETURN_IF_ERROR(write(field, "_with_dvdr", observed.with_gradient));
    }
    if (observed.shifted.size() > 0) {
      HEARTH_RETURN_IF_ERROR(write(field, kShifted, observed.shifted));
    }
  }
  if (spectrum != nullptr)
    AddSpectrum(file, "BrightnessTemp/power_spectrum", simulation, *spectrum);
  return file.Close();
}

absl::Status WriteGlobal(JobContext& context, const Provenance& provenance,
                         const v1::ReionResult& result) {
  HEARTH_ASSIGN_OR_RETURN(const std::string local, context.NewOutput("global.h5"));
  Hdf5Writer file(local);
  AddRoot(file, "global_evolution", provenance.simulation);
  AddParameters(file, "InputParameters", provenance);
  AddHistory(file, "quantities", provenance, result);
  return file.Close();
}

LightconeFile::LightconeFile(const std::string& path, const Provenance& provenance,
                             const ConeLayout& layout)
    : simulation_(provenance.simulation),
      cosmology_(provenance.cosmology),
      layout_(layout),
      file_(path) {
  AddRoot(file_, "lightcone", simulation_);
  file_.AddAttribute("/", "last_completed_node", std::ssize(simulation_.model.nodes) - 1);
  for (const char* name : {"last_completed_lcidx", "lowz_buffer_pixels", "highz_buffer_pixels"}) {
    file_.AddAttribute("/", name, int64_t{0});
  }
  AddParameters(file_, "InputParameters", provenance);
  std::vector<double> redshifts = layout.distances;
  for (double& value : redshifts) value = provenance.cosmology.RedshiftAt(value);
  file_.AddTable<double>("lightcone_distances", layout.distances);
  file_.AddTable<double>("lightcone_redshifts", redshifts);

  file_.AddGroup("lightcones");
  const Box& box = simulation_.model.box;
  const Shape shape = {box.n, box.n, std::ssize(layout.distances)};
  for (const Field* field : layout.fields) {
    if (!simulation_.Writes(*field)) continue;
    AddArray(file_, ConePath(*field), *field, shape, Filling::kBySlices);
    if (!simulation_.request.redshift_space()) continue;
    AddArray(file_, ConePath(*field) + kShifted, *field, shape, Filling::kBySlices);
  }
}

absl::Status LightconeFile::Add(JobContext& context, const ConeSlab& slab) {
  const Box& box = simulation_.model.box;
  const Shape start = {0, 0, slab.slices.first};
  const Shape count = {box.n, box.n, slab.slices.count};
  for (size_t i = 0; i < layout_.fields.size(); ++i) {
    if (!simulation_.Writes(*layout_.fields[i])) continue;
    const std::string path = ConePath(*layout_.fields[i]);
    HEARTH_RETURN_IF_ERROR(Download(context, slab.fields[i], file_, path, start, count));
    if (!simulation_.request.redshift_space()) continue;
    HEARTH_RETURN_IF_ERROR(
        Download(context, slab.shifted[i], file_, path + kShifted, start, count));
  }
  return absl::OkStatus();
}

absl::Status LightconeFile::Finish(const v1::ReionResult& result) {
  AddHistory(file_, "global_quantities", {simulation_, cosmology_}, result);
  if (!result.spectra().empty()) file_.AddGroup("power_spectra");
  for (int i = 0; i < result.spectra_size(); ++i) {
    AddSpectrum(file_, absl::StrCat("power_spectra/", absl::Dec(i, absl::kZeroPad3)), simulation_,
                result.spectra(i));
  }
  return file_.Close();
}

}  // namespace hearth::reion
