"""Exports GluonCV's detectors and GluonNLP's BERT with random weights, as cases for `peer_test.cpp`.

Among thousands of random scores some differ only by rounding, which then decides their order. So the input of
each selection is compared as an output, and the selection itself is given MXNet's values.
"""

import json
import warnings

import gluoncv
import gluonnlp
import mxnet as mx
import numpy as np
from cases import describe, normal, positive, whole

# Each detector has the shape of its images. The R-CNNs are built for one image at a time.
DETECTORS = {
    "ssd_300_vgg16_atrous_voc": (1, 3, 300, 300),
    "ssd_512_mobilenet1.0_voc": (2, 3, 512, 512),
    "ssd_512_resnet50_v1_voc": (1, 3, 512, 512),
    "yolo3_darknet53_voc": (1, 3, 416, 416),
    "yolo3_mobilenet1.0_coco": (2, 3, 320, 416),
    "center_net_resnet18_v1b_voc": (2, 3, 256, 256),
    "center_net_resnet18_v1b_dcnv2_voc": (1, 3, 256, 256),
    "faster_rcnn_resnet50_v1b_voc": (1, 3, 320, 416),
    "faster_rcnn_fpn_resnet50_v1b_coco": (1, 3, 320, 416),
    "mask_rcnn_resnet18_v1b_coco": (1, 3, 320, 416),
    "mask_rcnn_fpn_resnet18_v1b_coco": (1, 3, 320, 416),
}
MODELS = [*DETECTORS, "bert_12_768_12"]
SELECTIONS = {"_contrib_box_nms", "argsort", "topk", "floor", "broadcast_equal", "_greater_scalar"}


def network_and_inputs(name):
    if name in DETECTORS:
        return gluoncv.model_zoo.get_model(name, pretrained_base=False), {"data": normal(*DETECTORS[name])}
    words = gluonnlp.vocab.BERTVocab(gluonnlp.data.count_tokens([f"word{i}" for i in range(1000)]))
    inputs = [whole(0, 1000, 2, 48), whole(0, 2, 2, 48), np.float32([48, 31]), whole(0, 31, 2, 5)]
    return gluonnlp.model.get_model(name, vocab=words, pretrained=False)[0], {
        f"data{i}": x for i, x in enumerate(inputs)
    }


def run(graph, arguments, statistics):
    """MXNet's CPU kernel of ROIAlign writes nothing for the image -1, where its GPU kernel writes zeros."""
    graph = json.loads(json.dumps(graph))
    nodes = []
    places = []

    def add(op, *inputs, **attributes):
        nodes.append({"op": op, "name": f"added{len(nodes)}", "attrs": attributes, "inputs": list(inputs)})
        return [len(nodes) - 1, 0, 0]

    for node in graph["nodes"]:
        node["inputs"] = [[places[place], *rest] for place, *rest in node["inputs"]]
        if node["op"] == "_contrib_ROIAlign":
            features, regions = node["inputs"]
            images = add("slice_axis", regions, axis="1", begin="0", end="1")
            boxes = add("slice_axis", regions, axis="1", begin="1", end="5")
            pooled = add(
                node["op"], features, add("Concat", add("relu", images), boxes, num_args="2"), **node["attrs"]
            )
            is_real = add("_greater_scalar", add("Reshape", images, shape="(-1,)"), scalar="-1")
            add("where", is_real, pooled, add("zeros_like", pooled))
        else:
            nodes.append(node)
        places.append(len(nodes) - 1)
    heads = [[places[place], *rest] for place, *rest in graph["heads"]]
    symbol = mx.sym.load_json(
        json.dumps({"nodes": nodes, "arg_nodes": [], "heads": heads, "attrs": graph["attrs"]})
    )
    executor = symbol.bind(mx.cpu(), arguments, aux_states=statistics, grad_req="null")
    return [each.asnumpy() for each in executor.forward()]


def calibrate(graph, arguments, statistics):
    """Gives each BatchNorm about its input's statistics. Otherwise the scores would saturate, and be tied."""
    norms = [node for node in graph["nodes"] if node["op"] == "BatchNorm"]
    names = [[graph["nodes"][entry[0]]["name"] for entry in node["inputs"][3:]] for node in norms]
    for node in norms:  # which needs no statistics, and no training mode
        if node.get("attrs", {}).get("fix_gamma", "True") == "True":
            arguments[graph["nodes"][node["inputs"][1][0]]["name"]][:] = 1
        node |= {"op": "InstanceNorm", "attrs": {"eps": "0.1"}, "inputs": node["inputs"][:3]}
    graph["heads"] = [node["inputs"][0] for node in norms]
    for (mean, variance), x in zip(names, run(graph, arguments, {}), strict=True):
        statistics[mean][:] = x.mean((0, 2, 3))
        statistics[variance][:] = x.var((0, 2, 3)) + 0.1


def cut_at_selections(graph, arguments, statistics):
    """Edits the graph, and returns its new inputs."""
    selections = [node for node in graph["nodes"] if node["op"] in SELECTIONS]
    entries = [entry for node in selections for entry in node["inputs"]]
    values = run(graph | {"heads": entries}, arguments, statistics)
    inputs = {f"data{i}": x for i, x in enumerate(values)}
    graph["heads"] = [[place + len(inputs), *rest] for place, *rest in graph["heads"] + entries]
    for node in graph["nodes"]:
        node["inputs"] = [[place + len(inputs), *rest] for place, *rest in node["inputs"]]
    slots = [(node, slot) for node in selections for slot in range(len(node["inputs"]))]
    for i, (node, slot) in enumerate(slots):
        node["inputs"][slot] = [i, 0, 0]
        if node["op"] == "argsort":  # MXNet's sort is not stable, so it is given ranks
            inputs[f"data{i}"] = np.float32(values[i].argsort(1).argsort(1))
    graph["nodes"][:0] = [{"op": "null", "name": name, "inputs": []} for name in inputs]
    return inputs


def write_model(name, folder):
    warnings.simplefilter("ignore")  # one for each weight that a model has initialised itself
    net, inputs = network_and_inputs(name)
    arrays = {key: mx.nd.array(value) for key, value in inputs.items()}
    net.initialize()
    net.hybridize()
    net(*arrays.values())
    folder.mkdir()
    prefix = str(folder / "model")
    net.export(prefix)
    symbol, parameters, statistics = mx.model.load_checkpoint(prefix, 0)
    for key, value in parameters.items():
        if key.endswith("weight"):
            value[:] = normal(*value.shape) / np.sqrt(np.prod(value.shape[1:]))
        elif key.endswith(("gamma", "beta")):  # with betas around 0, a deep network amplifies its rounding
            value[:] = 0.3 * positive(*value.shape)
        elif key.endswith("bias"):
            value[:] = 0.1 * normal(*value.shape)
    arguments = parameters | arrays
    if statistics:
        calibrate(json.loads(symbol.tojson()), arguments, statistics)
    mx.model.save_checkpoint(prefix, 0, None, parameters, statistics)
    graph = json.loads(symbol.tojson())
    if name in DETECTORS:
        inputs |= cut_at_selections(graph, arguments, statistics)
        (folder / "model-symbol.json").write_text(json.dumps(graph))
    outputs = run(graph, arguments | {key: mx.nd.array(x) for key, x in inputs.items()}, statistics)
    results = {f"output:{i}": each for i, each in enumerate(outputs)}
    np.savez(folder / "results.npz", **results, **{f"input:{key}": value for key, value in inputs.items()})
    describe(folder, name, 1e-4, trains=False, saves=name not in DETECTORS)
