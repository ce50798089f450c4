# shellcheck shell=bash
# Provides the tools and libraries: from conda-forge if a conda client is installed, else the
# machine's own. Part of ./run.

root=${root:?the top folder of the project}
conda_client=$(type -P micromamba mamba conda | head -n 1) || true

say() { echo "run: $*" >&2; }

fail() {
  say "$@"
  exit 1
}

# create_environment PREFIX FILE: makes PREFIX hold the packages that FILE lists. The stamp is
# written last and names both, so a set-up that was cut short, changed or moved is done again.
create_environment() (
  local prefix=$1 file=$2 wanted
  wanted=$(echo "$prefix" && cat "$file")
  mkdir -p "$root/.cache"
  exec 9>"$prefix.lock"
  flock 9
  if [[ -f $prefix/.complete && $(<"$prefix/.complete") == "$wanted" ]]; then return; fi

  say "installing ${file#"$root/"} into ${prefix#"$root/"} with ${conda_client##*/}"
  rm -rf "$prefix/.complete" "$prefix"
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$conda_client" env create --quiet --prefix "$prefix" --file "$file" >&2 </dev/null ||
    fail "${conda_client##*/} could not install $file"
  # Conda leaves the spaces in a path unescaped, and the script around its pkg-config splits at them.
  if [[ $prefix == *' '* && -x $prefix/bin/pkg-config.bin ]]; then
    ln -sf pkg-config.bin "$prefix/bin/pkg-config"
    find "$prefix" -type f -path '*/pkgconfig/*.pc' -exec sed -i -E '/^\w+=\//s/ /\\ /g' {} +
  fi
  echo "$wanted" >"$prefix/.complete"
)

# require FILE TOOL...: ends the run unless every tool is there. FILE lists them with versions.
require() {
  local file=$1 tool
  for tool in "${@:2}"; do
    type -P "$tool" >/dev/null || fail "no $tool: install micromamba, mamba or conda, or what $file lists"
  done
}

# NVIDIA ships the headers of cuDNN's front end in a wheel, and conda-forge has no package of them. They are
# the same for every Python. Without them the build goes on, and attention uses Sluice's own GPU kernels.
fetch_cudnn_front_end() (
  local folder=$root/.cache/cudnn-frontend
  exec 9>"$folder.lock"
  flock 9
  if [[ -d $folder ]]; then return; fi
  say "installing cuDNN's front end into ${folder#"$root/"}"
  rm -rf "$folder.part"
  python3 -m pip install --quiet --root-user-action ignore --no-deps --only-binary :all: --python-version 3.12 --target "$folder.part" \
    nvidia-cudnn-frontend==1.19.1 >&2 </dev/null && mv "$folder.part" "$folder"
)

use_build_environment() {
  local prefix=$root/.cache/env
  [[ -n ${CXX-} ]] || type -P c++ >/dev/null || fail "no C++ compiler: install g++ 12 or newer"
  if [[ -n $conda_client ]]; then
    create_environment "$prefix" "$root/environment.yml"
    export PATH=$prefix/bin:$PATH
    export CMAKE_PREFIX_PATH=$prefix${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
    PKG_CONFIG_PATH=$prefix/lib/pkgconfig:$prefix/share/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    if type -P nvcc >/dev/null; then fetch_cudnn_front_end || say "going on without cuDNN's attention"; fi
  fi
  require environment.yml meson ninja cmake pkg-config python3
  export PKG_CONFIG_PATH=$root/build/meson-uninstalled${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
  # With paths hashed relative to the checkout, all checkouts share one cache.
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
}

# install_peers [NAME...]: all of them by default.
install_peers() {
  local peer file
  [[ -n $conda_client ]] || fail 'the peers are installed with micromamba, mamba or conda, and there is none'
  (($# > 0)) || set -- torch torchvision mxnet onnx transformers llama
  for peer in "$@"; do
    file=$root/tests/bench/$peer-environment.yml
    [[ -f $file ]] || fail "no peer is called '$peer'; there are torch, torchvision, mxnet, onnx, transformers and llama"
    create_environment "$root/.cache/$peer" "$file"
  done
}

use_lint_environment() {
  if [[ -n $conda_client ]]; then
    create_environment "$root/.cache/lint" "$root/scripts/lint-environment.yml"
    export PATH=$root/.cache/lint/bin:$PATH
  fi
  require scripts/lint-environment.yml git clang-format run-clang-tidy ruff mypy shellcheck
}
