"""The usual ImageNet script, written for torchvision. `--pixelpipe` changes one word in it: the loader's class.

python examples/imagenet.py FOLDER --pixelpipe                       # FOLDER holds train/ and val/
torchrun --nproc-per-node 8 examples/imagenet.py FOLDER --pixelpipe
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler
from torchvision import datasets, models, transforms

import pixelpipe as pp


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pixelpipe", action="store_true", help="use pp.Loader in place of DataLoader")
    parser.add_argument("--arch", default="resnet18")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--batch-size", type=int, default=256, help="for each rank")
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--lr", type=float, default=0.1)
    return parser.parse_args()


def run_epoch(loader, model, device, optimizer=None) -> str:
    """Trains if there is an optimizer, and otherwise evaluates. Returns a summary over all ranks."""
    model.train(optimizer is not None)
    totals = torch.zeros(3, device=device, dtype=torch.float64)
    for images, labels in loader:
        images, labels = images.to(device, non_blocking=True), labels.to(device, non_blocking=True)
        with torch.set_grad_enabled(optimizer is not None):
            logits = model(images)
            loss = nn.functional.cross_entropy(logits, labels)
        if optimizer is not None:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        totals[0] += len(labels)
        totals[1] += loss.detach() * len(labels)
        totals[2] += (logits.argmax(1) == labels).sum()
    if dist.is_initialized():
        dist.all_reduce(totals)
    count, loss, right = totals.tolist()
    return f"{count:.0f} images, loss {loss / count:.4f}, top-1 {right / count:.1%}"


def main() -> None:
    args = parse()
    distributed = "RANK" in os.environ
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if distributed:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")

    finish = [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
    augment = [transforms.RandomResizedCrop(args.size), transforms.RandomHorizontalFlip()]
    center = [transforms.Resize(args.size * 8 // 7), transforms.CenterCrop(args.size)]
    train = datasets.ImageFolder(args.folder / "train", transforms.Compose(augment + finish))
    val = datasets.ImageFolder(args.folder / "val", transforms.Compose(center + finish))
    train_sampler = DistributedSampler(train) if distributed else None
    val_sampler = DistributedSampler(val, shuffle=False) if distributed else None

    Loader = pp.Loader if args.pixelpipe else DataLoader
    options = {"batch_size": args.batch_size, "num_workers": args.workers, "pin_memory": device.type == "cuda"}
    train_loader = Loader(train, shuffle=train_sampler is None, sampler=train_sampler, **options)
    val_loader = Loader(val, shuffle=False, sampler=val_sampler, **options)

    torch.manual_seed(0)
    model = models.get_model(args.arch, num_classes=len(train_loader.dataset.classes)).to(device)
    parallel = nn.parallel.DistributedDataParallel(model) if distributed else model
    optimizer = torch.optim.SGD(model.parameters(), args.lr, momentum=0.9, weight_decay=1e-4)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 30)

    for epoch in range(args.epochs):
        if distributed:
            train_loader.sampler.set_epoch(epoch)
        trained = run_epoch(train_loader, parallel, device, optimizer)
        validated = run_epoch(val_loader, model, device)
        scheduler.step()
        if not distributed or dist.get_rank() == 0:
            print(f"epoch {epoch}: train {trained}; val {validated}")
    if distributed:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
