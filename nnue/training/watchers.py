"""Whether anything under a Trainer might read or change the network's weights between two steps."""

import pytorch_lightning as pl
from pytorch_lightning import callbacks

# These read no weights, or only through hooks in which the module brings them up to date.
_KNOWN = (
    callbacks.EarlyStopping,
    callbacks.LearningRateMonitor,
    callbacks.ModelCheckpoint,
    callbacks.ModelSummary,
    callbacks.RichModelSummary,
    callbacks.RichProgressBar,
    callbacks.Timer,
    callbacks.TQDMProgressBar,
)


def is_watched(module: pl.LightningModule) -> bool:
    """A subclass of the module might, and so might any callback but ours and those of Lightning's that are known."""
    kinds = map(type, [module, *module.trainer.callbacks])  # type: ignore[attr-defined]
    return not all(kind in _KNOWN or kind.__module__.startswith("nnue.") for kind in kinds)
