"""`EpochPlan`: which batches an epoch holds. There are three kinds: indexed, grouped and stream."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pixelpipe.loader.assembly import Assembler, Batches
from pixelpipe.loader.options import OrderOptions
from pixelpipe.loader.state import (
    AS_DATALOADER,
    FIXED_WITHIN_AN_EPOCH,
    OrderRules,
    Progress,
    State,
    check_settings,
    make_state,
)
from pixelpipe.loader.topology import Ranks

_WINDOW, _WINDOW_IN_ORDER = 8, 4  # shards; docs/clusters.md has the measurements behind the first


@dataclass(eq=False)
class EpochPlan(ABC):
    """One epoch on one rank. A plan never changes: `replace` gives another epoch's, which shares its caches."""

    options: OrderOptions
    epoch: int = 0
    ranks: Ranks = field(default_factory=Ranks)
    restored: State = field(default_factory=dict)  # the state that was loaded, whose settings replace the defaults
    rules: OrderRules = field(default_factory=OrderRules)
    torch_seed: int | None = None  # once it is drawn, for a Dataset that was given no seed

    def __post_init__(self) -> None:
        options, restored = self.options, self.restored
        self.window: int = (
            options.window or restored.get("window") or (_WINDOW if options.shuffle else _WINDOW_IN_ORDER)
        )
        self.seed = options.seed
        # Ranks often seed their generators apart, and would lose samples between them if they shared one order.
        own_order = self.ranks.world == 1 or (options.as_dataloader and options.presharded)
        if options.generator_seed is not None:
            usable = own_order and restored.get("seed") != options.seed
            if self.ranks.world > 1 and restored:  # which may be another rank's
                usable = False
            self.seed = options.generator_seed if usable else int(restored.get("seed", options.seed))
        elif options.draws_seed:
            self.seed = int(restored.get("seed", (self.torch_seed or 0) if own_order else 0))

    @property
    @abstractmethod
    def length(self) -> int:
        """This rank's steps in the whole epoch, for a Loader without `steps_per_epoch`."""

    @abstractmethod
    def batches(self, start: Progress, assembler: Assembler) -> Batches:
        """Plans a job for each of this rank's batches after `start`, and has the assembler run them."""

    def describe(self) -> Iterator[str]:
        """Lines for `Loader.explain`."""
        yield from ()

    def find_warnings(self) -> Iterator[str]:
        """What may not be as the user expects."""
        options = self.options
        if self.ranks.warning is not None:
            yield self.ranks.warning
        if options.generator_seed not in (None, self.seed) and not (options.as_dataloader and options.presharded):
            yield "generator= is not used on several ranks, which must all have one seed: pass seed= instead"
        if options.sampler is None and not (options.shuffle and self.rules.sorts_by_shard) and options.scattered:
            yield (
                "this subset takes its samples from remote shards in a random order, so unless they are cached each "
                "shard is downloaded many times: sort its indices, or use .split"
            )

    def save(self, progress: Progress) -> State:
        state = make_state(progress, self._settings())
        return state | {AS_DATALOADER: True} if self.options.as_dataloader else state

    def restore(self, state: State, progress: Progress) -> EpochPlan:
        """The plan that goes on from a state. One from another run is refused."""
        plan = replace(self, restored=state, rules=OrderRules.of(state))
        ignored = ["drawn"]  # a sampler is drawn only once all else is known to fit
        if not progress.position:
            ignored += FIXED_WITHIN_AN_EPOCH
        if self.options.steps_per_epoch is None:
            ignored.append("run")  # it may change from one epoch to the next
        check_settings(state, plan._settings(), ignored)
        return plan

    def bookmark(self, progress: Progress) -> None:  # noqa: B027 (most plans need none)
        """Remembers a place that has been reached, if finding it again would take time."""

    @property
    def _advances(self) -> bool:
        """Whether the pipe holds a mixture that is to be told each pass."""
        return self.rules.advances_mixtures and self.options.node.advances

    def _settings(self) -> State:
        """What a state holds beside the progress. Each kind of plan adds its own."""
        options = self.options
        settings = {
            "seed": self.seed,
            "shuffle": options.shuffle,
            "edition": self.rules.edition,
            **options.fingerprints,
        }
        return settings | {"advances_mixtures": True} if self._advances else settings
