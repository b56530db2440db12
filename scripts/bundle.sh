#!/usr/bin/env bash
# Usage: scripts/bundle.sh BUILD_FOLDER
#
# Packs what the target hearth_bundle built, with every library but glibc, into
# build/hearth-bundle.tar.xz. cmake/Install.cmake says what belongs.
set -euo pipefail
build=$(realpath "${1:?usage: scripts/bundle.sh BUILD_FOLDER}")
cd "$(dirname "${BASH_SOURCE[0]}")/.."

limit=$((30 << 20))
archive=build/hearth-bundle.tar.xz
stage=$build/hearth-bundle
rm -rf "$stage" "$archive"
for component in programs bundle; do
  cmake --install "$build" --prefix "$stage" --component "$component" --strip >/dev/null
done
scripts/copy-libraries.sh "$stage"
install -m 755 scripts/check-node.sh "$stage/"
install -m 644 LICENSE "$stage/"

# The tests repeat most of the worker's code, and a dictionary this large stores it once.
tar -C "$build" --owner=0 --group=0 --sort=name -c hearth-bundle |
  xz --lzma2=preset=4,dict=64MiB >"$archive"
bytes=$(stat -c %s "$archive")
echo "bundle: $archive is $(numfmt --to=iec-i --suffix=B "$bytes")"
if ((bytes >= limit)); then
  echo "bundle: it must be under $((limit >> 20)) MiB; see what is large in $stage" >&2
  exit 1
fi
