add_library(hearth_scheduler admission.cc device_queue.cc)
target_link_libraries(hearth_scheduler PUBLIC hearth_base)
