#!/usr/bin/env bash
# Usage: scripts/copy-libraries.sh PREFIX
#
# Copies the shared libraries of the programs in PREFIX/bin to PREFIX/lib/hearth, where they look
# first. glibc stays behind, as it must match the loader of the machine that runs them.
set -euo pipefail
prefix=${1:?usage: scripts/copy-libraries.sh PREFIX}

mkdir -p "$prefix/lib/hearth"
# chemfiles is installed with the programs, and ldd does not list it.
find "$prefix/lib/hearth" -mindepth 1 ! -name '*chemfiles*' -delete
ldd "$prefix"/bin/* | awk '$2 == "=>" { print $3 }' | sort -u |
  grep -Ev '/lib(c|m|mvec|dl|rt|pthread|resolv|util)\.so' |
  xargs cp --dereference --target-directory="$prefix/lib/hearth"
