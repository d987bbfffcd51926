"""A fit leaves its steps open only where nobody could see the weights lag."""

import pytest
import pytorch_lightning as pl
import torch

import nnue
from data_loader.stream.cpu import CpuLoader
from tests.emulator import emulated_kernels

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")

DATA = {"batch_size": 8, "pc_filtered": False, "loader_memory": 16, "validation_size": 0}


class Subclass(nnue.NnueModule):
    pass


def fit(games, kind=nnue.NnueModule, callbacks=(), **settings):
    module = kind("screlu", l1=16, lr=0.01, **settings)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    trainer = pl.Trainer(accelerator="cpu", max_steps=5, callbacks=list(callbacks), **quiet)
    return module, lambda: trainer.fit(module, nnue.NnueDataModule(games, **DATA))


@pytest.mark.parametrize(
    ("options", "stays_open"),
    [
        ({}, True),
        ({"callbacks": [pl.callbacks.Timer()]}, True),
        ({"callbacks": [pl.callbacks.LambdaCallback()]}, False),
        ({"kind": Subclass}, False),
    ],
    ids=["alone", "a known callback", "another callback", "a subclass"],
)
def test_only_an_unwatched_step_stays_open(games, spy, options, stays_open):
    seen = []
    spy.after[3] = lambda train_step: seen.append(train_step._is_open)
    fit(games, **options)[1]()
    assert seen == [stays_open]


@pytest.mark.parametrize("callbacks", [[], [pl.callbacks.LambdaCallback()]], ids=["alone", "a callback"])
def test_a_run_sees_the_callbacks_that_it_is_given(tiny, spy, callbacks):
    seen = []
    spy.after[3] = lambda train_step: seen.append(train_step._is_open)
    tiny("run", steps=5, callbacks=callbacks)
    assert seen == [not callbacks]


def test_a_later_trainers_callbacks_count_too(games):
    module, run = fit(games)
    run()
    later = pl.Trainer(accelerator="cpu", logger=False, callbacks=[pl.callbacks.LambdaCallback()])
    later.validate(module, nnue.NnueDataModule(games, **DATA | {"validation_size": 8}), verbose=False)
    assert module._is_watched


def test_a_fit_that_fails_in_an_open_step_leaves_the_weights_of_that_step(games, spy, monkeypatch):
    def fail(_):
        raise OSError

    def weights(**options):
        spy.after[len(spy.steps) + 3] = fail
        module, run = fit(games, backend="cuda", **options)
        with pytest.raises(OSError):
            run()
        return module.network.weights()

    monkeypatch.setattr("data_loader.stream.stream.GpuLoader", lambda *given: CpuLoader(*given[:-1]))
    with emulated_kernels():
        torch.testing.assert_close(weights(), weights(kind=Subclass), rtol=0, atol=0)
