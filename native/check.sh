#!/usr/bin/env bash
# Checks the native core without Python. Builds go in $BUILD_DIR, by default build/native at the top of the repository.
#
#   check.sh sanitize            the C++ tests under ASan and UBSan
#   check.sh arm                 the same tests for aarch64, under qemu; their outputs must equal this machine's
#   check.sh oldest              whether GCC 11, the oldest that is supported, accepts every file
#   check.sh fuzz NAME SECONDS   libFuzzer with ASan and UBSan on jpeg, progressive or png; it keeps its corpus
set -euo pipefail

native=$(cd "$(dirname "$0")" && pwd)
builds=${BUILD_DIR:-$native/../build/native}
sanitizers="-g1 -fsanitize=address,undefined -fno-sanitize-recover=all"

# build NAME TARGETS COMPILER FLAGS [CMAKE OPTIONS...]
build() {
  cmake -S "$native" -B "$builds/$1" -G Ninja --log-level=WARNING \
    -DCMAKE_CXX_COMPILER="$3" -DCMAKE_CXX_FLAGS="$4 -Werror" "${@:5}" >/dev/null
  # shellcheck disable=SC2086
  cmake --build "$builds/$1" --parallel "$(getconf _NPROCESSORS_ONLN)" --target $2 -- --quiet
}

# run_tests NAME [EMULATOR]
run_tests() {
  for source in "$native"/tests/*_test.cpp; do
    "${@:2}" "$builds/$1/$(basename "$source" .cpp)"
  done >"$builds/$1.txt"
  echo "$1: $(wc -l <"$builds/$1.txt") tests passed"
}

sanitize() {
  build sanitize all clang++ "-O1 $sanitizers"
  run_tests sanitize
}

case "${1:-} $#" in
"sanitize 1")
  sanitize
  ;;
"arm 1")
  build arm all aarch64-linux-gnu-g++ -O2 -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
  run_tests arm qemu-aarch64 -L /usr/aarch64-linux-gnu
  # The sanitised build is the one to compare with, as it is usually there already.
  sanitize
  diff "$builds/sanitize.txt" "$builds/arm.txt"
  echo "arm: the same outputs as on $(uname -m)"
  ;;
"oldest 1")
  g++-11 -std=c++17 -fsyntax-only -Wno-psabi -I "$native" "$native"/{common,codecs,codecs/*,pixels,run}/*.cpp
  echo "oldest: GCC 11 accepts the core"
  ;;
"fuzz 3")
  fuzzer=${2/progressive/jpeg}_fuzzer
  build fuzz "$fuzzer seeds" clang++ "-O2 $sanitizers -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp"
  mkdir -p "$builds/fuzz/corpus-$2"
  cd "$builds/fuzz"
  (cd "corpus-$2" && ../seeds "$2")
  "./$fuzzer" "corpus-$2" -max_total_time="$3" -max_len=65536 -timeout=20 -print_final_stats=1
  ;;
*)
  echo "usage: $0 sanitize | arm | oldest | fuzz NAME SECONDS" >&2
  exit 2
  ;;
esac
