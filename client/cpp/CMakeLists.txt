add_library(hearth_client
  client.cc connection.cc digest_memo.cc endpoint.cc input_files.cc output_file.cc
  private_daemon.cc)
target_link_libraries(hearth_client PUBLIC hearth_api PRIVATE hearth_system hearth_version)
target_include_directories(hearth_client SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
