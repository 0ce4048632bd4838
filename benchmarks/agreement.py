"""Whether pretrained models answer the same after converted preprocessing: python -m benchmarks.agreement FOLDER

Each model sees the images in FOLDER's class folders twice: through its own preprocessing of a PIL image, and through
a pipe with `T.convert` of that. A classifier's top class is compared, and for DINOv2 each image's nearest neighbour
among the others. The models come from the Hugging Face Hub.
"""

import argparse
from pathlib import Path

import timm
import torch
import transformers
from torchvision.datasets import ImageFolder

import pixelpipe as pp
from pixelpipe import transforms as T


def resnet18():
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    own = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return own, own, model, top_class


def from_hub(name, kind):
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    return processor, lambda image: processor(image, return_tensors="pt").pixel_values[0], kind.from_pretrained(name)


def vit():
    processor, own, model = from_hub("google/vit-base-patch16-224", transformers.AutoModelForImageClassification)
    return processor, own, lambda images: model(images).logits, top_class


def dinov2():
    processor, own, model = from_hub("facebook/dinov2-small", transformers.AutoModel)
    return processor, own, lambda images: model(images).pooler_output, nearest_neighbour


def top_class(logits):
    return logits.argmax(1)


def nearest_neighbour(features):
    features = torch.nn.functional.normalize(features)
    return (features @ features.T).fill_diagonal_(-1).argmax(1)


MODELS = {model.__name__: model for model in (resnet18, vit, dinov2)}


@torch.inference_mode()
def compare(name, folder):
    original, own, model, answer = MODELS[name]()
    pipe = pp.folder(folder, exif=False).transform(T.convert(original))
    theirs = torch.stack([image for image, _ in ImageFolder(folder, own)])
    ours = torch.cat([batch["image"] for batch in pp.Loader(pipe, 50)])
    answers = [answer(torch.cat([model(part) for part in images.split(20)])) for images in (theirs, ours)]
    equal, gap = int((answers[0] == answers[1]).sum()), (theirs - ours).abs()
    print(
        f"{name}: {equal} of {len(ours)} equal; inputs differ by {gap.max():.4f} at most, {gap.mean():.6f} on average"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args()
    for name in options.model:
        compare(name, options.folder)


if __name__ == "__main__":
    main()
