"""nnue-pytorch's command lines, old and new, put into the flags of `nnue train`."""

import re
from collections.abc import Callable, Sequence

from nnue.errors import NnueError

RENAMED = {
    "--max-epoch": "--max-epochs",
    "--default-root-dir": "--out",
    "--resume-from-model": "--init",
    "--validation-data": "--validation-datasets",
    "--smart-fen-skipping": "--filtered",
    "--no-smart-fen-skipping": "--no-filtered",
    "--no-wld-fen-skipping": "--no-wld-filtered",
}
MEANINGLESS = {
    "--compile-backend": "the kernels need no torch.compile",
    "--data-loader-queue-size": "the loader sizes its own buffers",
    "--save-last-network": "the end of a run is always saved",
    "--save-top-k": "every net in nets/ is kept",
    "--param-index": "it only labels a tuning run",
    "--progress-bar-refresh-rate": "the progress bar sets its own pace",
    "--enable-progress-bar": "there is a bar on a terminal, and plain lines elsewhere",
    "--auto-lr-find": "there is no search for a rate",
    "--log-every-n-steps": "see --log-every",
    "--num-sanity-val-steps": "validation runs before the first step",
    "--input-clipping-interval": "every step clips the weights",
    "--balance-window-mb": "files are mixed in proportion throughout",
    "--shuffle-buffer-entries": "see --loader-memory",
}
MEANINGLESS_SWITCHES = {
    "--pin-memory": "the loader pins what it needs",
    "--no-pin-memory": "the loader pins what it needs",
    "--adamw-fused": "the optimizer is always fused on a GPU",
    "--no-adamw-fused": "the optimizer is always fused on a GPU",
    "--async-checkpoint-save": "a thread always writes the checkpoints",
    "--no-async-checkpoint-save": "a thread always writes the checkpoints",
    "--ls-compact": "only the stacks that the table stores are ever trained and exported",
    "--no-ls-compact": "only the stacks that the table stores are ever trained and exported",
}
REFUSED = {
    "--optimizer-name ranger21": "use rangerlite, which is the same without that library's quirks",
    "--optimizer-name schedulefree": "use adamw or rangerlite",
}
AUTOMATIC = ("--batch-size -1",)
# nnue-pytorch's default optimizer is not ours, so its scripts tune it without naming it.
RANGER_FLAGS = {"--pnm-active", "--no-pnm-active", "--pnm-momentum", "--lookahead-alpha", "--lookahead-steps"}


def translate(arguments: Sequence[str], notice: Callable[[str], None]) -> list[str]:
    """Return the same command with today's flags, each a word of its own and spelled with hyphens."""
    words = _split(arguments)
    translated: list[str] = []
    while words:
        word = words.pop(0)
        with_value = f"{word} {words[0] if words else ''}"
        if with_value in REFUSED:
            raise NnueError(f"{with_value} is not supported: {REFUSED[with_value]}")
        if word in MEANINGLESS or word in MEANINGLESS_SWITCHES:
            notice(f"{word} has no effect here: {(MEANINGLESS | MEANINGLESS_SWITCHES)[word]}")
            if word in MEANINGLESS and words and not words[0].startswith("--"):
                words.pop(0)
        elif with_value in AUTOMATIC:
            words.pop(0)
        else:
            translated.append(word)
    if RANGER_FLAGS.intersection(translated) and "--optimizer-name" not in translated:
        translated += ["--optimizer-name", "rangerlite"]
    return translated


def _split(arguments: Sequence[str]) -> list[str]:
    words = []
    for argument in arguments:
        if match := re.fullmatch(r"(--[\w-]+)(?:=(.*))?", argument, re.DOTALL):
            name = match[1].replace("_", "-")
            words += [RENAMED.get(name, name)] + ([] if match[2] is None else [match[2]])
        else:
            words.append(argument)
    return words
