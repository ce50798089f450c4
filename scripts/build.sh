# shellcheck shell=bash
# Configures and builds. Progress goes to stderr, and nothing is said when nothing is done.
# Part of ./run.

root=${root:?the top folder of the project}
jobs=${SLUICE_JOBS:-$(nproc)}

# configure FOLDER [OPTION...]: Meson's options stay in force in FOLDER until they are set again.
configure() {
  local folder=$1 how=--reconfigure output
  if [[ -f $folder/build.ninja ]]; then
    if [[ $root/.cache/env/.complete -nt $folder/build.ninja ]]; then
      how=--wipe # Meson remembers where it found each library
    elif (($# == 1)); then
      return
    fi
  fi
  say "configuring ${folder#"$root/"}"
  output=$(meson setup "$how" "${@:2}" "$folder" "$root" 2>&1) && return
  output=$(grep -m 1 -i 'error:' <<<"$output") || true
  [[ -n ${conda_client-} ]] || output+=" (install micromamba, mamba or conda, or what environment.yml lists)"
  fail "cannot configure: $output"
}

# build_targets FOLDER TARGET...
build_targets() {
  [[ $(ninja -C "$1" -n "${@:2}" 2>&1) != *'no work to do'* ]] || return 0
  # The compiler is a few percent faster with its heap in huge pages.
  GLIBC_TUNABLES=${GLIBC_TUNABLES-glibc.malloc.hugetlb=1} ninja -C "$1" -j "$jobs" "${@:2}" >&2
}

# build_everything FOLDER [OPTION...]
build_everything() {
  configure "$@"
  build_targets "$1" all meson-test-prereq
}

# build_with_back_ends FOLDER TARGET...: adds the MPI module, and the CUDA module if this machine could load it.
build_with_back_ends() {
  configure "$1"
  local targets=() target modules=(libsluice_mpi.so)
  if python3 -c 'import ctypes; ctypes.CDLL("libcuda.so.1")' 2>/dev/null; then modules+=(libsluice_cuda.so); fi
  for target in "${@:2}" "${modules[@]}"; do
    # A module may have been configured out.
    if [[ $target != libsluice_*.so ]] || ninja -C "$1" -t query "$target" &>/dev/null; then targets+=("$target"); fi
  done
  build_targets "$1" "${targets[@]}"
}

# build_with_modules FOLDER TARGET...: also adds the modules for file formats and for linear algebra.
build_with_modules() {
  build_with_back_ends "$@" libsluice_{images,mxnet,onnx,science}.so
}

# install_into FOLDER PREFIX: no binary holds the prefix, so changing it compiles nothing.
install_into() {
  local prefix
  prefix=$(realpath -m "$2")
  mkdir -p "$prefix" 2>/dev/null || true
  [[ -d $prefix && -w $prefix ]] || fail "cannot write into the folder $prefix"
  configure "$1" --prefix "$prefix" --libdir lib -Dpkgconfig.relocatable=true
  build_targets "$1" installed
  meson install -C "$1" --no-rebuild --quiet --strip
  say "installed into $prefix"
  # ImageMagick's program has this name too, so the file is only named, and only if it links Sluice.
  if grep -qsF libsluice.so "$prefix/bin/convert"; then
    say "$prefix/bin/convert is left from Sluice 1.0.0; remove it, and use 'sluice convert'"
  fi
}

# test_under_openmpi [ARG...]: only the MPI module is compiled differently, so the rest comes from the compiler's
# cache. The processes talk through shared memory unless Open MPI's variables say otherwise.
test_under_openmpi() {
  local prefix=$root/.cache/openmpi folder=$root/build-openmpi
  [[ -n ${conda_client-} ]] || fail 'Open MPI is installed with micromamba, mamba or conda, and there is none'
  create_environment "$prefix" "$root/tests/parallel/openmpi-environment.yml"
  configure "$folder" -Dwerror=true -Dtests=enabled -Dcuda=disabled -Donnx=disabled -Dmpi=enabled "-Dmpi_prefix=$prefix"
  OMPI_MCA_pml=${OMPI_MCA_pml-ob1} OMPI_MCA_btl=${OMPI_MCA_btl-self,sm} \
    python3 "$root/scripts/run_tests.py" "$folder" --num-processes "$jobs" --suite mpi "$@"
}
