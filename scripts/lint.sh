# shellcheck shell=bash
# `lint` and `format`, for the files named or else for all that git does not ignore. Part of ./run.

root=${root:?the top folder of the project}
cpp_files=() python_files=() shell_files=()

# Sorts the files by language, with paths from the top folder, and moves there.
collect() {
  local files=() file
  for file in "$@"; do
    [[ -e $file ]] || fail "no such file: $file"
    files+=("$(realpath --relative-to="$root" "$file")")
  done
  cd "$root" || exit
  while IFS= read -r -d '' file; do
    [[ -f $file ]] || continue
    case $file in
      samples/api/*.cpp) ;; # these fix the look of the API, and are kept as they were written
      *.cpp | *.h | *.cu | *.cuh) cpp_files+=("$file") ;;
      *.py) python_files+=("$file") ;;
      *.sh | run | .ci/run) shell_files+=("$file") ;;
    esac
  done < <(git ls-files -z --cached --others --exclude-standard -- "${files[@]}")
}

# Checks each source that the C++ compiler builds, and with it the project's headers that it includes.
tidy() {
  local sources=() file
  for file in "${cpp_files[@]}"; do
    [[ $file != *.cpp ]] || sources+=("$file")
  done
  ((${#sources[@]})) || return 0
  build_targets "$root/build-lint" build.ninja
  python3 scripts/tidy_commands.py "$root/build-lint" "${sources[@]}"
  run-clang-tidy -quiet -hide-progress -p "$root/build-lint/tidy" -j "${jobs:?}" 2>&1 |
    sed -E '/^([0-9]+ warnings? (generated|treated as errors?)\.?)?$/d'
}

lint() {
  configure "$root/build-lint" # for its compile commands; nothing is built there
  use_lint_environment
  collect "$@"
  local failed=() typed_files=() file
  if ((${#cpp_files[@]})); then
    clang-format --dry-run --Werror "${cpp_files[@]}" || failed+=(clang-format)
    python3 scripts/layers.py "${cpp_files[@]}" || failed+=(layers)
    tidy || failed+=(clang-tidy)
  fi
  if ((${#python_files[@]})); then
    ruff format --quiet --diff "${python_files[@]}" || failed+=('ruff format')
    ruff check --quiet "${python_files[@]}" || failed+=(ruff)
  fi
  for file in "${python_files[@]}"; do
    [[ $file == tests/* ]] || typed_files+=("$file")
  done
  if ((${#typed_files[@]})); then
    mypy --strict --no-error-summary "${typed_files[@]}" || failed+=(mypy)
  fi
  if ((${#shell_files[@]})); then
    shellcheck --external-sources "${shell_files[@]}" || failed+=(shellcheck)
  fi
  python3 scripts/reference.py --check || failed+=(reference)
  python3 scripts/chart.py --check || failed+=(chart)
  ((${#failed[@]} == 0)) || fail "lint failed: ${failed[*]}"
}

format() {
  use_lint_environment
  collect "$@"
  ((${#cpp_files[@]} == 0)) || clang-format -i "${cpp_files[@]}"
  ((${#python_files[@]} == 0)) || ruff format --quiet "${python_files[@]}"
  python3 scripts/chart.py
  python3 scripts/reference.py
}
