#!/usr/bin/env bash
# check.sh PREFIX: moves an installation, and uses it from another folder as its users would.
# Run it through ./run, which provides CMake and pkg-config.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -a "$1" "$work/prefix"
cd "$work"
cp "$root/samples/api/train.cpp" .
export PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig CMAKE_PREFIX_PATH=$work/prefix

read -ra flags < <(pkg-config --cflags --libs sluice)
"${CXX-c++}" train.cpp "${flags[@]}" -o by_pkg_config

cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(Sluice 1.0 REQUIRED)
add_executable(by_cmake train.cpp)
target_link_libraries(by_cmake PRIVATE Sluice::sluice)
END
cmake -G Ninja -B cmake --log-level=WARNING . >/dev/null
cmake --build cmake

for binary in by_pkg_config cmake/by_cmake prefix/bin/* prefix/lib/*.so; do
  if ldd "$binary" | grep -F -e "$root" -e "$1" -e 'not found' | grep -v -e libcu -e libnccl; then
    echo "$binary needs those, which are not in the installation" >&2
    exit 1
  fi
done
./by_pkg_config >first
cmake/by_cmake >second
[[ -s first ]]
cmp first second
prefix/bin/train_mnist --max-steps 10 --model-prefix model

# Every example is installed. One is built as its first lines say, and finds its data in the moved prefix.
diff --exclude meson.build "$root/samples/examples" prefix/share/sluice/examples
"${CXX-c++}" prefix/share/sluice/examples/transformer.cpp "${flags[@]}" -o transformer
./transformer 10 | grep -a '^Held-out'

if find prefix -name convert | grep .; then
  echo "that has the name of ImageMagick's program" >&2
  exit 1
fi
# The one command finds the programs through a link on the path, and offers each of them.
mkdir links
ln -s ../prefix/bin/sluice links
PATH=$work/links:$PATH
for program in prefix/bin/*; do
  name=${program##*/}
  name=${name#sluice-}
  [[ $name != sluice ]] || continue
  [[ $(sluice --help) == *"  $name "* && $(sluice "$name" --help) == *"sluice $name [OPTIONS]"* ]] ||
    { echo "$program is not a subcommand of sluice" >&2 && exit 1; }
done
prefix/lib/sluice/bin/mpirun -n 2 sluice train_mnist --max-steps 10
sluice convert model-*.safetensors weights.npz
[[ $(sluice inspect weights.npz) == *fc1.weight* ]]

size=$(stat -Lc %s prefix/lib/libsluice.so)
echo "the stripped library has $size bytes"
((size < 25000000))
