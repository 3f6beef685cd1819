import pytest
import torch

import c2asr_lib as cl
from c2asr_lib.support import hardware
from c2asr_lib.training.resolve import configure


def test_the_paper_preset_is_the_papers():
    config = configure("c2asr", "paper", {})
    expected = {
        "dataset": "cifar10", "tasks": 5, "train_per_class": None, "test_per_class": None, "image_size": None,
        "objective": "simsiam", "backbone": "resnet18", "epochs": 200, "batch_size": 128, "memory_size": 200,
        "knn_k": 200, "knn_temperature": 0.1, "precision": "fp32",
    }  # fmt: skip
    assert config.model_dump(include=set(expected)) == expected
    keys = ("stability_views", "mixup", "continuity_weight", "beta_start", "beta_end")
    assert [config.settings[key] for key in keys] == [20, False, 1, 1, 2]
    assert configure("c2asr", "paper", {"objective": "barlow"}).settings["continuity_weight"] == 100


def test_text_is_converted_by_the_declared_type():
    config = configure("c2asr", "lesson", {"lr": "1e-4", "epochs": "3", "repulsion": "false", "image_size": "null"})
    assert (config.lr, config.epochs, config.settings["repulsion"], config.image_size) == (1e-4, 3, False, None)


def test_the_users_value_beats_the_methods_default():
    assert configure("c2asr", "lesson", {"settings": {"continuity_weight": 0}}).settings["continuity_weight"] == 0


def test_defaults_follow_the_dataset():
    config = configure("finetune", "lesson", {"dataset": "cifar10"})
    assert (config.tasks, config.displacement) == (5, 0)


@pytest.mark.parametrize("value", [True, 2.5, "nan", [], None])
def test_a_value_of_the_wrong_kind_is_refused(value):
    with pytest.raises(cl.KitError, match=r"epochs=.* is not allowed"):
        configure("finetune", "lesson", {"epochs": value})


def test_a_method_that_needs_labels_is_refused_a_self_supervised_objective():
    class Supervised(cl.Learner):
        needs = frozenset({"labels"})

    with pytest.raises(cl.KitError, match="Supervised needs labels"):
        cl.run(Supervised)


def test_a_setting_may_not_shadow_a_config_key():
    class Shadow(cl.Learner):
        class Settings(cl.Learner.Settings):
            lr: float = 1

    with pytest.raises(cl.KitError, match="reuse lr"):
        cl.run(Shadow)


@pytest.mark.parametrize(("gpus", "mps", "best"), [(0, False, "cpu"), (0, True, "mps"), (2, False, "cuda:0")])
def test_auto_takes_the_best_device_and_a_missing_one_is_an_error(monkeypatch, gpus, mps, best):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert str(hardware.find_device("auto")) == best
    for missing in (f"cuda:{gpus}", "cuda" if mps else "mps"):
        with pytest.raises(cl.KitError, match="not available"):
            hardware.find_device(missing)


@pytest.mark.parametrize(("native", "expected"), [(True, "bf16"), (False, "fp32")])
def test_auto_precision_takes_bf16_only_where_it_is_native(monkeypatch, native, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert hardware.find_precision("auto", hardware.CPU) == expected
    assert hardware.find_precision("fp32", hardware.CPU) == "fp32"
