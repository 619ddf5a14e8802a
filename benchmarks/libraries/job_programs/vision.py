"""torchvision.models: ResNet with its gradients, and Faster R-CNN's detections."""

import torch
import torchvision
from PIL import Image
from shared import data, save, seeded
from torchvision import transforms
from torchvision.transforms import v2

picture = Image.effect_mandelbrot((80, 64), (-2, -1, 1, 1), 50).convert("RGB")
prepared = torchvision.models.ResNet18_Weights.DEFAULT.transforms(crop_size=48, resize_size=56)(picture)
plain = transforms.Compose([transforms.Resize(24), transforms.CenterCrop(16), transforms.ToTensor()])(picture)
newer = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Resize(16), v2.Normalize([0.5], [0.2])])

resnet = seeded(torchvision.models.resnet18(num_classes=5))
logits = resnet(torch.stack([prepared, data("other", 3, 48, 48)]))
logits.square().mean().backward()

sizes = {"min_size": 64, "max_size": 80, "rpn_post_nms_top_n_test": 20, "box_detections_per_img": 8}
detector = torchvision.models.detection.fasterrcnn_resnet50_fpn(weights_backbone=None, num_classes=3, **sizes)
with torch.no_grad():
    for name, weight in seeded(detector).named_parameters():
        if name.endswith("bn3.weight") or "bbox_pred" in name:  # or the values grow with the depth
            weight.mul_(0.1)
    [found] = detector.eval()([transforms.functional.to_tensor(picture)])
assert len(found["boxes"]) > 1
save(transforms=plain, transforms_v2=newer(picture), logits=logits, gradient=resnet.conv1.weight.grad, **found)
