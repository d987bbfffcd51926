"""The code that a caller brings from Python. A checkpoint holds none of it, only which parts there were."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields

from torch import Tensor, nn

from data_loader.filters.own import Keep
from nnue.config.resolve import Notice
from nnue.errors import NnueError
from nnue.formats.checkpoint import check_storable
from nnue.model.network import Network
from nnue.step.extra_loss import ExtraLoss
from nnue.step.loss import CustomLoss
from nnue.step.optimizers.own import Chosen, chosen_keys


@dataclass(frozen=True)
class OwnCode:
    """Each field is a keyword of `nnue.train`."""

    head: nn.Module | None = None
    tail: nn.Module | None = None
    loss: CustomLoss | None = None
    extra_loss: Callable[..., Tensor] | None = None
    optimizers: Chosen | None = None
    keep: Keep | None = None

    @property
    def names(self) -> list[str]:
        return [field.name for field in fields(self) if getattr(self, field.name) not in (None, {})]

    def check(self, network: Network, notice: Notice) -> None:
        """Refuse now what the step or a save would refuse later."""
        for part, module in (("head", self.head), ("tail", self.tail)):
            if isinstance(module, nn.Module):
                check_storable(f"the {part}", module.state_dict())
            elif module is not None:
                raise NnueError(f"a {part} must be a torch.nn.Module, not {module!r}")
        if isinstance(self.loss, nn.Module) and any(one.requires_grad for one in self.loss.parameters()):
            notice("the parameters of a loss are not trained; put them in a head or a tail")
        if self.extra_loss is not None:
            ExtraLoss(self.extra_loss)
        if self.optimizers is not None:
            chosen_keys(network, self.optimizers)

    def check_resumes(self, had: Collection[str]) -> None:
        """Refuse to carry on a run that had other parts."""
        if set(had) != set(self.names):
            then, now = (" and ".join(names) or "no code" for names in (had, self.names))
            raise NnueError(
                f"the run was given {then} from Python, and must be resumed by a call that does the same; "
                f"this one gives {now}. `init` takes the weights alone"
            )
