"""`EpochPlan`: which batches an epoch holds. There are three kinds: indexed, grouped and stream."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pixelpipe.loader.assembly import Assembler, Batches
from pixelpipe.loader.options import OrderOptions
from pixelpipe.loader.state import FIXED_WITHIN_AN_EPOCH, OrderRules, Progress, State, check_settings, make_state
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

    def __post_init__(self) -> None:
        options, restored = self.options, self.restored
        self.window: int = (
            options.window or restored.get("window") or (_WINDOW if options.shuffle else _WINDOW_IN_ORDER)
        )
        self.seed = options.seed
        if options.generator_seed is not None:
            # It counts on one rank only. Ranks often seed their generators apart, and would lose samples between them.
            usable = self.ranks.world == 1 and restored.get("seed") != options.seed
            self.seed = options.generator_seed if usable else int(restored.get("seed", options.seed))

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
        if options.generator_seed not in (None, self.seed):
            yield "generator= is not used on several ranks, which must all have one seed: pass seed= instead"
        if options.sampler is None and not (options.shuffle and self.rules.sorts_by_shard) and options.scattered:
            yield (
                "this subset takes its samples from remote shards in a random order, so unless they are cached each "
                "shard is downloaded many times: sort its indices, or use .split"
            )

    def save(self, progress: Progress) -> State:
        return make_state(progress, self._settings())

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

    def _settings(self) -> State:
        """What a state holds beside the progress. Each kind of plan adds its own."""
        options = self.options
        return {"seed": self.seed, "shuffle": options.shuffle, "edition": self.rules.edition, **options.fingerprints}
