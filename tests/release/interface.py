"""The documented names and command-line flags, as plain data."""

import enum
import inspect

import typer

import pixelpipe as pp
from pixelpipe.cli.app import app

MODULES = [pp, pp.datasets, pp.datasets.utils, pp.formats, pp.transforms, pp.transforms.functional]
_PROTOCOLS = {"__iter__", "__len__", "__getitem__", "__add__", "__bool__"}
# TorchScript and nn.Module need these without an underscore, but they are no part of the manual.
_UNDOCUMENTED = {"extra_repr", "has_recipe", "has_tail", "draft", "pairs", "stack"}


def _parameters(function):
    """[name, kind, default] for each, where a required one has no default."""
    return [
        [p.name, p.kind.name] + ([] if p.default is p.empty else [repr(p.default)])
        for p in inspect.signature(function).parameters.values()
    ]


def _members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("pixelpipe")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_") or name in _PROTOCOLS}
    return {name: inspect.getattr_static(kind, name) for name in sorted(names - _UNDOCUMENTED)}


def signatures():
    """Each documented name, with its parameters if it takes any."""
    found = {}
    for module in MODULES:
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if isinstance(value, enum.EnumMeta):
                found |= {f"{path}.{member.name}": None for member in value}
            elif inspect.isclass(value):
                found[path] = None if issubclass(value, Exception) else _parameters(value)
                for member, item in _members(value).items():
                    found[f"{path}.{member}"] = _parameters(item) if inspect.isfunction(item) else None
            else:
                found[path] = _parameters(value) if callable(value) else None
    return found


def commands(command=None, path="pixelpipe"):
    """Each command's arguments in order, and its flags with whether each takes a value."""
    command = command or typer.main.get_command(app)
    options = [p for p in command.params if p.param_type_name == "option"]
    found = {
        path: {
            "arguments": [[p.required, p.nargs] for p in command.params if p not in options],
            "flags": {flag: not p.is_flag for p in options for flag in p.opts + p.secondary_opts},
            "required": sorted(p.opts[0] for p in options if p.required),
        }
    }
    for name, child in getattr(command, "commands", {}).items():
        found |= commands(child, f"{path} {name}")
    return found
