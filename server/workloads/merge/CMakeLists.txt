add_library(hearth_merge
  diagnosis.cc
  mtz_header.cc
  mtz_reader.cc
  mtz_writer.cc
  plan.cc
  resident.cc
  row_collector.cc
  run.cc
  self_test.cc
  simulator.cc
  statistics_message.cc
  unmerged_file.cc
  xds_header.cc
  xds_reader.cc)
target_include_directories(hearth_merge SYSTEM PUBLIC ${GEMMI_INCLUDE_DIR})
target_link_libraries(hearth_merge
  PUBLIC hearth_crystal hearth_runtime hearth_proto
  PRIVATE absl::flat_hash_map FastFloat::fast_float)
