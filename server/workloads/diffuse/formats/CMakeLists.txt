add_library(hearth_diffuse_formats
  chemfiles.cc
  chemistry.cc
  cif.cc
  correlation.cc
  frame_layouts.cc
  md_topology.cc
  parsing.cc
  pdb.cc
  reflection_readers.cc
  reflection_writers.cc
  reflections.cc
  selection.cc
  structure.cc
  trajectory.cc
  xtc.cc)
target_include_directories(hearth_diffuse_formats SYSTEM PRIVATE ${GEMMI_INCLUDE_DIR})
target_link_libraries(hearth_diffuse_formats PUBLIC hearth_crystal PRIVATE hearth_runtime ${CMAKE_DL_LIBS})
