"""fashion_lesson gives full marks to every style, and names each mistake."""

import pytest

from helpers import changed_answer

ID = "fashion_lesson"
CODE_QUESTIONS = [
    *("plain_transform", "cross_entropy", "accuracy"),
    *("augmenting_transform", "flattened_size", "three_blocks"),
]
SCALE = "v2.ToDtype(torch.float32, scale=True)"
FLIP, ROTATE = "v2.RandomHorizontalFlip(), ", "v2.RandomRotation(10), "
PICKED = "log_probabilities[torch.arange(len(labels)), labels]"
MEAN_HIT = ".float().mean().item()"
LOGITS = "self.output(self.dropout(F.relu(self.hidden(features))))"

THROUGH_PIL = """
from torchvision import transforms as T
def augmenting_transform():
    return T.Compose([
        T.ToPILImage(), T.RandomRotation((-10, 10)), T.RandomHorizontalFlip(p=0.5),
        T.ToTensor(), T.Normalize((0.2860,), (0.3530,)),
    ])
"""
SEQUENTIAL = """
class ThreeBlockCNN(nn.Module):
    def __init__(self):
        super(ThreeBlockCNN, self).__init__()
        self.net = nn.Sequential(
            conv_block(1, 32), conv_block(32, 64), conv_block(64, 128), nn.Flatten(),
            nn.LazyLinear(128), nn.ReLU(inplace=True), nn.Dropout(p=0.2), nn.Linear(128, 10),
        )

    def forward(self, images):
        return self.net(images)
"""
BILINEAR = "v2.RandomRotation(10, interpolation=v2.InterpolationMode.BILINEAR), "
FILLED = "plain_transform(), v2.RandomRotation(10, fill=-MEAN / STD)"
RIGHT = [
    ("plain_transform", "def plain_transform():\n    return lambda x: (x / 255 - MEAN) / STD"),
    ("plain_transform", {SCALE: f"v2.ToImage(), {SCALE}"}),
    ("cross_entropy", {".log_softmax(dim=1)": ".softmax(-1).log()", ".mean()": ".mean().item()"}),
    ("cross_entropy", {PICKED: "log_probabilities.gather(1, labels[:, None])"}),
    ("accuracy", {".argmax(dim=1)": ".max(1)[1]", MEAN_HIT: ".sum() / len(labels)"}),
    ("accuracy", {MEAN_HIT: ".numpy().mean()"}),
    ("augmenting_transform", THROUGH_PIL),
    ("augmenting_transform", {ROTATE: BILINEAR}),
    ("augmenting_transform", {ROTATE + "plain_transform()": FILLED}),
    ("flattened_size", "THREE_BLOCK_FEATURES = 1152"),
    ("three_blocks", SEQUENTIAL),
    ("three_blocks", {"self.dropout(": "(lambda x: F.dropout(x, 0.2, self.training))("}),
]
WRONG = [
    ("plain_transform", {"scale=True": "scale=False"}, 0.5, "without being scaled"),
    ("plain_transform", {", v2.Normalize([MEAN], [STD])": ""}, 0.5, "not normalised"),
    ("plain_transform", {"[MEAN], [STD]": "[STD], [MEAN]"}, 0.5, "swapped"),
    ("plain_transform", {"torch.float32": "torch.float64"}, 0.7, "not float32"),
    ("plain_transform", {SCALE: FLIP + SCALE}, 0, "have moved"),
    ("plain_transform", "def plain_transform():\n    return lambda x: x", 0, "neither"),
    ("cross_entropy", {"return -": "return "}, 0.5, "minus sign"),
    ("cross_entropy", {".mean()": ".sum()"}, 0.5, "summed"),
    ("cross_entropy", {"dim=1": "dim=0"}, 0.5, "over the batch"),
    ("cross_entropy", {"log_softmax": "softmax"}, 0.5, "logarithm is missing"),
    ("cross_entropy", {".mean()": ""}, 0, "not one number"),
    ("accuracy", {".item()": ".item() * 100"}, 0.5, "percentage"),
    ("accuracy", {".mean()": ".sum()"}, 0.5, "count"),
    ("accuracy", "def accuracy_of(logits, labels):\n    return 0.75", 0, "should give"),
    ("augmenting_transform", {FLIP: ""}, 0.6, "never mirrored"),
    ("augmenting_transform", {"Flip()": "Flip(p=1)"}, 0.7, "100% of the images"),
    ("augmenting_transform", {FLIP: FLIP + "v2.RandomVerticalFlip(), "}, 0.7, "upside down"),
    ("augmenting_transform", {ROTATE: ""}, 0.5, "never rotated"),
    ("augmenting_transform", {"(10)": "(11)"}, 0.7, "angles run from"),
    ("augmenting_transform", {"(10)": "((0, 10))"}, 0.7, "angles run from"),
    ("augmenting_transform", {ROTATE: "v2.RandomAffine(10, (0.07, 0.07)), "}, 0.7, "shifted"),
    ("augmenting_transform", {ROTATE: "", "()])": f"(), {ROTATE}])"}, 0.7, "corners"),
    ("augmenting_transform", {"plain_transform()]": SCALE + "]"}, 0.6, "normalised"),
    ("augmenting_transform", {FLIP + ROTATE: ""}, 0, "same image"),
    ("flattened_size", "THREE_BLOCK_FEATURES = 2048", 0, "rounds an odd side down"),
    ("three_blocks", {LOGITS: LOGITS + ".softmax(1)"}, 0.6, "A softmax is applied"),
    ("three_blocks", {LOGITS: LOGITS + ".relu()"}, 0.6, "A ReLU is applied"),
    ("three_blocks", {"F.relu": ""}, 0.6, "missing after the first linear layer"),
    ("three_blocks", {"self.dropout(": "("}, 0.7, "Dropout is skipped"),
    ("three_blocks", {"self.dropout(": "(lambda x: F.dropout(x, 0.2))("}, 0.7, "evaluation mode"),
    ("three_blocks", {"Dropout(0.2)": "Dropout()"}, 0.7, "p = 0.2"),
    ("three_blocks", {"super()": "super(TwoBlockCNN, self)"}, 0, "names the wrong class"),
    ("three_blocks", "class ThreeBlockCNN(TwoBlockCNN):\n    pass", 0, "the third convolution"),
]
ANSWERS = [*((question, change, 1, "") for question, change in RIGHT), *WRONG]


@pytest.mark.parametrize("student", ["first", "second"])
def test_the_solution_earns_every_point(try_answers, student):
    results = try_answers(ID, {}, questions=CODE_QUESTIONS, student=student).values()
    assert sum(result.score for result in results) == 65


@pytest.mark.parametrize(("question", "change", "share", "message"), ANSWERS)
def test_score_and_message(try_answers, question, change, share, message):
    result = try_answers(ID, changed_answer(ID, question, change), questions=[question])[question]
    assert result.score == pytest.approx(share * result.max_score), result.message
    assert message in result.message


@pytest.mark.parametrize(
    ("question", "change"),
    [("plain_transform", {"scale=True": "scale=False"}), ("flattened_size", {"3 * 3": "4 * 4"})],
)
def test_an_early_mistake_is_charged_once(try_answers, question, change):
    results = try_answers(ID, changed_answer(ID, question, change), questions=CODE_QUESTIONS)
    assert [name for name, r in results.items() if r.score < r.max_score] == [question]
