"""Cases for the operators of detectors, and for small networks of the same build as the real ones."""

import mxnet as mx
import numpy as np
from cases import WEIGHT, Case, normal, positive, random, single, whole


def corners(*shape, side=1.0):
    low = random.uniform(-0.1, 0.6, (*shape, 2))
    return np.float32(side * np.concatenate([low, low + random.uniform(0.2, 0.6, low.shape)], -1))


def detections(*shape):
    """Rows of a class, a score and a box. Many scores are equal, and some rows are padding."""
    return np.concatenate([whole(-1, 3, *shape, 1), whole(-2, 30, *shape, 1) / 30, corners(*shape)], -1)


def regions(count):
    """Some reach outside an image of 24 by 20 pixels, and the last three are tiny, inverted and far away."""
    odd = [[3, 3, 3.4, 3.2], [9, 8, 4, 2], [-90, 50, -60, 70]]
    boxes = np.concatenate([corners(count - 3, side=24), odd])
    return np.float32(np.concatenate([whole(0, 2, count, 1), boxes], 1))


def suppression():
    def nms(rows, op="_contrib_box_nms", **attributes):
        return single(op, [rows], saves=False, **attributes)

    yield nms(detections(70), "_contrib_box_non_maximum_suppression")
    yield nms(detections(2, 3, 100), id_index=0, overlap_thresh=0.3, valid_thresh=0.2)
    yield nms(np.float64(detections(2, 100)), id_index=0, background_id=1, topk=40, force_suppress=True)
    yield nms(detections(2, 50)[..., [2, 3, 4, 5, 0, 1]], coord_start=0, id_index=4, score_index=5, topk=99)
    yield nms(detections(2, 9), valid_thresh=2)
    yield nms(detections(2, 9), topk=0)
    yield nms(np.float32([[0, 3, 0, 0, 2, 2], [0, 2, 0, 0, 2, 1], [0, 1, 1, 1, 1, 1]]))  # an IoU of 0.5
    for given, wanted in (("center", "center"), ("center", "corner"), ("corner", "center")):
        yield nms(detections(2, 40), in_format=given, out_format=wanted, trains=given == wanted)


def boxes():
    for kind in ("corner", "center"):
        yield single("_contrib_box_iou", [corners(2, 3), corners(5)], format=kind, saves=False)
        options = {"std0": 0.1, "std1": 0.2, "std2": 0.3, "std3": 0.4, "clip": 0.2, "format": kind}
        yield single("_contrib_box_decode", [normal(2, 7, 4), corners(1, 7)], **options, trains=False)
    yield single("_contrib_box_decode", [normal(2, 7, 4), corners(1, 7)], trains=False)


def multibox():
    prior = "_contrib_MultiBoxPrior"
    images = [normal(2, 3, 4, 5)]
    yield single(prior, images)
    yield single(prior, images, sizes=(0.2, 0.7), ratios="[2,.5,3]", clip=True)
    yield single(prior, images, sizes=0.3, steps=(0.1, 0.3), offsets=(0.2, 0.9))
    for options in (
        {},
        {"threshold": 0.6, "nms_threshold": 0.3, "clip": False, "variances": (0.3, 0.2, 0.1, 0.4)},
        {"threshold": 0.5, "nms_topk": 20, "force_suppress": True},
        {"threshold": 0.9, "nms_topk": 50},
        {"threshold": 0.6, "nms_threshold": -1},
    ):
        inputs = [whole(0, 20, 2, 4, 60) / 20, normal(2, 240), corners(1, 60)]
        yield single("_contrib_MultiBoxDetection", inputs, **options, trains=False, saves=False)


def proposals():
    """MXNet's order of equal scores is open, so the boxes that it ranks last are not candidates."""
    small = {"feature_stride": 8, "scales": (1, 2.5), "ratios": (0.5, 1, 3), "rpn_min_size": 4}
    for op, batch, anchors, options in (
        ("Proposal", 1, 12, {"rpn_pre_nms_top_n": 150, "threshold": 0.5}),
        ("Proposal", 1, 6, {**small, "rpn_pre_nms_top_n": 99, "rpn_post_nms_top_n": 20, "iou_loss": True}),
        ("MultiProposal", 2, 6, {**small, "rpn_pre_nms_top_n": 50, "output_score": True}),
    ):
        side = options.get("feature_stride", 16)
        info = np.float32([[7 * side, 8 * side + 3, 1.5], [5 * side + 1, 9 * side, 1]])[:batch]
        inputs = [positive(batch, 2 * anchors, 7, 9), 0.3 * normal(batch, 4 * anchors, 7, 9), info]
        yield single(f"_contrib_{op}", inputs, **options, trains=False, saves=False)


def pooling():
    def pool(op, channels, boxes, dtype=np.float32, **attributes):
        inputs = [dtype(normal(2, channels, 10, 12)), dtype(boxes)]
        return single(op, inputs, spatial_scale=0.5, saves=False, **attributes)

    align = "_contrib_ROIAlign"
    yield pool(align, 5, regions(9), pooled_size=(3, 2))
    yield pool(align, 16, regions(9), np.float64, pooled_size=(2, 4), sample_ratio=2)
    yield pool(align, 3, [[1, -300, -200, 90, 150]], pooled_size=(1, 2))
    yield pool(align, 12, regions(9), pooled_size=(2, 3), position_sensitive=True)
    for samples in (-1, 3):
        yield pool(align, 2, regions(9)[:7], pooled_size=(3, 3), aligned=True, sample_ratio=samples)
    yield pool("ROIPooling", 5, regions(30), pooled_size=(3, 7))
    yield pool("ROIPooling", 1, [[-1, 0, 0, 9, 9], [2, 0, 0, 9, 9], [1, 1, 3, 5, 9]], pooled_size=(2, 2))
    yield pool("_contrib_PSROIPooling", 18, regions(20), pooled_size=3, output_dim=2)
    yield pool("_contrib_PSROIPooling", 12, regions(20), pooled_size=5, group_size=2, output_dim=3)


def deformable():
    first, second = "_contrib_DeformableConvolution", "_contrib_ModulatedDeformableConvolution"
    plain = {"kernel": (3, 3), "pad": (1, 1), "num_filter": 3}
    grouped = {"kernel": (3, 2), "stride": (2, 1), "dilate": (1, 2), "num_filter": 4, "num_group": 2}
    for options, taps, windows in ((plain, 9, (7, 6)), ({**grouped, "num_deformable_group": 4}, 24, (3, 4))):
        inputs = [normal(2, 8, 7, 6), 2 * normal(2, 2 * taps, *windows)]
        yield single(first, [*inputs, WEIGHT], **options, no_bias=True)
        # MXNet has this one's gradient only on a GPU.
        yield single(second, [*inputs, positive(2, taps, *windows), WEIGHT, WEIGHT], **options, trains=False)


def convolved(x, filters, stride=1):
    return mx.sym.Convolution(
        x, kernel=(3, 3), pad=(1, 1), stride=(stride, stride), num_filter=filters
    ).tanh()


def by_anchor(x, width):
    return x.transpose((0, 2, 3, 1)).reshape((0, -1, width))


def networks():
    contrib = mx.sym.contrib
    first = convolved(0.2 * mx.sym.var("data"), 16, stride=2) * 0.1
    maps = [first, convolved(first, 16, stride=2) * 0.1]
    anchors = mx.sym.concat(*(contrib.MultiBoxPrior(x, sizes=(0.3, 0.5)) for x in maps))
    scores = mx.sym.concat(*(by_anchor(convolved(x, 6), 3) for x in maps)).softmax()
    offsets = mx.sym.concat(*(by_anchor(convolved(x, 8), 4) for x in maps))
    ssd = contrib.MultiBoxDetection(scores.swapaxes(1, 2), offsets.flatten(), anchors, threshold=0.4)
    yield Case("a small SSD", ssd.tojson(), {"data": normal(2, 3, 12, 12)}, trains=False, saves=False)

    moved = contrib.box_decode(offsets, anchors, 0.1, 0.1, 0.2, 0.2, format="corner") * 12
    rows = mx.sym.concat(scores.slice_axis(-1, 0, 1), moved, dim=-1)
    best = contrib.box_nms(rows, coord_start=1, score_index=0, topk=50).slice((0, 0, 1), (2, 4, 5))
    images = mx.sym.arange(2, repeat=4).reshape((-1, 1))
    rois = mx.sym.BlockGrad(mx.sym.concat(images, best.reshape((-1, 4))))
    masks = convolved(contrib.ROIAlign(first, rois, (3, 3), 0.5, sample_ratio=2), 2)
    text = mx.sym.Group([rois, masks]).tojson()
    yield Case("a small Mask R-CNN", text, {"data": normal(2, 3, 12, 12)}, saves=False)


FAMILIES = [suppression, boxes, multibox, proposals, pooling, deformable, networks]
