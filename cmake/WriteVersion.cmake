# Run at build time with ROOT, RELEASE, CONFIGURATION and OUTPUT. It hashes the sources and does not
# ask git, so that an edited tree and an unpacked archive get a version of their own too.

set(patterns)
foreach(folder base client/cli client/cpp cmake kernels proto server)
  list(APPEND patterns ${ROOT}/${folder}/*)
endforeach()
file(GLOB_RECURSE sources ${patterns})
set(hashes ${CONFIGURATION})
foreach(source IN LISTS sources)
  file(SHA1 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA1 hash "${hashes}")
string(SUBSTRING ${hash} 0 12 hash)
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#include "base/version.h"
const char* hearth::Version() { return "@RELEASE@+@hash@"; }
]] @ONLY)
