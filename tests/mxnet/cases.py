"""A case is a symbol and its inputs. MXNet runs it, and leaves a folder that `peer_test.cpp` reads."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import mxnet as mx
import numpy as np

WEIGHT = object()
random = np.random.default_rng(1)


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32)


def positive(*shape):
    return random.uniform(0.5, 1.5, shape).astype(np.float32)


def whole(low, high, *shape):
    return random.integers(low, high, shape).astype(np.float32)


@dataclass
class Case:
    title: str
    text: str
    inputs: dict
    trains: bool = True
    tolerance: float = 1e-4
    # Whether Sluice can save the model again.
    saves: bool = True
    # What becomes of the parameters before they are saved.
    rewrite: Callable = dict

    def write(self, folder):
        symbol = mx.sym.load_json(self.text)
        shapes = {name: value.shape for name, value in self.inputs.items()}
        types = {name: value.dtype for name, value in self.inputs.items()}
        floats = [
            name for name in symbol.list_arguments() if np.issubdtype(types.get(name, float), np.floating)
        ]
        requests = dict.fromkeys(floats if self.trains else [], "write")
        run = symbol.simple_bind(mx.cpu(), grad_req=requests or "null", type_dict=types, **shapes)
        for name, array in run.arg_dict.items():
            array[:] = self.inputs[name] if name in self.inputs else 0.5 * normal(*array.shape)
        for array in run.aux_arrays:
            array[:] = positive(*array.shape)

        folder.mkdir()
        parameters = {name: array for name, array in run.arg_dict.items() if name not in self.inputs}
        mx.model.save_checkpoint(str(folder / "model"), 0, None, self.rewrite(parameters), run.aux_dict)
        (folder / "model-symbol.json").write_text(self.text)
        results = {f"output:{i}": each.asnumpy() for i, each in enumerate(run.forward(is_train=False))}
        if self.trains:
            results |= train(run, floats)
        results |= {f"input:{name}": value for name, value in self.inputs.items()}
        np.savez(folder / "results.npz", **results)
        describe(folder, self.title, self.tolerance, self.trains, self.saves)


def single(op, inputs, *, trains=True, is_random=False, saves=True, tolerance=1e-4, **attributes):
    """One node, written as text so that an alias stays as it is spelled. An input is an array, or WEIGHT."""
    names = [f"weight{i}" if each is WEIGHT else f"data{i}" for i, each in enumerate(inputs)]
    nodes = [{"op": "null", "name": name, "inputs": []} for name in names]
    entries = [[i, 0, 0] for i in range(len(names))]
    attrs = {key: str(value) for key, value in attributes.items()}
    nodes.append({"op": op, "name": "layer", "attrs": attrs, "inputs": entries})
    outputs = attributes.get("num_outputs", 3 if attributes.get("output_mean_var") else 1)
    if attributes.get("state_outputs"):
        outputs = 3 if attributes["mode"] == "lstm" else 2
    if attributes.get("output_score") or attributes.get("ret_typ") == "both":
        outputs = 2
    graph = {
        "nodes": nodes,
        "arg_nodes": list(range(len(names))),
        "heads": [[len(names), i, 0] for i in range(outputs)],
        "attrs": {"mxnet_version": ["int", 10901]},
    }
    data = {name: each for name, each in zip(names, inputs, strict=True) if each is not WEIGHT}
    title = f"{op} {[np.shape(each) for each in data.values()]} {attributes}"
    return Case(
        title, json.dumps(graph), data, trains=trains and not is_random, tolerance=tolerance, saves=saves
    )


def describe(folder, title, tolerance, trains, saves=True):
    about = {"title": title, "tolerance": tolerance, "trains": trains, "saves": saves}
    (folder / "case.json").write_text(json.dumps(about))


def train(run, floats):
    """One forward and backward pass, from random gradients of the outputs."""
    outputs = run.forward(is_train=True)
    results = {f"trained:{i}": each.asnumpy() for i, each in enumerate(outputs)}
    heads = [normal(*each.shape).astype(each.dtype) for each in outputs]
    run.backward([mx.nd.array(each, dtype=each.dtype) for each in heads])
    results |= {f"head:{i}": each for i, each in enumerate(heads)}
    results |= {f"gradient:{name}": run.grad_dict[name].asnumpy() for name in floats}
    # Only the means: for the variances, MXNet's back ends differ from each other.
    return results | {f"mean:{name}": each.asnumpy() for name, each in list(run.aux_dict.items())[::2]}
