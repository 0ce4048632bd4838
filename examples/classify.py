"""Classifies a folder of images with a pretrained ResNet-18 in three ways, and reports how often they agree.

The reference is Pillow and torchvision. Against it run pixelpipe's Loader and an exported `.pt2`.
Needs `pip install timm`, which downloads the model on first use.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps
from torchvision.transforms import v2

import pixelpipe as pp
from pixelpipe import transforms as T


def recipe(module, config):
    """The model's evaluation transform, from either library."""
    side = config["input_size"][-1]
    return module.Compose(
        [
            module.Resize(int(side / config["crop_pct"]), interpolation=config["interpolation"]),
            module.CenterCrop(side),
            module.ToImage(),
            module.ToDtype(torch.float32, scale=True),
            module.Normalize(config["mean"], config["std"]),
        ]
    )


@torch.no_grad()
def main(folder, name):
    images = pp.folder(folder)
    model = timm.create_model(name, pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    ours, theirs = recipe(T, config), recipe(v2, config)

    paths, guesses = [], {"Loader": []}
    for batch in pp.Loader(images.transform(ours), batch_size=25):
        paths += [folder / key for key in batch["__key__"]]
        guesses["Loader"] += model(batch["image"]).argmax(1).tolist()

    predictor = pp.Predictor(ours, model)
    with tempfile.TemporaryDirectory() as temporary:
        classifier = torch.export.load(pp.export(predictor, Path(temporary, "model.pt2"))).module()
    files = (torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.uint8) for path in paths)
    guesses[".pt2"] = [classifier([data]).argmax().item() for data in files]

    pictures = (ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths)
    reference = torch.tensor([model(theirs(picture)[None]).argmax() for picture in pictures])
    print(f"Top-1 agreement with Pillow and torchvision, {name} on {len(paths):,} images:")
    for kind, classes in guesses.items():
        same = int((torch.tensor(classes) == reference).sum())
        print(f"  {kind:<7}{same / len(paths):7.1%}  ({same:,})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="a directory of images, in class folders or not")
    parser.add_argument("--model", default="resnet18.a1_in1k", help="any of timm's (default: resnet18.a1_in1k)")
    options = parser.parse_args()
    if not options.folder.is_dir():
        sys.exit(f"{options.folder} is not a directory")
    main(options.folder, options.model)
