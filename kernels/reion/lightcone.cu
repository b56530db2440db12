// Slices are numbered from the cone's first, so those of the padding below it are negative. Each
// node adds slices under those that are held. A slice is finished once all that can be shifted into
// it are there, with the neighbours that their gradients need.

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/device/launch.cuh"
#include "kernels/reion/lightcone.h"

namespace hearth::reion {
namespace {

SliceRange Between(int64_t first, int64_t end) {
  return {.first = first, .count = std::max<int64_t>(0, end - first)};
}

SliceRange Overlap(SliceRange a, SliceRange b) {
  return Between(std::max(a.first, b.first), std::min(a.end(), b.end()));
}

SliceRange Widen(SliceRange range, int64_t by) {
  return Between(range.first - by, range.end() + by);
}

// An array of slices.
template <class T>
struct Sliced {
  SliceRange slices;
  DeviceSpan<T> values;

  __host__ __device__ int64_t Index(int64_t line, int64_t slice) const {
    return line * slices.count + slice - slices.first;
  }
  __host__ __device__ T& operator()(int64_t line, int64_t slice) const {
    return values[Index(line, slice)];
  }
};

template <class F>
struct VisitSlice {
  SliceRange slices;
  F f;

  __host__ __device__ void operator()(int64_t i) const {
    f(i / slices.count, slices.first + i % slices.count);
  }
};

// Calls f(line, slice).
template <class F>
void ForEachInSlices(Stream& stream, const Box& box, SliceRange slices, const F& f) {
  ForEach(stream, int64_t{box.n} * box.n * slices.count, VisitSlice<F>{slices, f}, /*cost=*/4);
}

struct CopySlice {
  Sliced<const float> from;
  Sliced<float> to;

  __host__ __device__ void operator()(int64_t line, int64_t slice) const {
    to(line, slice) = from(line, slice);
  }
};

struct InterpolateNodes {
  int planes;
  bool is_event_redshift;
  DeviceSpan<const float> near;
  DeviceSpan<const float> far;
  Sliced<const float> far_share;
  Sliced<float> cone;

  __host__ __device__ void operator()(int64_t line, int64_t slice) const {
    const int plane = static_cast<int>(slice) % planes;
    const int64_t cell = line * planes + (plane < 0 ? plane + planes : plane);
    const float a = near[cell];
    const float b = far[cell];
    cone(line, slice) =
        is_event_redshift && a * b < 0 ? std::max(a, b) : a + far_share(0, slice) * (b - a);
  }
};

// Central differences, or one-sided ones of the same order at the ends of the cone.
struct ApplyConeGradient {
  SliceRange cone;
  Sliced<const float> velocity;
  Sliced<const float> cells_per_velocity;
  GradientEffect effect;  // Its arrays are laid out as the velocity.
  Sliced<float> brightness;

  __host__ __device__ void operator()(int64_t line, int64_t slice) const {
    brightness(line, slice) =
        effect(velocity.Index(line, slice), Slope(line, slice) * cells_per_velocity(0, slice));
  }

  __host__ __device__ float Slope(int64_t line, int64_t slice) const {
    if (cone.count < 3) return velocity(line, cone.end() - 1) - velocity(line, cone.first);
    if (slice > cone.first && slice < cone.end() - 1) {
      return (velocity(line, slice + 1) - velocity(line, slice - 1)) / 2;
    }
    const int64_t inward = slice == cone.first ? 1 : -1;
    return static_cast<float>(inward) *
           (2 * velocity(line, slice + inward) - 1.5F * velocity(line, slice) -
            0.5F * velocity(line, slice + 2 * inward));
  }
};

}  // namespace

class Lightcone::Assembly {
 public:
  Assembly(const Cosmology& cosmology, const Box& box, const ConeOptions& options,
           const std::vector<double>& distances);

  int64_t peak_bytes() const;
  ConeSlab Add(Stream& stream, const ConeNode& node);

 private:
  // The slices that differences reach on either side.
  static constexpr int64_t kStencil = 2;

  int64_t lines() const { return int64_t{box_.n} * box_.n; }
  int64_t margin() const { return reach_ + (options_.gradient_field ? kStencil : 0); }

  // The options' fields, then the velocity and the optical depth where they are needed.
  size_t layer_count() const;
  std::vector<DeviceSpan<const float>> Layers(const ConeNode& node) const;

  void Extend(Stream& stream, const std::vector<DeviceSpan<const float>>& node);
  ConeSlab Finish(Stream& stream, SliceRange slices) const;
  Buffer<float> Cut(Stream& stream, SliceRange from_slices, DeviceSpan<const float> from,
                    SliceRange slices) const;
  Buffer<float> FieldIn(Stream& stream, size_t field, SliceRange slices) const;

  const Box box_;
  const ConeOptions options_;
  const SliceRange wanted_;
  int64_t reach_ = 0;  // How many slices away a shift can land, or 0 if there is none.
  SliceRange padded_;
  std::vector<int64_t> first_slices_;  // For each node, the first slice at or beyond it.
  std::vector<float> tables_;  // Over padded_: the far node's share, then 1 / (H cell size).

  size_t nodes_added_ = 0;
  int64_t finished_from_;
  Buffer<float> device_tables_;
  std::vector<Buffer<float>> last_node_;
  SliceRange held_slices_;
  std::vector<Buffer<float>> held_;
};

Lightcone::Assembly::Assembly(const Cosmology& cosmology, const Box& box,
                              const ConeOptions& options, const std::vector<double>& distances)
    : box_(box),
      options_(options),
      wanted_(Between(0, std::ssize(distances))),
      finished_from_(wanted_.end()) {
  const double cell = box.cell_size();
  if (std::ranges::any_of(options.fields, &ConeField::shifted)) {
    // One more for the spread of the deposit, and one for the interpolation of the velocity.
    reach_ = static_cast<int64_t>(std::ceil(kLongestShift / cell)) + 2;
  }
  std::vector<double> nodes;  // In cells from the first slice.
  for (const double z : options.node_redshifts) {
    nodes.push_back((cosmology.Distance(z) - distances.front()) / cell);
    first_slices_.push_back(static_cast<int64_t>(std::ceil(nodes.back())));
  }
  first_slices_.front() = std::max(wanted_.end(), static_cast<int64_t>(nodes.front()) + 1);
  padded_ = Overlap(Widen(wanted_, reach_), Between(first_slices_.back(), first_slices_.front()));
  held_slices_ = Between(padded_.end(), padded_.end());

  tables_.resize(2 * padded_.count);
  for (size_t node = 1; node < nodes.size(); ++node) {
    const SliceRange slices =
        Overlap(padded_, Between(first_slices_[node], first_slices_[node - 1]));
    for (int64_t slice = slices.first; slice < slices.end(); ++slice) {
      const auto position = static_cast<double>(slice);
      const double z = cosmology.RedshiftAt(distances.front() + position * cell);
      tables_[slice - padded_.first] =
          static_cast<float>((position - nodes[node]) / (nodes[node - 1] - nodes[node]));
      tables_[slice - padded_.first + padded_.count] =
          static_cast<float>(1 / (cosmology.LightconeHubble(z) * cell));
    }
  }
}

size_t Lightcone::Assembly::layer_count() const {
  const bool depth = options_.gradient_field && options_.has_optical_depth;
  return options_.fields.size() + (margin() > 0 ? 1 : 0) + (depth ? 1 : 0);
}

std::vector<DeviceSpan<const float>> Lightcone::Assembly::Layers(const ConeNode& node) const {
  std::vector<DeviceSpan<const float>> layers = node.fields;
  layers.push_back(node.velocity_z);
  layers.push_back(node.optical_depth);
  layers.resize(layer_count());
  return layers;
}

int64_t Lightcone::Assembly::peak_bytes() const {
  int64_t widest_step = 0;
  for (size_t node = 1; node < first_slices_.size(); ++node) {
    widest_step = std::max(widest_step, first_slices_[node - 1] - first_slices_[node]);
  }
  const int64_t held = std::min(padded_.count, widest_step + 2 * margin());
  const int64_t slab = std::min(wanted_.count, widest_step + margin());
  const auto layers = static_cast<int64_t>(layer_count());
  const int64_t outputs =
      std::ssize(options_.fields) + std::ranges::count(options_.fields, true, &ConeField::shifted);
  const int64_t slices = layers * box_.nz + (layers + 2) * held + outputs * slab;
  return (lines() * slices + std::ssize(tables_)) * int64_t{sizeof(float)};
}

ConeSlab Lightcone::Assembly::Add(Stream& stream, const ConeNode& node) {
  const std::vector<DeviceSpan<const float>> layers = Layers(node);
  const auto is_box = [this](DeviceSpan<const float> span) { return span.size() == box_.cells(); };
  if (nodes_added_ == first_slices_.size() || node.fields.size() != options_.fields.size() ||
      !std::ranges::all_of(layers, is_box)) {
    stream.Fail(absl::InternalError("a lightcone was given a node that its options do not name"));
    return {};
  }
  if (nodes_added_ == 0) {
    device_tables_ = stream.ToDevice(tables_);
    held_.resize(layers.size());
    while (last_node_.size() < layers.size()) {
      last_node_.push_back(stream.Allocate<float>(box_.cells()));
    }
  } else {
    Extend(stream, layers);
  }
  for (size_t i = 0; i < layers.size(); ++i) stream.CopyOnDevice(layers[i], last_node_[i].span());
  ++nodes_added_;

  const int64_t ready = held_slices_.first == padded_.first ? 0 : held_slices_.first + margin();
  const SliceRange slices = Between(std::max<int64_t>(0, ready), finished_from_);
  finished_from_ -= slices.count;
  if (slices.count > 0) return Finish(stream, slices);
  ConeSlab none{.slices = {.first = finished_from_}};
  none.fields.resize(options_.fields.size());
  none.shifted.resize(options_.fields.size());
  return none;
}

void Lightcone::Assembly::Extend(Stream& stream, const std::vector<DeviceSpan<const float>>& node) {
  const SliceRange added =
      Between(std::max(padded_.first, first_slices_[nodes_added_]), held_slices_.first);
  if (added.count == 0 || finished_from_ == 0) return;
  const SliceRange slices =
      Between(added.first, std::min(padded_.end(), finished_from_ + margin()));
  for (size_t i = 0; i < node.size(); ++i) {
    held_[i] = Cut(stream, held_slices_, held_[i], slices);
    const bool is_event = i < options_.fields.size() && options_.fields[i].is_event_redshift;
    ForEachInSlices(stream, box_, added,
                    InterpolateNodes{.planes = box_.nz,
                                     .is_event_redshift = is_event,
                                     .near = node[i],
                                     .far = last_node_[i],
                                     .far_share = {padded_, device_tables_},
                                     .cone = {slices, held_[i]}});
  }
  held_slices_ = slices;
}

Buffer<float> Lightcone::Assembly::Cut(Stream& stream, SliceRange from_slices,
                                       DeviceSpan<const float> from, SliceRange slices) const {
  Buffer<float> cut = stream.Allocate<float>(lines() * slices.count);
  CopySlices(stream, box_, from_slices, from, slices, cut);
  return cut;
}

Buffer<float> Lightcone::Assembly::FieldIn(Stream& stream, size_t field, SliceRange slices) const {
  if (options_.gradient_field != static_cast<int>(field)) {
    return Cut(stream, held_slices_, held_[field], slices);
  }
  GradientEffect effect{held_[field], {}, static_cast<float>(options_.max_gradient)};
  if (options_.has_optical_depth) effect.optical_depth = held_.back();
  Buffer<float> brightness = stream.Allocate<float>(lines() * slices.count);
  ForEachInSlices(
      stream, box_, slices,
      ApplyConeGradient{.cone = padded_,
                        .velocity = {held_slices_, held_[options_.fields.size()]},
                        .cells_per_velocity = {padded_, device_tables_.span().subspan(
                                                            padded_.count, padded_.count)},
                        .effect = effect,
                        .brightness = {slices, brightness}});
  return brightness;
}

ConeSlab Lightcone::Assembly::Finish(Stream& stream, SliceRange slices) const {
  const SliceRange sources = Overlap(Widen(slices, reach_), padded_);
  Buffer<float> velocity;
  if (reach_ > 0) velocity = Cut(stream, held_slices_, held_[options_.fields.size()], sources);
  const Shift shift{.from = sources,
                    .to = slices,
                    .periodic = false,
                    .velocity = velocity,
                    .cells_per_velocity = device_tables_.span().subspan(
                        padded_.count + sources.first - padded_.first, sources.count),
                    .longest = static_cast<float>(kLongestShift / box_.cell_size())};
  ConeSlab slab{.slices = slices};
  for (size_t field = 0; field < options_.fields.size(); ++field) {
    if (options_.fields[field].shifted) {
      const Buffer<float> values = FieldIn(stream, field, sources);
      slab.fields.push_back(Cut(stream, sources, values, slices));
      slab.shifted.push_back(ShiftSightlines(stream, shift, values));
    } else {
      slab.fields.push_back(FieldIn(stream, field, slices));
      slab.shifted.emplace_back();
    }
  }
  return slab;
}

std::vector<double> SliceDistances(const Cosmology& cosmology, const Box& box, double min_redshift,
                                   double max_redshift) {
  const double last = cosmology.Distance(max_redshift);
  std::vector<double> distances = {cosmology.Distance(min_redshift)};
  while (distances.back() < last) {
    distances.push_back(distances[0] + static_cast<double>(distances.size()) * box.cell_size());
  }
  return distances;
}

absl::StatusOr<Lightcone> Lightcone::Create(const Cosmology& cosmology, const Box& box,
                                            const ConeOptions& options) {
  const std::vector<double>& nodes = options.node_redshifts;
  if (nodes.size() < 2 || std::ranges::adjacent_find(nodes, std::less_equal()) != nodes.end()) {
    return absl::InvalidArgumentError("a lightcone needs two or more node redshifts, falling");
  }
  const std::vector<double> distances =
      SliceDistances(cosmology, box, options.min_redshift, options.max_redshift);
  if (nodes.back() > options.min_redshift || cosmology.Distance(nodes.front()) < distances.back()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the lightcone's slices run from z = ", options.min_redshift, " to ",
        cosmology.RedshiftAt(distances.back()), ", but its nodes only from ", nodes.back(), " to ",
        nodes.front(),
        "; shorten the cone, or add nodes, or --set node_redshifts=[] for those that it needs"));
  }
  return Lightcone(std::make_unique<Assembly>(cosmology, box, options, distances));
}

Lightcone::Lightcone(std::unique_ptr<Assembly> assembly) : assembly_(std::move(assembly)) {}
Lightcone::Lightcone(Lightcone&&) noexcept = default;
Lightcone& Lightcone::operator=(Lightcone&&) noexcept = default;
Lightcone::~Lightcone() = default;

int64_t Lightcone::peak_bytes() const { return assembly_->peak_bytes(); }

ConeSlab Lightcone::Add(Stream& stream, const ConeNode& node) {
  return assembly_->Add(stream, node);
}

void CopySlices(Stream& stream, const Box& box, SliceRange from_slices,
                DeviceSpan<const float> from, SliceRange to_slices, DeviceSpan<float> to) {
  ForEachInSlices(stream, box, Overlap(from_slices, to_slices),
                  CopySlice{{from_slices, from}, {to_slices, to}});
}

}  // namespace hearth::reion
