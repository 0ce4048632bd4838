"""Hugging Face's Trainer. It shuffles, shards and resumes by itself, so it is given the pipes as map-style datasets.

python examples/train_transformers.py runs/ [--resume runs/checkpoint-20]
torchrun --nproc-per-node 2 examples/train_transformers.py runs/
"""

import argparse
from typing import Any

import torch
from common import SIZE, shapes
from transformers import EvalPrediction, Trainer, TrainingArguments, ViTConfig, ViTForImageClassification


def accuracy(predicted: EvalPrediction) -> dict[str, float]:
    right = predicted.predictions.argmax(1) == predicted.label_ids
    return {"accuracy": float(right.mean()), "images": len(right)}


def trainer(folder: str, epochs: int = 2, every: int = 20, limit: int | None = None, **options: Any) -> Trainer:
    train, test = (pipe.rename(pixel_values="image") for pipe in shapes(limit))
    config = ViTConfig(
        image_size=SIZE,
        patch_size=8,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        id2label=dict(enumerate(train.categories)),
    )
    arguments = TrainingArguments(
        folder,
        num_train_epochs=epochs,
        per_device_train_batch_size=16,
        learning_rate=2e-3,
        eval_strategy="epoch",
        save_steps=every,
        use_cpu=not torch.cuda.is_available(),
        report_to="none",
        **options,
    )
    return Trainer(
        model_init=lambda: ViTForImageClassification(config),
        args=arguments,
        train_dataset=train.as_dataset(),
        eval_dataset=test.as_dataset(),
        compute_metrics=accuracy,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where checkpoints go")
    parser.add_argument("--resume", help="a checkpoint to go on from")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--every", type=int, default=20, help="steps between checkpoints")
    parser.add_argument("--limit", type=int, help="use only this many images")
    given = vars(parser.parse_args())
    resume = given.pop("resume")
    trainer(**given).train(resume)
