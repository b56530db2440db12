#include "base/version.h"

const char* hearth::Version() { return "0.0.0+another"; }
