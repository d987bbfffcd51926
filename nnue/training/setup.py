"""Everything that is decided and checked before a run starts."""

from dataclasses import dataclass

from data_loader.io.in_use import newest
from nnue.architecture.description import REBUILT, Architecture
from nnue.architecture.stack_table import shares_stacks
from nnue.checks import flag
from nnue.config.recipe import read_recipe
from nnue.config.resolve import Notice, changes, merged_options, resolve
from nnue.config.resumed import resumed_stages
from nnue.config.schedules import LambdaSettings
from nnue.config.settings import Options, RunSettings, Settings, texts_in
from nnue.config.stages import Stage, lay_out
from nnue.errors import NnueError
from nnue.formats.checkpoint import State
from nnue.formats.files import check_description, holds_description, holds_floats
from nnue.model.network import Network
from nnue.step.backends.choice import fusion_for, uses_kernels
from nnue.step.loss import is_built_in, loss_curve, takes_lambda, with_extra
from nnue.step.optimizers.groups import groups_of
from nnue.training.cluster import Cluster, Placement
from nnue.training.folder import RUNS, RunFolder, new_folder
from nnue.training.own_code import OwnCode
from nnue.training.players import Players, read_players
from nnue.training.resume import check_data_is_no_run, check_new_data_exists, find_earlier, names_own_checkpoint
from nnue.training.starting_network import check_given_once, resumed_network, starting_network


@dataclass
class RunSetup:
    """A run that is ready to start."""

    stages: list[Stage]
    folder: RunFolder
    placement: Placement
    network: Network
    code: OwnCode
    state: State | None
    """From the checkpoint that the run carries on from."""
    is_saved: bool
    """Whether that checkpoint is the folder's last.ckpt."""
    goes_back: bool
    """Whether the folder holds later work than that checkpoint."""
    players: Players

    @property
    def settings(self) -> RunSettings:
        return self.stages[0].settings.run

    @property
    def suffix(self) -> str:
        """The extension of the run's nets. No engine's file can hold a user's own head or tail."""
        return ".safetensors" if self.network.own_part else self.network.architecture.suffix


def set_up(
    flags: Options,
    architecture: Architecture | None,
    code: OwnCode,
    cluster: Cluster,
    notice: Notice,
) -> RunSetup:
    """Resolves the settings, checks the inputs and builds the network. It writes nothing."""
    recipe = read_recipe(flags["recipe"]) if flags.get("recipe") else []
    if names_own_checkpoint(Settings.of(merged_options([], recipe, flags)[0]).run):
        flags = flags | {"resume": True}
    asked = Settings.of(merged_options([], recipe, flags)[0])
    check_given_once(architecture, asked)
    check_data_is_no_run(asked.stage.data)
    folder, stored, checkpoint, state, goes_back = find_earlier(
        asked.run, notice, can_start=bool(recipe or asked.stage.data or asked.teacher.teacher)
    )
    step = state["step"] if state else 0
    stored, options = resumed_stages(stored, recipe, flags, step) if stored else ([], merged_options([], recipe, flags))
    settings = resolve(options, notice, step)
    stages = lay_out(settings)
    _check_names(settings)
    before = [Settings.of(options) for options in stored] or settings
    check_new_data_exists(before, settings)
    if changed := changes(before, settings):
        notice(f"this changes the stored run: {', '.join(changed)}")
    if step > stages[-1].end:
        raise NnueError(f"the run is already at step {step:,}, past the {stages[-1].end:,} that are asked for")

    placement = cluster.place(settings[0].run, notice)
    ranks = placement.ranks
    to_come = [stage.settings for stage in stages if stage.end > step or not step]
    for each in to_come:
        ranks.share_of(each.stage.batch_size)
    if state:
        code.check_resumes(state["custom"])
        if not architecture and settings[0].architecture != Settings.of(stored[0]).architecture:
            architecture = settings[0].architecture.build()
        network = resumed_network(state, architecture, code)
    else:
        network = starting_network(settings[0], architecture, code, notice)
        _report_shape(network, notice)
        _report_other_defaults(settings[0], options[0], notice)

    code.check(network, notice)
    for features in network.architecture.features:
        features.check_function()
    for each in settings:  # what the step would refuse, now rather than when its stage comes
        curve = loss_curve(each.loss, network.architecture)
        groups_of(network, each.optimizer)
        if uses_kernels(each.compute, ranks.device):
            built_in = is_built_in(network, with_extra(code.loss or curve, code.extra_loss))
            fusion_for(each.compute, network.architecture, built_in)
    players = read_players(to_come, network, code, notice)

    # Only the first rank writes, and the others must not so much as look at a new folder's lock.
    folder = folder or (new_folder(network.architecture.name) if ranks.leads else RunFolder(RUNS))
    is_saved = checkpoint == newest(folder.checkpoint)
    setup = RunSetup(stages, folder, placement, network, code, state, is_saved, goes_back, players)
    _report_idle_settings(setup, notice)
    return setup


def _check_names(settings: list[Settings]) -> None:
    """settings.toml and TensorBoard can hold only what is valid Unicode."""
    for name, value in (item for each in settings for item in each.options().items()):
        for text in texts_in(value):
            if name not in ("recipe", "resume_from_checkpoint") and text.encode(errors="replace").decode() != text:
                what = "the data's path" if name == "data" else flag(name)
                raise NnueError(f"{what} {text!a} is not valid UTF-8, so the run could not store it; rename it")


def _report_shape(network: Network, notice: Notice) -> None:
    architecture = network.architecture
    if shares_stacks(architecture):
        notice(f"the stack table leaves {architecture.buckets.count} stacks for {len(architecture.stack_table)} keys")
    if architecture.stockfish and architecture.engines.endswith(REBUILT) and not network.own_part:
        notice(f"{architecture.name} differs from its preset, so Stockfish must be rebuilt for this shape to load it")


def _report_other_defaults(settings: Settings, given: Options, notice: Notice) -> None:
    """nnue-pytorch's command line for SFNNv20 relies on defaults that are not ours."""
    theirs = {"optimizer_name": "rangerlite", "gradient_clip": 2, "decided_score": 1000}
    unsaid = [f"{flag(name)} {value}" for name, value in theirs.items() if name not in given]
    if settings.architecture.implies_sfnnv20 and unsaid:
        notice(f"nnue-pytorch would also use {' '.join(unsaid)}; add that to train as it does")


def _report_idle_settings(setup: RunSetup, notice: Notice) -> None:
    run, last, ranks = setup.settings, setup.stages[-1], setup.placement.ranks
    if run.description and not holds_floats(f"net{setup.suffix}"):
        check_description(setup.network.architecture, run.description)
        if not holds_description(setup.network.architecture):
            notice("--description has no effect, as the net's file has no room for text")
    if run.gpus and ranks.device.type != "cuda":
        notice(f"--gpus has no effect with --accelerator {run.accelerator}")
    if run.process_group_backend and ranks.size == 1:
        notice("--process-group-backend has no effect on one rank")
    if last.settings.stage.swa_start_epoch >= last.epoch(last.end):
        notice("--swa-start-epoch has no effect, as the run ends before that epoch does")
    if (
        setup.code.loss
        and not any(loss and takes_lambda(loss) for loss in (setup.code.loss, setup.code.extra_loss))
        and any(stage.settings.lambda_ != LambdaSettings() for stage in setup.stages)
    ):
        notice("the lambda settings have no effect on a loss of your own, unless it takes a parameter lambda_")
