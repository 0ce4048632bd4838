#!/usr/bin/env bash
# Checks the native core. Builds go in $BUILD_DIR, by default build/native at the top of the repository.
#
#   check.sh sanitize            the C++ tests under ASan and UBSan
#   check.sh bindings PYTHON     the Python tests that try the bindings hardest, on a core with ASan and UBSan
#   check.sh arm                 the C++ tests for aarch64, under qemu; their outputs must equal this machine's
#   check.sh fuzz NAME SECONDS   libFuzzer with ASan and UBSan on jpeg, progressive, png or runner; it keeps its corpus
set -euo pipefail

native=$(cd "$(dirname "$0")" && pwd)
builds=${BUILD_DIR:-$native/../build/native}
sanitizers="-g1 -fsanitize=address,undefined -fno-sanitize-recover=all"
# Tests that start other processes, or take away descriptors that the sanitizers need, are left out.
binding_tests=(tests/image/test_{batch,ranges,program,native_keys}.py tests/pipes/test_cache.py
  -k "not (memory_does_not_grow or process or lack_of or workers or cold_and_warm or each_stage)")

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

# bindings PYTHON
bindings() {
  local core=$builds/sanitize/_core.so runtime
  build sanitize pixelpipe_native clang++ "-O1 $sanitizers"
  local nanobind=$("$1" -c "import nanobind; print(nanobind.__path__[0])")
  local include=$("$1" -c "import sysconfig; print(sysconfig.get_path('include'))")
  local flags=(-std=c++17 -fPIC -fvisibility=hidden -I "$native" -isystem "$include" -isystem "$nanobind/include")
  clang++ "${flags[@]}" -isystem "$nanobind/ext/robin_map/include" -c "$nanobind/src/nb_combined.cpp" -o "$core.o"
  # shellcheck disable=SC2086
  clang++ "${flags[@]}" $sanitizers -shared -shared-libasan -o "$core" \
    "$native"/python/*.cpp "$core.o" "$builds/sanitize/libpixelpipe_native.a"
  runtime=$(clang++ -print-file-name="libclang_rt.asan-$(uname -m).so")
  # Python's own allocator would hide a read past the end of a small object. It leaks at exit by design.
  cd "$native/.."
  LD_PRELOAD="$runtime $(clang++ -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
    "$1" native/tests/with_core.py "$core" -q --capture=sys -p no:cacheprovider "${binding_tests[@]}"
}

case "${1:-} $#" in
"sanitize 1")
  sanitize
  ;;
"bindings 2")
  bindings "$2"
  ;;
"arm 1")
  build arm all aarch64-linux-gnu-g++ -O2 -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
  run_tests arm qemu-aarch64 -L /usr/aarch64-linux-gnu
  # The sanitised build is the one to compare with, as it is usually there already.
  sanitize
  diff "$builds/sanitize.txt" "$builds/arm.txt"
  echo "arm: the same outputs as on $(uname -m)"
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
  echo "usage: $0 sanitize | bindings PYTHON | arm | fuzz NAME SECONDS" >&2
  exit 2
  ;;
esac
