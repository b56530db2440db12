#include "server/workloads/merge/statistics_message.h"

#include <cmath>

namespace hearth::merge {
namespace {

// The fields that the pooled and the Friedel-separate messages share.
template <class Message>
void SetAgreement(const AgreementSums& sums, int64_t possible, Message& out) {
  out.set_n_unique(sums.unique);
  if (const auto value = Ratio(sums.observations, sums.unique)) out.set_multiplicity(*value);
  if (const auto value = Ratio(sums.unique, static_cast<double>(possible))) {
    out.set_completeness(*value);
  }
  if (const auto value = Ratio(sums.i_over_sigma, sums.unique)) out.set_i_over_sigma(*value);
  if (sums.r_denominator > 0 && sums.intensity > 0) {
    out.set_r_merge(sums.r_merge / sums.r_denominator);
    out.set_r_meas(sums.r_meas / sums.r_denominator);
    out.set_r_pim(sums.r_pim / sums.r_denominator);
  }
  if (const auto value = sums.sigma_tau.Correlation()) out.set_cc_half_sigma_tau(*value);
}

void SetAnomalous(const Shell& shell, v1::MergeStatistics& out) {
  const AnomalousSums& sums = shell.sums.anomalous;
  if (const auto value = sums.split.Correlation()) out.set_cc_anom_random(*value);
  if (const auto value = sums.sigma_tau.Correlation()) out.set_cc_anom_sigma_tau(*value);
  v1::MergeStatistics::FriedelSeparate& separate = *out.mutable_friedel_separate();
  SetAgreement(shell.sums.separate, shell.possible.centric + 2 * shell.possible.acentric, separate);
  if (const auto value = Ratio(sums.pairs, static_cast<double>(shell.possible.acentric))) {
    separate.set_anom_completeness(*value);
  }
  if (const auto value = Ratio(sums.difference, sums.sigma)) separate.set_di_over_sigdi(*value);
}

}  // namespace

v1::MergeStatistics StatisticsMessage(const Shell& shell, bool centrosymmetric) {
  const AgreementSums& pooled = shell.sums.pooled;
  v1::MergeStatistics out;
  out.set_d_max(shell.d_max);
  out.set_d_min(shell.d_min);
  out.set_n_obs(pooled.observations);
  SetAgreement(pooled, shell.possible.centric + shell.possible.acentric, out);
  if (const auto value = Ratio(pooled.intensity, pooled.unique)) out.set_mean_i(*value);
  if (const auto value = shell.sums.split.Correlation()) out.set_cc_half_random(*value);
  if (out.has_cc_half_sigma_tau()) {
    if (const auto value = CcStar(out.cc_half_sigma_tau())) out.set_cc_star(*value);
    if (const auto value = IsSignificant(out.cc_half_sigma_tau(), pooled.sigma_tau.n)) {
      out.set_cc_half_significant(*value);
    }
  }
  if (!centrosymmetric) SetAnomalous(shell, out);
  return out;
}

v1::ErrorModel ErrorModelMessage(const ErrorModel& model) {
  v1::ErrorModel out;
  out.set_a(model.a);
  out.set_b(model.b);
  if (model.b > 0) out.set_isa(1 / (model.a * model.b));
  for (const ErrorModel::Bin& bin : model.bins) {
    if (bin.count == 0) continue;
    v1::ErrorModel::Bin& added = *out.add_bins();
    added.set_n_obs(static_cast<int32_t>(std::lround(bin.count)));
    added.set_log_ratio(bin.log_ratio);
  }
  return out;
}

}  // namespace hearth::merge
