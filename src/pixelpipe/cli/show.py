"""`pixelpipe show`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer
from PIL import Image

from pixelpipe import plot
from pixelpipe.cli import recipes
from pixelpipe.cli.sources import SourceArguments, reads_source
from pixelpipe.storage.terminal import printable


@reads_source
def show(
    source: SourceArguments,
    output: Annotated[Path, typer.Option("--output", "-o", help="The picture to write.")] = Path("sheet.png"),
    recipe: recipes.Recipe = None,
    size: recipes.Size = None,
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=1000, help="How many samples.")] = 12,
    seed: Annotated[int, typer.Option(help="Chooses the samples, and the recipe's random draws.")] = 0,
) -> None:
    """Draw a contact sheet with labels, boxes and masks, before and after a recipe."""
    if Image.registered_extensions().get(output.suffix.lower()) not in Image.SAVE:
        raise ValueError(f"cannot tell what kind of picture {output} is to be: end its name in .png or .jpg")
    if size is not None and recipe is None:
        raise ValueError("--size is the size of a recipe's output: give --recipe too")
    transform = None if recipe is None else recipes.build(recipe, size)
    pipe = recipes.fit(source.images(), recipe)
    try:
        sheet = plot.show(pipe, count, transform=transform, seed=seed)
    except ValueError as error:  # such as for images that 8-bit colour cannot hold, which a picture can still show
        try:
            sheet = plot.show(pipe.decode(bits=None), count, transform=transform, seed=seed)
        except ValueError:
            raise error from None
    output.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(output)
    print(f"wrote {printable(output)}")
