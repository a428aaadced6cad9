#!/usr/bin/env python3
"""Usage: detect.py PICTURE OUT.png

Draws boxes around what DETR finds. Needs torch, torchvision, transformers, timm and pillow.
"""

import sys

import torch
from PIL import Image, ImageDraw
from torchvision import ops
from torchvision.transforms import functional
from transformers import DetrForObjectDetection

import ingot

SIZE = (480, 640)


class Detector(torch.nn.Module):  # type: ignore[misc]
    """The model itself drops weak and overlapping boxes, so their number varies from run to run."""

    def __init__(self) -> None:
        super().__init__()
        self.detr = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        found = self.detr(pixels)
        scores, classes = found.logits[0].softmax(-1)[:, :-1].max(-1)
        boxes = ops.box_convert(found.pred_boxes[0], "cxcywh", "xyxy")
        sure = scores > 0.7
        boxes, scores, classes = boxes[sure], scores[sure], classes[sure]
        kept = ops.nms(boxes, scores, 0.7)
        return boxes[kept], scores[kept], classes[kept]


if len(sys.argv) != 3:
    sys.exit(__doc__)
picture = Image.open(sys.argv[1]).convert("RGB")
pixels = functional.to_tensor(functional.resize(picture, SIZE))
pixels = functional.normalize(pixels, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))[None]
detector = Detector().eval()
model = ingot.load(detector, example_inputs=(pixels,))

draw = ImageDraw.Draw(picture)
for box, score, kind in zip(*model.run({"pixels": pixels.numpy()}), strict=True):
    label = f"{detector.detr.config.id2label[int(kind)]} {score:.2f}"
    corners = (box * (picture.size * 2)).tolist()
    draw.rectangle(corners, outline="red", width=2)
    draw.text((corners[0] + 4, corners[1] + 2), label, fill="yellow")
    print(label)
picture.save(sys.argv[2])
