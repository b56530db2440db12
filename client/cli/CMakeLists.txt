add_executable(hearth
  cache_command.cc doctor_command.cc interrupt.cc job_command.cc main.cc merge_command.cc
  print.cc progress_bar.cc status_command.cc)
target_link_libraries(hearth PRIVATE hearth_client hearth_flags hearth_probe hearth_version)
