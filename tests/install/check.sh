#!/bin/sh
# Installs a finished build, moves the result, and uses it as a user would.
# Usage: check.sh BUILD_FOLDER CMAKE COMPILER COMPILER_FLAGS
set -eu
build=$1 cmake=$2 compiler=$3 flags=$4
consumer=$(dirname "$0")/consumer
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$cmake" --install "$build" --prefix "$scratch/first" --component Unspecified >/dev/null
prefix=$scratch/moved
mv "$scratch/first" "$prefix"
library=$(find "$prefix" -name libeinloom.so)

echo "find_package"
"$cmake" -S "$consumer" -B "$scratch/build" -DCMAKE_PREFIX_PATH="$prefix" \
  -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_CXX_FLAGS="$flags" >/dev/null
"$cmake" --build "$scratch/build"
"$scratch/build/consumer"

echo "pkg-config"
found=$(PKG_CONFIG_PATH=$(dirname "$library")/pkgconfig pkg-config --cflags --libs einloom)
"$compiler" -std=c++20 $flags "$consumer/main.cpp" $found -o "$scratch/consumer"
LD_LIBRARY_PATH=$(dirname "$library") "$scratch/consumer"

echo "exports"
# Each exported name must be in namespace einloom, and be one that the installed headers declare.
nm -DC --defined-only "$library" |
  sed -E 's/^[^ ]+ . //; s/^(typeinfo( name)?|vtable) for //; s/^einloom::(detail::)?([A-Za-z_0-9]+).*/\2/' |
  sort -u >"$scratch/names"
test -s "$scratch/names"
while read -r name; do
  grep -rqwF -- "$name" "$prefix/include" || { echo "exported but not public: $name"; exit 1; }
done <"$scratch/names"

if [ -e "$prefix/bin/einloom" ]; then "$prefix/bin/einloom" --version; fi
