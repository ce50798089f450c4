#!/usr/bin/env python3
"""peers.py PEER PROGRAM: passes files both ways between Sluice and a format's own library.

NumPy and safetensors get every type, byte order and version. PyTorch gets bfloat16, every value of each 8-bit
float, and both forms of torch.save. MXNet gets dense and sparse .params, and records byte for byte. Pillow
writes grey, palette, alpha, 16-bit, CMYK, progressive, animated and rotated images in each format.
"""

import itertools
import json
import os
import struct
import subprocess
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "torch"))
from interpreter import require_peer

# What each comparison imports, and which of the environments of `./run peers` has it.
PEERS = {
    "numpy": ("onnx", "safetensors"),
    "pillow": ("onnx", "PIL"),
    "mxnet": ("mxnet", "mxnet"),
    "torch": ("torchvision", "timm"),
}
WIDENED = {"int8": "int32", "int16": "int32", "uint16": "int32", "uint32": "int64", "uint64": "int64"}
TYPES = ["float16", "float32", "float64", "uint8", "int32", "int64", "bool", *WIDENED]

peer, program = sys.argv[1], Path(sys.argv[2]).resolve()
require_peer(*PEERS[peer])

import numpy as np  # noqa: E402

random = np.random.default_rng(0)


def sluice(*words):
    subprocess.run([program, *words], check=True)


def sample(dtype, shape):
    """Integers span their type's range, as far as int64 goes."""
    if np.issubdtype(dtype, np.integer):
        return np.asarray(
            random.integers(np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1), shape, dtype)
        )
    values = np.asarray(random.normal(size=shape))
    return np.asarray(values > 0) if dtype == "bool" else values.astype(dtype)


def check_same(found, expected):
    assert sorted(found) == sorted(expected), (sorted(found), sorted(expected))
    for name, array in expected.items():
        assert found[name].dtype.name == WIDENED.get(array.dtype.name, array.dtype.name), name
        assert found[name].shape == array.shape, name
        np.testing.assert_array_equal(found[name], array, err_msg=name)


def check_numpy():
    from safetensors import safe_open
    from safetensors.numpy import load_file, save_file

    shapes = [(), (5,), (0, 3), (2, 3, 4), (300, 70)]
    arrays = {f"größe/{dtype} {shape}": sample(dtype, shape) for dtype in TYPES for shape in shapes}
    arrays["zeros"] = np.zeros(1 << 22, "uint8")  # as compressible as anything can be
    save_file(arrays, "theirs.safetensors", metadata={"note": 'é "\n'})
    np.savez("theirs.npz", **arrays)
    np.savez_compressed("small.npz", **arrays)
    for source in ["theirs.safetensors", "theirs.npz", "small.npz"]:
        sluice("arrays", source, "ours.safetensors", "arrays", source, "ours.npz")
        check_same(load_file("ours.safetensors"), arrays)
        check_same(dict(np.load("ours.npz")), arrays)
    sluice("arrays", "theirs.safetensors", "ours.safetensors")
    assert safe_open("ours.safetensors", "np").metadata() == {"note": 'é "\n'}

    singles = {}
    for dtype, endian, order, version in itertools.product(TYPES, "<>", "CF", [1, 2, 3]):
        name = f"{len(singles)}.npy"
        singles[name] = sample(dtype, shapes[len(singles) % 4] if version < 3 else (2, 3, 4))
        stored = singles[name].astype(np.dtype(dtype).newbyteorder(endian), order=order)
        with Path(name).open("wb") as file:
            np.lib.format.write_array(file, stored, (version, 0))
    sluice(*itertools.chain.from_iterable(["arrays", name, "ours" + name] for name in singles))
    check_same({name: np.load("ours" + name) for name in singles}, singles)

    # With no limit left, every size and offset is written in its zip64 form.
    zipfile.ZIP64_LIMIT = zipfile.ZIP_FILECOUNT_LIMIT = 0
    np.savez_compressed("wide.npz", **arrays)
    assert b"PK\6\6" in Path("wide.npz").read_bytes()
    sluice("arrays", "wide.npz", "ours.npz")
    check_same(dict(np.load("ours.npz")), arrays)

    np.savez(
        "noted.npz",
        names=np.array(["cat", "dog"]),
        x=np.arange(3),
        raw=np.array([b"bytes"]),
        column=np.array(["cat"], object),
    )
    with zipfile.ZipFile("noted.npz", "a") as archive:
        archive.writestr("README.txt", "Two pets")
    sluice("arrays", "noted.npz", "ours.npz")
    check_same(dict(np.load("ours.npz")), {"x": np.arange(3)})

    np.savez_compressed("small.npz", a=arrays["größe/float32 (2, 3, 4)"], b=np.arange(500))
    whole = Path("small.npz").read_bytes()
    for place in random.integers(len(whole), size=60):
        Path("bad.npz").write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        run = subprocess.run([program, "arrays", "bad.npz", "ours.npz"], capture_output=True, check=False)
        if run.returncode == 0:  # the damage was to a date, a name or the like
            np.testing.assert_array_equal(list(np.load("ours.npz").values())[1], np.arange(500))
        else:
            assert run.returncode == 1 and run.stderr.startswith(b"bad.npz: "), run


def check_torch():
    """The types that NumPy lacks."""
    import torch
    from safetensors.torch import load_file, save_file

    kinds = ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"]
    header = {
        kind: {"dtype": "F8_" + kind.removesuffix("fn").removesuffix("fnu").upper(), "shape": [256]}
        | {"data_offsets": [256 * i, 256 * (i + 1)]}
        for i, kind in enumerate(kinds)
    }
    text = json.dumps(header).encode()
    Path("bytes.safetensors").write_bytes(
        struct.pack("<Q", len(text)) + text + bytes(range(256)) * len(kinds)
    )
    halves = torch.randn(3, 5).bfloat16()
    save_file({"halves": halves}, "theirs.safetensors")
    sluice("arrays", "bytes.safetensors", "ours.npz", "arrays", "theirs.safetensors", "ours.safetensors")
    codes = torch.arange(256).to(torch.uint8)
    floats = {kind: codes.view(getattr(torch, "float8_" + kind)).float().numpy() for kind in kinds}
    check_same(dict(np.load("ours.npz")), floats)
    torch.testing.assert_close(load_file("ours.safetensors")["halves"], halves, rtol=0, atol=0)
    check_state_dictionaries(torch)


def check_state_dictionaries(torch):
    def refusal(value, save=torch.save):
        save(value, "refused.pt")
        run = subprocess.run([program, "arrays", "refused.pt", "no.npz"], capture_output=True, check=False)
        assert run.returncode == 1, run
        return run.stderr.decode()

    net = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.BatchNorm2d(3), torch.nn.LSTM(3, 4))
    base = torch.randn(6, 5, 4)
    odd = {"view": base[1:, ::2].permute(2, 0, 1), "base": base, "spread": base[0, 0].expand(3, 4)}
    odd |= {"empty": base[:0], "parameter": net[0].weight, "é": base > 0}
    odd |= {kind: (base.abs() * 9).to(getattr(torch, kind)) for kind in ("float16", "int8", "float64")}
    saved = {"net": net.state_dict(), "more": [odd], "epoch": 2**40, "rate": 0.5, "size": base.shape}
    expected = {f"net.{name}": value for name, value in net.state_dict().items()}
    expected |= {f"more.0.{name}": value for name, value in odd.items()}
    for zipped, protocol in itertools.product([True, False], [2, 4]):
        torch.save(saved, "state.bin", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
        sluice("arrays", "state.bin", "ours.npz", "arrays", "state.bin", "ours.safetensors")
        check_same(dict(np.load("ours.npz")), {name: x.detach().numpy() for name, x in expected.items()})
        assert b'"epoch":"1099511627776"' in Path("ours.safetensors").read_bytes()
    torch.save({"model": {"module.w": base}, "rng": base}, "state.bin")
    sluice("arrays", "state.bin", "ours.safetensors")
    assert b'"weights_prefix":"model.module."' in Path("ours.safetensors").read_bytes()
    assert "negated" in refusal({"w": base._neg_view()})
    torch.save(base.to(torch.float8_e5m2), "state.bin")
    sluice("arrays", "state.bin", "ours.npy")
    assert (np.load("ours.npy") == base.to(torch.float8_e5m2).float().numpy()).all()

    class Command:
        def __reduce__(self):
            return open, ("was run", "w")

    assert "io.open" in refusal({"w": base, "x": Command()})
    assert not Path("was run").exists()
    assert "save the model's state_dict()" in refusal(net)
    assert "_rebuild_sparse_tensor" in refusal({"w": base.to_sparse()})
    assert "ComplexFloatStorage" in refusal({"w": base.cfloat()})
    assert "beyond the limit" in refusal({"w": base[0, 0, 0].expand(2**40)})
    cycle = [base]
    cycle.append(cycle)
    assert "nested more than 32 deep" in refusal(cycle)


def rare_bitmaps():
    """The kinds of BMP that Pillow reads but does not write."""

    def bitmap(height, bits, compression, table, pixels):
        header = struct.pack("<IiiHHI20x", 40, 6, height, 1, bits, compression)
        return b"BM" + struct.pack("<8xI", 54 + len(table)) + header + table + pixels

    noise = sample("uint8", (1024,)).tobytes()
    yield bitmap(-3, 16, 0, b"", noise[:36])
    yield bitmap(3, 16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), noise[:36])
    yield bitmap(3, 4, 0, noise[:64], noise[:12])
    yield bitmap(2, 8, 1, noise, bytes([3, 7, 0, 3, 1, 2, 3, 0, 0, 0, 4, 9, 0, 0, 0, 1]))
    yield bitmap(2, 4, 2, noise[:64], bytes([2, 0x72, 0, 4, 0x12, 0x34, 0, 0, 6, 0x9A, 0, 0, 0, 1]))


def tiled_tiff():
    tags = {256: 10, 257: 9, 258: 8, 259: 1, 262: 1, 322: 16, 323: 16, 324: 8, 325: 256}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 264) + bytes(range(256)) + b"\x09\0" + entries + bytes(4)


def check_pillow():
    from PIL import Image, ImageOps, PngImagePlugin

    photo = Image.fromarray(sample("uint8", (5, 7, 3))).resize((45, 30))
    veiled = photo.convert("RGBA")
    veiled.putalpha(Image.fromarray(sample("uint8", (30, 45))))
    cases = [(photo.convert(mode), "PNG", {}) for mode in ["1", "L", "P", "RGB"]]
    cases += [(veiled, "png", {}), (veiled.convert("LA"), "png", {}), (photo.quantize(4), "png", {"bits": 2})]
    cases += [
        (photo.convert("P"), "png", {"transparency": 0}),
        (Image.fromarray(sample("uint16", (9, 8))), "png", {}),
    ]
    inks = Image.fromarray(sample("uint8", (5, 7, 4))).resize((45, 30))
    for image in [photo, photo.convert("L"), Image.frombytes("CMYK", inks.size, inks.tobytes())]:
        cases += [(image, "JPG", {}), (image, "jpeg", {"progressive": True, "subsampling": 0})]
    for orientation, extension, endian in itertools.product(range(1, 9), ["jpg", "png"], "<>"):
        exif = Image.Exif()
        exif.endian, exif[0x0112], exif[0x010F] = endian, orientation, "a camera"
        cases.append((photo, extension, {"exif": exif.tobytes()}))
    for orientation, extension in itertools.product([3, 6], ["jpg", "png", "webp", "tif"]):
        xmp = f'<x:xmpmeta><rdf:Description tiff:Orientation="{orientation}"/></x:xmpmeta>'
        texts, exif = PngImagePlugin.PngInfo(), Image.Exif()
        texts.add_itxt("XML:com.adobe.xmp", xmp)
        exif[0x0112] = orientation + 1
        described = {"xmp": xmp.encode(), "pnginfo": texts}
        cases += [(photo, extension, described), (photo, extension, described | {"exif": exif})]
    frames = {"save_all": True, "append_images": [photo.rotate(90)]}
    for image in [*(photo.convert(mode) for mode in ["1", "L", "P", "RGB"]), veiled, photo.quantize(9)]:
        cases += [(image, "BMP", {}), (image, "gif", {}), (image, "webp", {"lossless": True, "exact": True})]
        cases += [(image, "tiff", {"compression": kind}) for kind in ("raw", "tiff_lzw", "packbits")]
    cases += [(photo, extension, frames) for extension in ("gif", "webp", "tif")]
    cases += [(photo, "gif", {"interlace": False}), (veiled, "webp", {}), (photo.convert("CMYK"), "tif", {})]
    cases += [(photo, "tif", {"compression": "jpeg"}), (photo.convert("1"), "tif", {"compression": "group4"})]
    cases += [(veiled.convert("LA"), "tif", {}), (photo, "tif", {"big_tiff": True})]

    folder = Path("photos/été 1")
    folder.mkdir(parents=True)
    paths = [folder / f"{number:03}.{extension}" for number, (_, extension, _) in enumerate(cases)]
    for path, (image, _, options) in zip(paths, cases, strict=True):
        image.save(path, **options)
    for number, contents in enumerate([*rare_bitmaps(), tiled_tiff()]):
        paths.append(folder / f"rare {number}.{'bmp' if contents.startswith(b'BM') else 'tif'}")
        paths[-1].write_bytes(contents)
    for stray in [".DS_Store", "été 1/._00.PNG", "été 1/Thumbs.db", "@eaDir/00.PNG/thumb.jpg"]:
        Path("photos", stray).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", stray).write_text("no image")
    sluice("folder", "photos", "ours.npz")
    ours = np.load("ours.npz")
    assert len(ours) == len(paths)
    for number, path in enumerate(paths):
        image = ImageOps.exif_transpose(Image.open(path))
        if image.mode == "I;16":  # Pillow's conversion would clip these
            expected = np.round(np.asarray(image) / 257)
        else:
            expected = np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
        found = ours[f"{number} 0"]
        if path.suffix.lower() in (".bmp", ".gif"):  # these have a palette, and so three channels
            expected = np.asarray(image.convert("RGB"))
        assert found.shape == np.atleast_3d(expected).shape, path
        error = np.abs(found - np.atleast_3d(expected).astype(int)).max()
        assert error <= (1 if image.mode == "CMYK" else 0), (path, image.mode, error)

    Path("cut/class").mkdir(parents=True)
    photo.save("whole.tif", compression="tiff_lzw", tiffinfo={700: xmp.encode()})
    Path("cut/class/last.tif").write_bytes(Path("whole.tif").read_bytes()[:-5])
    run = subprocess.run([program, "folder", "cut", "no.npz"], capture_output=True, check=False)
    assert run.returncode == 1 and b"cut off" in run.stderr, run


def check_mxnet_arrays(mx):
    def dense(arrays):
        return {name: array.asnumpy() for name, array in arrays.items()}

    types = ["float16", "float32", "float64", "uint8", "int8", "int32", "int64"]
    arrays = {f"arg:{dtype}": mx.nd.array(sample(dtype, (2, 3, 4)), dtype=dtype) for dtype in types}
    holes = mx.nd.array(sample("float32", (6, 5)) * sample("bool", (6, 5)) * sample("bool", (6, 1)))
    for kind in ["csr", "row_sparse"]:
        arrays |= {kind: holes.tostype(kind), "empty " + kind: mx.nd.sparse.zeros(kind, (3, 2))}
    mx.nd.save("theirs.params", arrays)
    sluice("arrays", "theirs.params", "ours.params", "arrays", "theirs.params", "ours.npz")
    check_same(dict(np.load("ours.npz")), dense(arrays))
    check_same(dense(mx.nd.load("ours.params")), dense(arrays))

    modern = [sample("float32", ()), sample("float32", (0, 2)), sample("bool", (4,))]
    with mx.np_shape(), mx.util.np_array():
        mx.npx.save("theirs.params", [mx.np.array(array, dtype=array.dtype) for array in modern])
    assert Path("theirs.params").read_bytes()[24:28] == struct.pack("<I", 0xF993FACA)
    sluice("arrays", "theirs.params", "ours.npz")
    check_same(dict(np.load("ours.npz")), {f"arr_{i}": array for i, array in enumerate(modern)})


def check_mxnet_records(mx):
    def png(pixels):
        def chunk(kind, data):
            return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

        header = struct.pack(">II5B", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
        rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
        return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")

    def write(name, records):
        writer = mx.recordio.MXIndexedRecordIO(name + ".idx", name + ".rec", "w")
        for key, label, data in records:
            writer.write_idx(key, mx.recordio.pack(mx.recordio.IRHeader(0, label, key, 0), data))
        writer.close()

    magic = struct.pack("<I", 0xCED7230A)  # where it is aligned, it cuts a record into parts
    records = [(9, 3, magic * 2 + b"abc"), (2, [1.5, 2], b"x" + magic), (5, 0, b""), (7, 1, b"abcd" + magic)]
    write("theirs", records)
    sluice("records", "theirs.rec", "ours.rec")
    for extension in ["rec", "idx"]:
        assert Path("ours." + extension).read_bytes() == Path("theirs." + extension).read_bytes()
    reader = mx.recordio.MXIndexedRecordIO("ours.idx", "ours.rec", "r")
    for key, label, data in records:
        header, found = mx.recordio.unpack(reader.read_idx(key))
        assert (header.id, np.array(header.label).tolist(), found) == (key, label, data)

    # InsightFace's order: the images, the header, and a record for each person.
    images = sample("uint8", (3, 8, 6, 3))
    faces = [(i + 1, i // 2, png(image)) for i, image in enumerate(images)]
    write("faces", [*faces, (0, [4, 6], b""), (4, [1, 3], b""), (5, [3, 4], b"")])
    sluice("images", "faces.rec", "ours.npz")
    check_same(dict(np.load("ours.npz")), {f"{i} {i // 2}": image for i, image in enumerate(images)})


def check_mxnet():
    import mxnet

    check_mxnet_arrays(mxnet)
    check_mxnet_records(mxnet)


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    {"numpy": check_numpy, "pillow": check_pillow, "mxnet": check_mxnet, "torch": check_torch}[peer]()
