"""bundle.py BUILD_FOLDER ARCHIVE: packs a build to run on a machine that has none of its dependencies.

Files keep their place relative to the top of the project, so that they still find each other. The
libraries from outside go into lib/, MPI's launcher into bin/, and links at the top lead to the commands.
"""

import gzip
import json
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from linking import built_targets, libraries_of, mpi_launchers
from runtime import ROOT_MARK, TEST_LIST, meson_tests

ROOT = Path(__file__).resolve().parents[1]
MPIRUN = f"{ROOT_MARK}/bin/mpirun"
COMMANDS = {
    "run": "scripts/bundle_launcher.py",
    "sluice": "scripts/bundle_launcher.py",
    "gpu-report": "tests/report/gpu_report.py",
}
# These show nothing about another machine, and the bundle must stay small.
LEFT_OUT = (
    "libsluice_images.so",
    "libsluice_science.so",
    "samples/examples",
    "tests/bench/growth",
    "tests/bench/launches",
    "tests/bench/model_file",
    "tests/bench/scheduling",
    "tests/bench/splits",
    "tests/bench/winograd",
    "tests/cuda",
    "tests/docs",
    "tests/fuzz",
    "tests/io",
    "tests/memory",
    "tests/mxnet",
    "tests/onnx",
    "tests/samples",
)
SOURCES = (
    "samples/data",
    "scripts/*.py",
    "tests/bench/*.py",
    "tests/report/*.py",
    "tests/torch/*.py",
    # What the report reads, and what its help points to.
    "engine/include/sluice/version.h",
    "docs/gpu-report.md",
    # The test of a custom CUDA kernel, with the files that it reads.
    "tests/samples/custom_op_test.py",
    "samples/custom_op.cpp",
    "docs/custom-operators.md",
)


def write_empty_icu_data(library: Path) -> None:
    """MPI's XML parser links ICU, whose tables of rare encodings would be a fifth of the bundle."""
    source = f"extern const char icudt{library.suffix[1:]}_dat[64] = {{}};"
    command = [
        os.environ.get("CXX", "c++"),
        "-shared",
        "-xc++",
        "-",
        f"-Wl,-soname,{library.name}",
        "-o",
        str(library),
    ]
    subprocess.run(command, input=source, text=True, check=True)


def add_binaries(build: Path, stage: Path) -> None:
    """Adds the programs and modules, and the libraries that they load, all stripped."""
    files: dict[Path, Path] = {}
    for target in built_targets(build):
        binary = Path(target["filename"][0])
        if any(binary.is_relative_to(build / folder) for folder in LEFT_OUT):
            continue
        files[binary.relative_to(ROOT)] = binary
        for name, library in libraries_of(binary).items():
            folder = library.parent.resolve()
            files[(folder.relative_to(ROOT) if folder.is_relative_to(build) else Path("lib")) / name] = (
                library
            )
    for launcher in mpi_launchers(files.values()):
        files[Path("bin", launcher.name)] = launcher
        files |= {Path("lib", name): library for name, library in libraries_of(launcher).items()}
    for place, source in files.items():
        (stage / place).parent.mkdir(parents=True, exist_ok=True)
        if place.name.startswith("libicudata."):
            write_empty_icu_data(stage / place)
        else:
            subprocess.run(["strip", "-o", stage / place, source], check=True)


def add_data(path: Path, stage: Path) -> None:
    place = stage / path.relative_to(ROOT)
    if path.is_dir():
        shutil.copytree(path, place, dirs_exist_ok=True)
    else:
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, place)


def store_gzip_files(folder: Path) -> None:
    """Rewrites gzip files without compression, which leaves that to the archive's better one."""
    for path in folder.rglob("*.gz"):
        path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()), compresslevel=0, mtime=0))


def relocate(word: str) -> str:
    return MPIRUN if Path(word).name == "mpirun" else word.replace(str(ROOT), ROOT_MARK)


def add_tests(build: Path, stage: Path) -> None:
    """Lists the tests as Meson runs them, and adds the files that their settings name."""
    tests = meson_tests(build)
    for test in tests:
        command, environment = test["command"], test["environment"]
        if Path(command[0]).is_relative_to(build) or relocate(command[0]) == MPIRUN:
            for word in [*command, *environment.values()]:
                path = Path(word)
                is_source = ROOT in path.parents and not path.is_relative_to(build) and path.exists()
                if is_source and relocate(word) != MPIRUN:
                    add_data(path, stage)
        test["command"] = [relocate(word) for word in command]
        test["environment"] = {name: relocate(value) for name, value in environment.items()}
    (stage / TEST_LIST).write_text(json.dumps(tests, indent=1))


def main(build: Path, archive: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        stage = Path(scratch, "sluice")
        add_binaries(build, stage)
        add_tests(build, stage)
        for pattern in SOURCES:
            for path in ROOT.glob(pattern):
                add_data(path, stage)
        store_gzip_files(stage / "samples/data")
        data_link = stage / build.relative_to(ROOT) / "share/sluice/data"
        data_link.parent.mkdir(parents=True)
        data_link.symlink_to(os.path.relpath(stage / "samples/data", data_link.parent))
        (stage / build.relative_to(ROOT) / "samples/convert").symlink_to("sluice-convert")
        for name, script in COMMANDS.items():
            (stage / name).symlink_to(script)
        packed = Path(scratch, archive.name)
        # Nearly all of it is machine code, in which the first filter finds more repeats.
        filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 9, "nice_len": 160}]
        with (
            lzma.open(packed, "wb", filters=filters) as stream,
            tarfile.open(fileobj=stream, mode="w") as tar,
        ):
            tar.add(stage, stage.name)
        shutil.move(packed, archive)
    print(f"{archive}: {archive.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
