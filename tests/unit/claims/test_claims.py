"""The verdicts, on made-up records whose intervals were worked by hand."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from weeks import write_week

from c2asr_lib import KitError, Result, plots
from c2asr_lib.claims import corrected_interval, judge, verdict
from c2asr_lib.claims.catalogue import CLAIMS, Arm, FrozenEncoder
from c2asr_lib.models import Backbone, FastSlow, Shape
from c2asr_lib.store.identity import fingerprint
from c2asr_lib.store.sidecars import Divergence, Evaluation, Target, TransferProtocol
from c2asr_lib.studies.tables import config_of
from c2asr_lib.training.own_code import imported
from c2asr_lib.training.resolve import configure

LEAD = "C²ASR is more accurate than finetuning"
UNSURE = "cannot tell at this scale"


@pytest.fixture
def record(tmp_path):
    """Stores one run for each accuracy, on seeds from 10, and returns their folders."""
    numbers = itertools.count()

    def record(method, accuracies, preset="retention", first_seed=10, diagnostics=(), backward=(500, 500), **changes):
        folders = []
        for seed, accuracy in enumerate(accuracies, first_seed):
            config = configure(method, preset, changes | {"seed": seed})
            controls = {"pretrained" if config.pretrained else "random_encoder": 50.0, "pixels": 50.0}
            folders.append(tmp_path / str(next(numbers)))
            Result(
                config=config,
                accuracy_matrix=[[90.0, None], [float(accuracy)] * 2],
                all_class_accuracy=None,
                baselines=controls,
                all_class_baselines=controls,
                knn_k_used=[1, 1],
                updates=[1, 1],
                history=[],
                train_seconds=1.0,
                environment={},
                diagnostics=list(diagnostics),
                images_backward=backward and list(backward),
            ).save(folders[-1])
        return folders

    return record


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ([73, 74, 75], "holds"),  # 4 ± 4.30 / √3 = 4 ± 2.48
        ([71, 72, 73], UNSURE),  # 2 ± 2.48
        ([65, 66, 67], "does not hold"),
        ([70, 70, 70], "does not hold"),
        ([90, 90], UNSURE),
    ],
)
def test_the_rule(more, expected):
    assert verdict(more, [70] * len(more)) == expected


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 100), st.integers(0, 100)), max_size=6))
def test_what_holds_fails_the_other_way_round(pairs):
    more, less = [a for a, _ in pairs], [b for _, b in pairs]
    assert verdict(more, less) != "holds" or verdict(less, more) == "does not hold"


def test_a_row_has_the_papers_gap_beside_ours_paired_by_seed(record, tmp_path):
    record("c2asr", [63, 74, 85, 0])
    record("finetune", [0, 60, 70, 80], first_seed=9)
    main = str(judge(tmp_path).about("main"))
    # t = 4.303, so the interval is 4 ± 2.48. The quoted gaps are 92.47 − 90.11 and 5.42 − 2.59.
    assert f"| {LEAD} | +2.4 | +4.0 | +1.5 to +6.5 | 3 | 1 | holds |" in main
    assert "| C²ASR forgets less than finetuning | +2.8 | +4.0 | +1.5 to +6.5 | 3 | 1 | holds |" in main
    assert "| C²ASR is more accurate than LUMP | +1.5 | – | – | 0 | – | no records |" in main


def test_a_verdict_is_corrected_for_its_whole_family_whichever_topic_is_shown(record, tmp_path):
    record("c2asr", [73, 74, 75], diagnostics=[{"stage": 0, "rho_centrality": 0.1}])
    record("finetune", [70, 70, 70])
    assert judge(tmp_path).about("main").verdicts()[0] == "holds"
    record("c2asr", [70, 70, 70], repulsion=False)
    record("multitask", [70, 70, 70])
    found = judge(tmp_path)
    assert found.about("main").comparisons()[LEAD] == 4
    assert found.about("main").comparisons()["C²ASR forgets less than finetuning"] == 2
    assert found.about("main").verdicts()[0] == UNSURE  # t = 8.860, and 4 ± 5.12
    assert found.about("stability").comparisons() == {"Stability rises with centrality": 1}


def test_the_corrected_interval_against_a_table_of_t():
    gaps, zeros = [-1, 1] * 5, [0] * 10  # their standard error is 1/3
    assert corrected_interval(gaps, zeros, 1) == pytest.approx((-2.262 / 3, 2.262 / 3), abs=1e-3)
    assert corrected_interval(gaps, zeros, 5) == pytest.approx((-3.250 / 3, 3.250 / 3), abs=1e-3)
    with pytest.raises(KitError, match="comparisons=0"):
        corrected_interval(gaps, zeros, 0)


def test_thirteen_claims_about_equal_methods_seldom_give_any_verdict():
    """Without the correction, 1 − 0.95¹³ of such studies would, which is 49%."""
    studies = np.random.default_rng(0).normal(size=(100, 13, 5)).tolist()
    wrong = sum(any(verdict(gaps, [0] * 5, 13) != UNSURE for gaps in study) for study in studies)
    assert wrong <= 10


def test_a_frozen_encoders_runs_test_only_its_own_claim(record, tmp_path):
    frozen = {"backbone": "timm:resnet18.a1_in1k", "diagnostics": [{"stage": 0, "rho_centrality": 0.5}]}
    record("c2asr", [70] * 3, "adapt", **frozen)
    record(imported("method", FrozenEncoder.method), [70] * 3, "adapt", pretrained=False, **frozen)
    assert judge(tmp_path).differences() == {}
    record(imported("method", FrozenEncoder.method), [70] * 3, "adapt", **frozen)
    assert judge(tmp_path).differences() == {"With ResNet-18, stability rises with centrality": [0.5] * 3}


@pytest.mark.parametrize(
    "other",
    [
        {"repulsion": False},
        {"continuity_weight": 0},
        {"evaluate_on": "valid"},
        {"objective": "byol"},
        {"epochs": 80, "backward": [1000, 1000]},
        {"width": 48},
    ],
    ids=str,
)
def test_an_ablation_or_an_unfair_run_is_not_the_method(other, record, tmp_path):
    record("finetune", [70, 70, 70])
    record("c2asr", [80, 80, 80], **other)
    assert judge(tmp_path).about("main").differences() == {}


def test_runs_at_other_presets_can_be_left_out(record, tmp_path):
    for preset, scores in {"retention": [71, 72, 73], "paper": [75, 75, 76]}.items():
        record("finetune", [70, 70, 70], preset=preset)
        record("c2asr", scores, preset=preset)
    assert judge(tmp_path).differences()[f"{LEAD} (cifar10, paper)"] == [5, 5, 6]
    assert judge(tmp_path, presets=["lesson", "retention"]).differences()[LEAD] == [1, 2, 3]
    with pytest.raises(KitError, match="laptop"):
        judge(tmp_path, presets=["labtop"])


def test_too_few_seeds_at_paper_do_not_displace_enough_at_another_preset_unless_some_diverged(record, tmp_path):
    record("finetune", [70, 70, 70], "paper")
    record("c2asr", [75, 75], "paper")
    assert judge(tmp_path).differences()[f"{LEAD} (cifar10, paper)"] == [5, 5]
    record("finetune", [70, 70, 70])
    record("c2asr", [71, 72, 73])
    assert judge(tmp_path).differences()[LEAD] == [1, 2, 3]
    (tmp_path / "lost").mkdir()
    Divergence(config=configure("c2asr", "paper", {"seed": 12}), message="NaN").save(tmp_path / "lost")
    assert judge(tmp_path).differences()[f"{LEAD} (cifar10, paper)"] == [5, 5]


def test_adapting_is_judged_on_pacs_alone_against_finetuning_and_the_pretrained_encoder(record, tmp_path):
    """The made-up records give the pretrained encoder 50."""
    for name in ("pacs-64", "photos"):
        for domain in ("photo", "sketch"):
            write_week(tmp_path / name / domain)
    on_pacs = {"preset": "adapt", "dataset": tmp_path / "pacs-64", "scenario": "domain", "task_order": "sketch,photo"}
    for other in ({"dataset": tmp_path / "photos"}, {"evaluate_on": "valid"}, {"pretrained": False}):
        record("average", [90, 90, 90], **on_pacs | other)
    assert judge(tmp_path).differences() == {}
    record("average", [53, 54, 55], **on_pacs)
    record("average", [99, 99, 99], **on_pacs, earlier_share=0.9)
    record("average", [98, 98, 98], **on_pacs, lr=0.00005, batch_size=64)  # the preset's values, but not averaging's
    record("finetune", [51, 51, 51], **on_pacs)
    assert judge(tmp_path).differences() == {
        "On PACS, finetuning beats the pretrained encoder": [1, 1, 1],
        "On PACS, averaging beats the pretrained encoder": [3, 4, 5],
        "On PACS, averaging beats finetuning": [2, 3, 4],
    }
    assert "finetune" in judge(tmp_path).results()  # without the order of the tasks, which all the runs share


def test_the_presets_own_run_is_judged_and_not_the_best(record, tmp_path):
    record("finetune", [70, 70, 70])
    record("c2asr", [99, 99, 99], continuity_weight=77)
    assert judge(tmp_path).differences()[LEAD] == [29, 29, 29]
    record("c2asr", [71, 72, 73])
    assert judge(tmp_path).differences()[LEAD] == [1, 2, 3]


def test_an_ablation_is_taken_from_the_whole_method_and_quotes_nothing(record, tmp_path):
    record("c2asr", [71, 72, 73])
    record("c2asr", [70, 70, 70], repulsion=False)
    ablation = judge(tmp_path).about("ablation").on("accuracy")
    assert (ablation.differences(), ablation.quoted()) == ({"Repulsion raises accuracy": [1, 2, 3]}, {})


def test_the_continuity_loss_is_set_against_rehearsal_with_the_same_random_buffer(record, tmp_path):
    record("c2asr", [90, 90, 90])
    record("c2asr", [71, 72, 73], stability_selection=False)
    record("rehearsal", [75, 75, 75])
    found = judge(tmp_path)
    assert found.differences()["The continuity loss raises accuracy"] == [-4, -3, -2]
    assert "C²ASR is more accurate than rehearsal" in found.differences().keys() - found.quoted().keys()


def test_finetuning_at_a_lower_rate_is_only_the_rate_that_was_tuned(record, tmp_path):
    lower = f"{LEAD} at a lower rate"
    for preset in ("retention", "laptop"):
        record("c2asr", [80, 80, 80], preset)
    record("finetune", [70, 70, 70])
    record("finetune", [71, 71, 71], lr=0.001)
    record("finetune", [72, 72, 72], "laptop", lr=0.003)
    assert not any(label.startswith(lower) for label in judge(tmp_path).differences())
    record("finetune", [73, 73, 73], lr=0.003)
    gaps = judge(tmp_path).differences()
    assert (gaps[LEAD], gaps[lower]) == ([10] * 3, [7] * 3)


def test_at_the_lower_rate_both_arms_have_it_and_the_main_test_keeps_the_presets(record, tmp_path):
    record("c2asr", [80, 80, 80])
    record("rehearsal", [70, 70, 70])
    record("c2asr", [85, 85, 85], lr=0.003)
    assert judge(tmp_path).about("lower_rate").differences() == {}
    record("rehearsal", [81, 82, 83], lr=0.003)
    record("c2asr", [84, 84, 84], lr=0.003, repulsion=False)
    found = judge(tmp_path)
    assert found.about("lower_rate").differences() == {
        "At the lower rate, C²ASR beats rehearsal": [4, 3, 2],
        "At the lower rate, repulsion helps": [1, 1, 1],
    }
    assert found.differences()["Repulsion raises accuracy"] == [1, 1, 1]  # and never 80 − 84, across the two rates
    assert found.differences()["C²ASR is more accurate than rehearsal"] == [10] * 3


def test_a_rival_of_equal_size_meets_dualnet_only_at_the_two_widths_that_match(record, tmp_path):
    usual = "Task-aware, DualNet beats ER"
    record("dualnet", [80, 80, 80], "laptop")
    record("dualnet", [90, 90, 90], "laptop", width=40)
    record("er", [70, 70, 70], "laptop")
    record("er", [71, 71, 71], "laptop", width=24)
    record("er", [72, 72, 72], "laptop", width=28, train_per_class=50)
    assert judge(tmp_path).differences() == {usual: [10] * 3}
    record("er", [73, 73, 73], "laptop", width=28)
    assert judge(tmp_path).differences() == {usual: [10] * 3, f"{usual} of equal size": [7] * 3}
    assert "| Its width | 64 | 20, 28 |" in judge(tmp_path).scale()


def test_the_rivals_of_equal_size_have_nearly_dualnets_weights():
    """Four convolutions of width w hold 27w + 378w² weights, and their BatchNorms 30w. The fast ones add 15w biases."""
    claims = [claim for claim in CLAIMS if claim.text.endswith("of equal size")]
    assert len(claims) == 4
    for claim in claims:
        ours, theirs = (Shape(arm.changes["backbone"], 3, arm.changes["width"]) for arm in (claim.more, claim.less))
        counts = [sum(weight.numel() for weight in net.parameters()) for net in (FastSlow(ours), Backbone(theirs))]
        assert counts == [2 * (57 * 20 + 378 * 20**2) + 15 * 20, 57 * 28 + 378 * 28**2] == [304_980, 297_948]


def test_the_leaderboard_reads_only_simclr_at_lesson_and_its_control_only_at_equal_compute(record, tmp_path):
    for method in ("c2asr", "finetune"):
        record(method, [50, 50, 50])
        record(method, [60, 60, 60], "lesson")
    assert judge(tmp_path).about("leaderboard", "rivals").differences() == {}
    record("c2asr", [80, 81, 82], "lesson", objective="simclr", backward=[500, 1250])
    record("finetune", [70, 70, 70], "lesson", objective="simclr")
    record("finetune", [75, 75, 75], "lesson", objective="simclr", epochs=70, backward=[875, 875])
    found = judge(tmp_path).about("leaderboard", "rivals")
    assert found.differences() == {
        "C²ASR beats finetuning": [10, 11, 12],
        "Under SimCLR, C²ASR beats longer finetuning": [5, 6, 7],
    }
    accuracies = {name: [run.accuracy for run in runs] for name, runs in found.results().items()}
    assert accuracies == {"c2asr": [80, 81, 82], "finetune": [70] * 3, "finetune, epochs=70": [75] * 3}
    with pytest.raises(KitError, match="several experiments"):
        judge(tmp_path).results()


def test_the_families_have_the_sizes_that_were_fixed_before_the_runs():
    sizes = Counter(claim.family for claim in CLAIMS)
    assert [sizes[name] for name in ("accuracy", "forgetting", "all_class_accuracy", "mnist")] == [14, 7, 8, 8]
    assert (sizes["lower_rate"], sizes["cassle"], sizes["stability"], sizes["dualnet"]) == (7, 3, 5, 12)
    assert (sizes["leaderboard"], sizes["rivals"], sizes["objectives"], sizes["adapting"]) == (15, 7, 16, 14)


def test_paper_runs_displace_ours_and_each_benchmark_has_its_own_quote(record, tmp_path):
    for preset, dataset in (("retention", "cifar10"), ("paper", "cifar10"), ("paper", "cifar100")):
        record("c2asr", [71, 72, 73], preset, dataset=dataset)
        record("finetune", [70, 70, 70], preset, dataset=dataset)
    main = judge(tmp_path).about("main")
    leads = {label: gap for label, gap in main.quoted().items() if label.startswith(LEAD)}
    assert leads == pytest.approx({f"{LEAD} (cifar10, paper)": 2.36, f"{LEAD} (cifar100, paper)": 7.70})
    assert "| Epochs a task | 200 | 200 |" in main.scale()


@pytest.mark.parametrize(
    ("backward", "expected"), [([400, 595], "holds"), ([400, 700], "no records"), (None, "no records")]
)
def test_runs_of_unequal_epochs_are_compared_only_at_equal_compute(record, tmp_path, backward, expected):
    record("c2asr", [80, 81, 82], epochs=20, backward=backward)
    record("finetune", [70, 70, 70])
    assert judge(tmp_path).about("main").verdicts()[0] == expected


def test_survivors_of_a_divergence_give_no_verdict(record, tmp_path):
    record("c2asr", [83, 84, 85])
    record("finetune", [70, 70, 70, 70])
    (tmp_path / "lost").mkdir()
    Divergence(config=configure("c2asr", "retention", {"seed": 13}), message="NaN").save(tmp_path / "lost")
    assert f"| 3; diverged: seed 13 | 1 | {UNSURE} |" in str(judge(tmp_path))


def test_an_end_just_below_zero_is_not_rounded_to_it(record, tmp_path):
    record("c2asr", [71.45, 72.45, 73.45])
    record("finetune", [70, 70, 70])
    assert f"| −0.03 to +4.9 | 3 | 1 | {UNSURE} |" in str(judge(tmp_path))  # 2.45 ± 2.484


def test_rho_is_averaged_over_tasks_and_tested_against_zero(record, tmp_path):
    record("c2asr", [70] * 3, diagnostics=[{"stage": 0, "rho_centrality": -0.1}, {"stage": 1, "rho_centrality": -0.3}])
    assert "centrality | – | −0.20 | −0.20 to −0.20 | 3 | 1 | does not hold |" in str(
        judge(tmp_path).about("stability")
    )


def test_transfer_is_read_from_whole_datasets_only(record, tmp_path):
    for method, score in (("c2asr", 91), ("finetune", 90)):
        (folder,) = record(method, [70])
        for dataset, notes in (("mnist", []), ("cifar100", ["A subset."])):
            sizes = {"classes": 10, "train_images": 9, "test_images": 9, "knn_k": 1, "knn_temperature": 0.1}
            protocol = TransferProtocol(target=Target(dataset=dataset), mean=[0], std=[1], notes=notes, **sizes)
            run = fingerprint(Result.load(folder))
            Evaluation(run=run, protocol=protocol, knn_accuracy=score, linear_probe=None, environment={}).save(folder)
    assert judge(tmp_path).about("transfer").differences() == {"On MNIST, C²ASR beats finetuning": [1]}


def test_the_arms_of_every_claim_can_be_run_and_differ():
    for claim in CLAIMS:
        arms = [arm for arm in (claim.more, claim.less) if isinstance(arm, Arm)]
        configs = [config_of(arm.row(""), claim.preset, {}) for arm in arms]
        assert len(configs) < 2 or configs[0] != configs[1], claim.text


def test_a_wrong_folder_or_topic_is_named(record, tmp_path):
    with pytest.raises(KitError, match="is not a folder"):
        judge(tmp_path / "missing")
    with pytest.raises(KitError, match="no finished run"):
        judge(tmp_path)
    record("finetune", [70])
    with pytest.raises(KitError, match="Did you mean 'ablation'"):
        judge(tmp_path).about("ablations")
    with pytest.raises(KitError, match="Did you mean 'forgetting'"):
        judge(tmp_path).on("forgeting")


def test_the_figure_draws_the_interval():
    (axis,) = plots.intervals({"lead": [1, 2, 3]}, "points", {"lead": 5}).axes
    ((low, _), (high, _)) = axis.collections[0].get_segments()[0]
    assert (low, high) == pytest.approx((2 - 2.4841, 2 + 2.4841), abs=1e-4)
    (axis,) = plots.intervals({"lead": [1, 2, 3]}, "points", comparisons={"lead": 2}).axes
    assert axis.collections[0].get_segments()[0][:, 0] == pytest.approx([2 - 3.583, 2 + 3.583], abs=1e-3)
    assert plots.intervals({}, "points").axes[0].get_title() == "No records"
