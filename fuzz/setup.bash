# What scripts/fuzz and scripts/sanitize share. It follows scripts/setup.bash.

# Builds in folder $1 with -fsanitize=$2. The rest are the targets.
build_sanitized() {
  need_packages "${build_packages[@]}" libgtest-dev libgmock-dev clang-22 libclang-rt-22-dev llvm-22
  [[ -f $1/build.ninja ]] ||
    cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-22 \
      -DCMAKE_BUILD_TYPE=Sanitized -DCMAKE_PROJECT_INCLUDE="$root/fuzz/instrument.cmake" \
      -DLAMINA_SANITIZERS="$2" -DLAMINA_OPENCL=OFF -DLAMINA_CUDA=OFF -DLAMINA_MPI=OFF >&2
  ninja -C "$1" -j "${JOBS:-$(nproc)}" "${@:3}" >&2
}
