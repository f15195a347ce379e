"""GPUs that cannot be used, precision and memory."""

import warnings
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import make_job, run_trial
from toys import ARMS, DINO, toy_study

from fairtrial.config.errors import UserError
from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.settings import Pretrained
from fairtrial.project import forecast, step_costs
from fairtrial.studies.fairmoe.settings import FairMoe
from fairtrial.studies.fedmme import distil
from fairtrial.studies.fedmme.settings import FedMme
from fairtrial.training import devices, gpus


@pytest.fixture
def card(monkeypatch):
    """Torch's answers about two working cards, with changes."""

    def card(**changes):
        answers = {"is_available": True, "device_count": 2, "set_device": None, "get_device_name": "Tesla"}
        answers |= {"get_device_capability": (7, 5), "get_arch_list": ["sm_75", "sm_90a", "compute_120"]}
        for name, answer in (answers | changes).items():
            monkeypatch.setattr(torch.cuda, name, answer if callable(answer) else mock.Mock(return_value=answer))
        monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
        devices.device.cache_clear()

    monkeypatch.delenv("FAIRTRIAL_DEVICE")
    yield card
    devices.device.cache_clear()


def old_driver():
    warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old", stacklevel=1)
    return False


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"is_available": old_driver, "device_count": 0}, "driver on your system is too old"),
        ({"is_available": False}, "CUDA does not start"),
        ({"get_device_capability": (7, 0)}, r"capability 7\.0.*needs 7\.5"),
    ],
)
def test_an_unusable_gpu_is_named_and_the_cpu_must_be_asked_for(card, monkeypatch, changes, message):
    card(**changes)
    with pytest.raises(UserError, match=f"(?s){message}.*FAIRTRIAL_DEVICE=cpu"):
        devices.device()
    monkeypatch.setenv("FAIRTRIAL_DEVICE", "cpu")
    assert devices.device().type == "cpu"


@pytest.mark.parametrize("driver", [False, True])
def test_a_torch_without_a_gpu_warns_only_beside_a_driver(card, monkeypatch, tmp_path, capsys, driver):
    card(is_available=False, device_count=0)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus, "DRIVER", tmp_path if driver else tmp_path / "absent")
    assert devices.device().type == "cpu" and ("runs on the CPU" in capsys.readouterr().err) == driver


def test_the_named_gpu_becomes_the_current_one_and_emulated_bfloat16_is_named_once(card, monkeypatch, capsys):
    card(is_bf16_supported=lambda including_emulation=True: including_emulation)
    monkeypatch.setenv("FAIRTRIAL_DEVICE", "cuda:1")
    for name in ("float32", "bfloat16", "bfloat16"):
        devices.precision(name)
    torch.cuda.set_device.assert_called_once_with(1)
    assert capsys.readouterr().err.count("only emulated on this machine (Tesla)") == 1


@pytest.mark.parametrize("method", ["dafl", "dense", "fedisca"])
def test_distillation_honours_precision_and_names_its_batch(cohort, tmp_path, monkeypatch, method):
    def trial(precision):
        short = {"epochs": 1, "steps": 1}
        arm = {"method": method, method: short, "train": {"epochs": 1, "precision": precision}}
        run_trial(toy_study("fedmme", cohort), cohort, tmp_path, ARMS["fedmme"], {"a": arm})

    def watched(server, settings):
        def note(layer, inputs, output):
            if isinstance(layer, torch.nn.Conv2d):
                kinds.add(output.dtype)

        with torch.nn.modules.module.register_module_forward_hook(note):
            real(server, settings)

    kinds, real = set(), getattr(distil, method)
    monkeypatch.setattr(distil, method, watched)
    trial("bfloat16")
    assert kinds == {torch.bfloat16}
    monkeypatch.setattr(distil, method, mock.Mock(side_effect=RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")))
    with pytest.raises(UserError, match=f"out of memory.*lower `{method}.batch_size`"):
        trial("float32")


def test_bfloat16_features_are_near_float32s_and_stored_apart(cohort):
    encoders = [
        FrozenEncoder(Pretrained(**DINO, precision=name), 56, cohort.images, list("abcd"))
        for name in ("float32", "bfloat16")
    ]
    exact, fast = (torch.tensor(encoder.features[np.arange(4)]) for encoder in encoders)
    assert not torch.equal(exact, fast) and torch.cosine_similarity(exact, fast).min() > 0.999


def test_fair_moes_blocks_stay_compiled(cohort, tmp_path, monkeypatch):
    graphs = []
    monkeypatch.setenv("FAIRTRIAL_COMPILE", "1")
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=lambda graph, _: graphs.append(1) or graph))
    arm = {"backbone": {"shape": {"text_cfg": {"width": 24, "heads": 3}}}, "train": {"epochs": 1, "batch_size": 29}}
    with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True, recompile_limit=2):
        run_trial(toy_study("fairmoe", cohort), cohort, tmp_path, ARMS["fairmoe"], {"a": arm})
    assert len(graphs) > 2


def test_compiled_blocks_give_their_gradient_norms_after_a_short_last_batch(cohort, tmp_path, monkeypatch):
    """This back end has the real one's backward pass, which frees its buffers once a new size makes it recompile."""
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    arm, scores = {"train": {"epochs": 2, "batch_size": 29}}, []
    for switch in "10":
        monkeypatch.setenv("FAIRTRIAL_COMPILE", switch)
        monkeypatch.setenv("FAIRTRIAL_STORE", str(tmp_path / switch / "store"))
        run_trial(toy_study("fairmoe", cohort), cohort, tmp_path / switch, ARMS["fairmoe"], {"a": arm})
        scores.append(pd.read_parquet(tmp_path / switch / "runs/predictions.parquet").score)
    np.testing.assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize(("found", "native"), [("avx2", False), ("neon", False), ("amx_bf16", True), ("bf16", True)])
def test_native_bfloat16_is_known_on_x86_and_on_arm(monkeypatch, found, native):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {found: True})
    assert devices.has_bfloat16() == native


def test_a_footprint_counts_weights_their_state_and_each_kept_tensor_once(cohort):
    job = make_job(
        FedMme, cohort, {"side": {"kind": "reports", "width": 10}, "vision": False, "train": {"batch_size": 20}}
    )
    found = step_costs.footprint(step_costs.untrained(job.settings, job.data), job.settings)
    assert found.fixed == 4 * 4 * (768 * 10 + 10 + 10 * 2 + 2)
    assert found.per_image == pytest.approx(4 * (768 + 10 + 2) + 8, abs=1)  # inputs, hidden, log-softmax and label


def test_a_text_only_arm_is_not_priced_as_a_resnet():
    reports = {"side": {"kind": "reports"}}
    assert forecast.step_shape(FedMme(**reports)) != forecast.step_shape(FedMme(**reports, vision=False))


@pytest.mark.parametrize(("frozen", "timed"), [(True, 64), (False, 4)])
def test_a_step_behind_a_frozen_trunk_is_timed_on_a_whole_batch(monkeypatch, frozen, timed):
    monkeypatch.setattr(step_costs, "step_seconds", lambda task, arm: 1.0)
    backbone = ARMS["fairmoe"]["backbone"] | {"frozen_trunk": frozen}
    arm = FairMoe(**ARMS["fairmoe"] | {"backbone": backbone, "image_size": 128, "train": {"batch_size": 64}})
    seconds_per_image, _ = forecast.Rates(measure=True).of(arm, 128)
    assert seconds_per_image == 1 / timed
