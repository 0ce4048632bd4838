"""`pixelpipe list`, `info` and `download`."""

from __future__ import annotations

from typing import Annotated

import typer

from pixelpipe.cli.output import AsJson, in_bytes, print_json, print_rows
from pixelpipe.cli.sources import Options, Split, dataset_options
from pixelpipe.datasets import registry
from pixelpipe.storage.terminal import printable
from pixelpipe.types import Json

Name = Annotated[str, typer.Argument(help="A name that `list` gives.")]


def list_datasets(as_json: AsJson = False) -> None:
    """List the datasets, and the splits of each that are on disk."""
    entries = [_entry(name) for name in registry.names()]
    if as_json:
        return print_json(entries)
    rows = [(one["name"], one["classes"] or "", ", ".join(one["splits"]), ", ".join(one["on_disk"])) for one in entries]
    print_rows([("dataset", "classes", "splits", "on disk"), *rows])
    print(f"\nFiles are kept in {printable(registry.home())}")


def _entry(name: str) -> dict[str, Json]:
    about = registry.info(name)
    splits = about.valid_options["split"]
    there = [split for split in splits if _is_valid(name, {"split": split})]
    there = [split for split in there if all(registry.on_disk(name, split=split).values())]
    return {"name": name, "classes": len(about.categories), "splits": splits, "on_disk": there}


def info(name: Name, split: Split = None, option: Options = None, as_json: AsJson = False) -> None:
    """Describe a dataset: its options, classes, credits, and which of its files are on disk."""
    dataset, options = registry.find(name), dataset_options(split, option)
    about, config, paths = dataset.info, dataset.make_config(**options), registry.on_disk(name, **options)
    files: list[dict[str, Json]] = [
        {"name": one.file_name, "size": one.size, "path": paths[one.file_name]} for one in dataset.resources(config)
    ]
    credit = {"name": about.name, "homepage": about.homepage, "license": about.license, "citation": about.citation}
    if as_json:
        chosen = {"options": about.valid_options, "config": dict(config), "files": files}
        return print_json(credit | chosen | {"categories": about.categories})
    rows = [(field, " ".join(value.split())) for field, value in credit.items() if value]
    if classes := about.categories:
        rows.append(("classes", f"{len(classes):,}: {', '.join(classes[:10])}{', …' * (len(classes) > 10)}"))
    print_rows(rows)
    print("\noptions, the default first:")
    print_rows([(field, ", ".join(map(str, values))) for field, values in about.valid_options.items()], indent=2)
    print(f"\nfiles for {', '.join(f'{field}={value}' for field, value in config.items())}:")
    print_rows([(file["name"], in_bytes(file["size"]), file["path"] or "not on disk") for file in files], indent=2)


def download(name: Name, split: Split = None, option: Options = None, as_json: AsJson = False) -> None:
    """Fetch a dataset's files and verify them. Without --split, those of every split."""
    options = dataset_options(split, option)
    choices = [options]
    if "split" not in options:
        each = [options | {"split": one} for one in registry.info(name).valid_options["split"]]
        choices = [choice for choice in each if _is_valid(name, choice)] or choices
    paths = list(dict.fromkeys(path for choice in choices for path in registry.fetch(name, **choice)))
    if as_json:
        return print_json(paths)
    print_rows((path,) for path in paths)


def _is_valid(name: str, options: dict[str, str]) -> bool:
    """Some splits exist only with other options, such as another year."""
    try:
        registry.find(name).make_config(**options)
    except ValueError:
        return False
    return True
