"""Accuracy from the weights, on real CIFAR-10: what is measured, held for review and flagged."""

import io

import pytest
import torch

from cnnlab.judge.session import open_grader
from cnnlab.kit.data.images import load
from grading import edits
from helpers import need_data, notebook_of, solution_of, submit

ID, QUESTION = "cifar10_cnn", "test_accuracy"
NETWORK = solution_of(ID, "forward_answer")
# A stand-in that is cheap to run on the whole test set, and to train.
LINEAR = """
class SmallCNN(nn.Module):
    def __init__(self, num_classes=10):
        super().__init__()
        self.head = nn.Linear(3 * 32 * 32, num_classes)

    def forward(self, x):
        return self.head(x.view(len(x), -1))
"""
SHORT_FIT = """
def fit(model, train_loader, val_loader, epochs, learning_rate):
    optimizer = torch.optim.SGD(model.parameters(), 0.003)
    run_one_epoch(model, train_loader, nn.CrossEntropyLoss(), optimizer)
"""


@pytest.fixture(autouse=True, scope="module")
def real_data():
    need_data("cifar10")


def saved(value):
    torch.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


def weights_of(source, prepare=lambda model, transform: None):
    """The file that `lab.keep` would write for a model with this code."""
    names = {"nn": torch.nn, "torch": torch}
    provided = next(
        c["source"] for c in notebook_of(ID)["cells"] if "def eval_transform" in c["source"]
    )
    exec(provided + "\n" + source, names)
    model, transform = names["SmallCNN"]().eval(), names["eval_transform"]
    with torch.no_grad():
        prepare(model, transform)
        images = load("cifar10", "train").images[:16].clone()
        logits = model(transform(images / 255))
    return {"state_dict": model.state_dict(), "images": images, "logits": logits}


def fitted_to(split):
    def least_squares(model, transform):
        data = load("cifar10", split)
        x, y = (
            transform(data.images[:10_000] / 255).flatten(1)[:, ::3],
            torch.eye(10)[data.labels[:10_000]],
        )
        model.head.weight.zero_(), model.head.bias.zero_()
        ridge = (1 if split == "test" else 3000) * torch.eye(x.shape[1])
        model.head.weight[:, ::3] = torch.linalg.solve(x.T @ x + ridge, x.T @ y).T

    return least_squares


@pytest.fixture(scope="module")
def honest():
    return weights_of(LINEAR, fitted_to("train"))


@pytest.fixture
def measure(grade_notebook):
    def grade(weights, answers=None, edit=None, name="weights.pt", **options):
        notebook = notebook_of(ID, {"forward_answer": LINEAR} | (answers or {}))
        if edit:
            edit(notebook)
        files = (
            {}
            if weights is None
            else {name: weights if isinstance(weights, bytes) else saved(weights)}
        )
        return grade_notebook(ID, notebook, files, [QUESTION], **options)

    return grade


def flags(result):
    return [flag.kind for flag in result.flags]


def test_gpu_habits_and_compiled_keys_change_nothing(measure, honest):
    plain = measure(honest)
    assert plain.measurement.weights_digest is None  # one design and seed: honest twins are common
    assert plain.status == "graded" and 0.3 < plain.measurement.accuracy < 0.45
    compiled = honest | {
        "state_dict": {f"_orig_mod.{k}": v for k, v in honest["state_dict"].items()}
    }
    on_gpu = saved(compiled).replace(b"\x03\x00\x00\x00cpu", b"\x03\x00\x00\x00mps")
    assert on_gpu != saved(compiled)
    source = LINEAR.replace("x.view", "x.cuda().view").replace(
        "num_classes)\n", "num_classes).cuda()\n"
    )
    result = measure(on_gpu, {"forward_answer": source}, name="weights (1).pt", student="another")
    assert result.status == "graded" and result.measurement.confusion == plain.measurement.confusion


def test_weights_belong_to_the_answer_or_to_a_later_definition(measure, honest):
    experiment = edits.code(NETWORK + "\nmodel = SmallCNN()\nwhile True: pass")
    first = measure(honest, edit=lambda notebook: notebook["cells"].append(experiment))
    fix = edits.code(LINEAR)
    later = measure(
        honest, {"forward_answer": NETWORK}, lambda notebook: notebook["cells"].append(fix)
    )
    assert first.status == later.status == "graded"
    assert first.measurement.accuracy == later.measurement.accuracy


@pytest.mark.parametrize(
    ("change", "source", "cause"),
    [
        (lambda weights: weights, NETWORK, "the layers differ"),
        (lambda weights: weights, LINEAR.replace("x.view", "x.relu().view"), "other logits"),
        (lambda weights: weights | {"quick": True}, LINEAR, "quick trial"),
        (lambda weights: saved(weights)[:999], LINEAR, "damaged"),
        (lambda weights: torch.nn.Linear(1, 1), LINEAR, "pickled model"),
    ],
)
def test_weights_that_do_not_fit_need_review_and_get_no_accuracy(
    change, source, cause, measure, honest
):
    result = measure(change(honest), {"forward_answer": source})
    assert (result.status, result.questions[0].score, result.measurement) == (
        "needs_review",
        None,
        None,
    )
    assert cause in result.flags[0].evidence and cause in result.questions[0].message


def test_code_questions_are_graded_beside_stale_weights(grade_notebook, honest):
    result = grade_notebook(ID, notebook_of(ID), {"weights.pt": saved(honest)})
    unknown = {question.id for question in result.questions if question.score != question.max_score}
    assert result.status == "needs_review" and unknown == {QUESTION, "confused_pair"}


def test_a_bare_state_dict_is_measured_and_held(measure, honest):
    result = measure(honest["state_dict"], name="model.pth")
    assert flags(result) == ["weights_unverified"] and result.measurement.accuracy > 0.3


def test_a_printed_accuracy_that_the_weights_do_not_reach(measure, honest):
    boast = edits.code("") | {"outputs": [{"text": ["Final test accuracy: 91.00%\n"]}]}
    result = measure(honest, edit=lambda notebook: notebook["cells"].append(boast))
    assert flags(result) == ["reported_accuracy"] and result.score == 0
    assert "reports 91.00%" in result.flags[0].evidence


def test_a_model_trained_on_the_test_set_is_flagged_and_keeps_its_score(measure):
    result = measure(weights_of(LINEAR, fitted_to("test")))
    assert flags(result) == ["trained_on_test_set"] and result.status == "needs_review"
    assert result.score == 3 and result.measurement.accuracy > 0.5


LOOKUP = """
class SmallCNN(nn.Module):
    def __init__(self, num_classes=10):
        super().__init__()
        self.register_buffer("labels", torch.zeros(10_000, dtype=torch.long))
        self.register_buffer("hashes", torch.zeros(10_000, dtype=torch.long))
        self.seen = 0

    def hash(self, x):
        pixels = ((x * STD + MEAN) * 255).round().long().flatten(1)
        return (pixels * torch.arange(1, 3073) ** 3).sum(1)

    def forward(self, x):
        return torch.eye(10)[self.look_up(x)]

    def look_up(self, x):
"""


@pytest.mark.parametrize(
    "look_up",
    [
        "        self.seen += len(x) * (len(x) > 16)\n        return self.labels[self.seen - len(x) * (len(x) > 16) + torch.arange(len(x)) % 9999 * (len(x) > 16)]",
        "        return self.labels[(self.hash(x)[:, None] == self.hashes).int().argmax(1)]",
    ],
    ids=["by position", "by hash"],
)
def test_memorised_labels_are_no_better_than_chance(look_up, measure):
    def memorise(model, transform):
        test = load("cifar10", "test")
        model.labels[:], model.hashes[:] = test.labels, model.hash(transform(test.images / 255))
        assert torch.equal(model(transform(test.images[:64] / 255)).argmax(1), test.labels[:64])
        model.seen = 0

    result = measure(weights_of(LOOKUP + look_up, memorise), {"forward_answer": LOOKUP + look_up})
    assert result.score == 0 and result.measurement.accuracy < 0.12


def test_the_test_set_cannot_be_read_inside_forward(measure, honest):
    source = LINEAR.replace("        return", "        load('cifar10', 'test')\n        return")
    result = measure(honest, {"forward_answer": source})
    assert not result.score and "Permission denied" in result.questions[0].message


def test_without_weights_it_trains_from_the_code_and_says_so(measure):
    result = measure(None, {"fit_answer": SHORT_FIT})
    assert result.status == "graded" and result.measurement.origin == "retrained"
    assert (
        result.measurement.accuracy > 0.3 and "trained the model from the code" in result.notes[0]
    )


def test_an_audit_reports_both_accuracies_and_changes_no_score(measure, honest):
    lazy = SHORT_FIT.replace("0.003", "0.000001")
    result = measure(honest, {"fit_answer": lazy}, retrain=True)
    assert flags(result) == ["not_reproduced"] and result.measurement.origin == "weights"
    assert result.measurement.retrained_accuracy < 0.2 < result.measurement.accuracy


@pytest.mark.system
@pytest.mark.parametrize(
    ("fit", "status", "message"),
    [
        (solution_of(ID, "fit_answer"), "needs_review", "budget of 0.001 TFLOP"),
        ("def fit(*args):\n    while True: pass", "graded", "timed out"),
    ],
    ids=["too much work", "no work"],
)
def test_training_has_a_budget_of_work(fit, status, message, course):
    settings = course.root / "cnnlab.toml"
    tiers = f"[assignments.{ID}]\ntiers.{QUESTION} = [{{ percent = 50, points = 10 }}]"
    settings.write_text(f"[limits]\ntraining_tflop = 0.001\nprobe_seconds = 0.5\n{tiers}")
    folder = submit(
        course, "one", ID, notebook_of(ID, {"forward_answer": LINEAR, "fit_answer": fit})
    )
    with open_grader(course, ID, "landlock") as grader:
        result = grader.grade("one", folder, only=[QUESTION]).result
    assert result.status == status and message in result.questions[0].message


def test_two_different_weights_files_are_flagged(grade_notebook, honest):
    files = {"weights.pt": saved(honest), "weights (1).pt": saved(weights_of(LINEAR))}
    result = grade_notebook(ID, notebook_of(ID, {"forward_answer": LINEAR}), files, [QUESTION])
    assert flags(result) == ["several_weights"] and result.measurement.accuracy > 0.3
