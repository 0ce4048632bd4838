"""`pixelpipe bench`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

import pixelpipe as pp
from pixelpipe.cli import recipes
from pixelpipe.cli.output import AsJson, print_json, print_rows
from pixelpipe.cli.sources import SourceArguments, reads_source
from pixelpipe.image import _core
from pixelpipe.storage.progress import progress
from pixelpipe.storage.terminal import printable
from pixelpipe.types import Json


@reads_source
def bench(
    source: SourceArguments,
    recipe: recipes.Recipe = None,
    size: recipes.Size = None,
    batch_size: Annotated[int, typer.Option("--batch-size", "-b", min=1, help="Images in a batch.")] = 64,
    workers: Annotated[int | None, typer.Option(min=0, help="Threads; by default one for each usable core.")] = None,
    seconds: Annotated[float, typer.Option(min=0, max=86_400, help="How long to measure for.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Measure images/s on this machine, and print the plan, the CPU instructions in use and the slowest stage.

    Batches are shuffled, and end as normalised float32. Without --recipe, one is chosen to suit the images.
    """
    pipe = recipes.fit(source.images(), recipe)
    if (first := next(iter(pipe), None)) is None:
        raise ValueError(f"{source.source} has no samples")
    recipe = recipe or recipes.suited_to(first)
    trained_on = [field for field in first if pipe._schema.kind(field) in ("image", "segmentation", "map", "boxes")]
    pipe = pipe.select(*trained_on, *(field for field in ("label", "labels") if field in first))
    pipe = pipe.transform(recipes.build(recipe, size, normalize_channels=len(first["image"])))
    endless = sys.maxsize // (2 * batch_size)
    loader = pp.Loader(
        pipe, batch_size, shuffle=True, num_workers=workers, steps_per_epoch=endless, rank=0, world_size=1
    )
    setup = {"recipe": recipe, "batch_size": batch_size, "instructions": _core.cpu_level()}
    result = {**setup, **_measure(loader, seconds), "plan": loader.explain()}
    if as_json:
        return print_json(result)
    print(*map(printable, result["plan"].splitlines()), "", sep="\n")
    print(f"{result['images_per_second']:,.0f} images/s with the recipe {recipe!r}, in batches of {batch_size}")
    print(f"CPU instructions: {result['instructions']} (PIXELPIPE_CPU sets the highest)\n")
    stages = result["stage_ms_per_image"]
    print_rows(
        (stage, f"{spent:.3f} ms an image", f"{spent / sum(stages.values()):4.0%}", "slowest" * (place == 0))
        for place, (stage, spent) in enumerate(stages.items())
    )


def _measure(loader: pp.Loader, seconds: float) -> dict[str, Json]:
    """Timed from the very start, so that batches made ahead can never raise the rate."""
    with progress("Loading images", None) as advance:
        for _ in loader:
            advance(loader.batch_size)
            if (stats := loader.stats())["seconds"] >= seconds:
                break
    spent = sorted(stats["stage_seconds"].items(), key=lambda item: -item[1])
    return {
        **{field: stats[field] for field in ("images", "seconds", "images_per_second")},
        "stage_ms_per_image": {stage: 1000 * total / stats["images"] for stage, total in spent},
        "slowest_stage": spent[0][0],
    }
