add_library(hearth_store blob_store.cc)
target_link_libraries(hearth_store PUBLIC hearth_system)
