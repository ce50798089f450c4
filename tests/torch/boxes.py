"""torchvision's operators on boxes where it is installed, and otherwise their definitions in PyTorch."""

import contextlib

import torch


def box_iou(a, b):
    shared = (a[:, None, 2:].minimum(b[:, 2:]) - a[:, None, :2].maximum(b[:, :2])).clamp(min=0)
    shared = shared[..., 0] * shared[..., 1]
    first, second = ((x[:, 2] - x[:, 0]) * (x[:, 3] - x[:, 1]) for x in (a, b))
    return shared / (first[:, None] + second - shared)


def batched_nms(boxes, scores, classes, threshold):
    suppresses = (box_iou(boxes, boxes) > threshold) & (classes[:, None] == classes)
    kept = []
    for box in scores.argsort(stable=True, descending=True).tolist():
        if not suppresses[box, kept].any():
            kept.append(box)
    return torch.tensor(kept, dtype=torch.int64)


def nms(boxes, scores, threshold):
    return batched_nms(boxes, scores, torch.zeros_like(scores), threshold)


def roi_align(x, regions, size, scale, samples, aligned):
    def weights(low, high, bins, pixels):
        """What each pixel of an axis adds to each bin."""
        width = ((high - low) * scale).clamp(min=0 if aligned else 1) / bins
        count = samples if samples > 0 else int(width.ceil())
        places = low * scale - aligned / 2 + (torch.arange(bins * count, dtype=x.dtype) + 0.5) * width / count
        tents = (1 - (places.clamp(0, pixels - 1)[:, None] - torch.arange(pixels)).abs()).relu()
        return (tents * ((places >= -1) & (places <= pixels))[:, None]).reshape(bins, count, pixels).mean(1)

    bins = [
        weights(y1, y2, size[0], x.shape[2]) @ x[int(image)] @ weights(x1, x2, size[1], x.shape[3]).T
        for image, x1, y1, x2, y2 in regions
    ]
    return torch.stack(bins) if bins else x.new_zeros(0, x.shape[1], *size)


with contextlib.suppress(ImportError):
    from torchvision.ops import batched_nms, box_iou, nms, roi_align  # noqa: F401
