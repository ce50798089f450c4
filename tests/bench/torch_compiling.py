"""Makes torch.compile generate vector code for the CPU, so that the peer is at its best."""

import ctypes
import os
import sys
from pathlib import Path

import torch
from torch._inductor import cpu_vec_isa


def compiled(function):
    # Unless conda-forge's separate SLEEF is preloaded, Inductor's probe fails and it writes scalar loops.
    for library in Path(sys.prefix, "lib").glob("libsleef.so"):
        os.environ["LD_PRELOAD"] = str(library)
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    if not cpu_vec_isa.valid_vec_isa_list():
        sys.exit("torch.compile has found no vector instructions")
    return torch.compile(function)
