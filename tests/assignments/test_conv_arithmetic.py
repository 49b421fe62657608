"""conv_arithmetic gives full marks to every style, and names each mistake."""

import pytest

from helpers import changed_answer

ID = "conv_arithmetic"
RULE = "(size + 2 * padding - kernel_size) // stride + 1"
SPLIT = "return before, total - before"
ENTRY = "(channels, height, width))"
HEAD = "(flattened_size(input_shape, layers) + 1)"
GROW = '        field += (layer["kernel_size"] - 1) * jump\n'
JUMP = '        jump *= layer["stride"]\n'
PADDING_LEFT = {"padding=2": "padding=1"}
CHANNELS_LEFT = {"Conv2d(8, 16": "Conv2d(3, 16"}
FEATURES_LEFT = {"16 * 3 * 3": "256"}

NUMPY_FLOOR = """
import numpy as np
def conv_output_size(size, kernel_size, stride=1, padding=0):
    return np.floor((size + 2 * padding - kernel_size) / stride) + 1
"""
BACKWARDS = """
def receptive_field(layers):
    side = 1
    for layer in reversed(layers):
        side = (side - 1) * layer["stride"] + layer["kernel_size"]
    return torch.tensor(side)
"""
OWN_MODULE = """
class Mended(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.LazyLinear(5)
        self.first = nn.Conv2d(3, 8, 5, padding="same")
        self.second = nn.Conv2d(8, 16, 3, 2, 1)
        self.pool = nn.MaxPool2d(2, 2)

    def forward(self, x):
        x = self.pool(self.second(self.pool(self.first(x).relu()))).relu()
        return self.head(x.view(len(x), -1))

def mended_network():
    return Mended()
"""
RIGHT = [
    ("output_size", NUMPY_FLOOR),
    ("output_size", {RULE: "len(range(0, size + 2 * padding - kernel_size + 1, stride))"}),
    ("same_padding", {SPLIT: "return [before, kernel_size // 2]"}),
    ("trace_shapes", {ENTRY: "torch.Size([channels, height, width]))"}),
    ("trace_shapes", {"return shapes": "return torch.tensor(shapes)"}),
    (
        "flattened_size",
        {"channels * height * width": "torch.tensor([channels, height, width]).prod()"},
    ),
    ("receptive_field", BACKWARDS),
    ("mended_network", OWN_MODULE),
]
WRONG = [
    ("output_size", {"//": "/"}, 0.5, "not rounded down"),
    ("output_size", {"2 * padding": "padding"}, 0.5, "counted once"),
    ("output_size", {" // stride": ""}, 0.5, "stride is ignored"),
    ("output_size", {" + 1": ""}, 0.5, "first position is not counted"),
    ("output_size", {"padding=0": "padding=1"}, 0.5, "of 16 cases are wrong"),
    ("output_size", {RULE: "28"}, 0, "should be"),
    ("output_size", {"return ": ""}, 0, "`return` missing"),
    ("same_padding", {SPLIT: "return kernel_size // 2, kernel_size // 2"}, 0.5, "map grows"),
    ("same_padding", {SPLIT: "return total - before, before"}, 0.5, "wrong side"),
    ("same_padding", {SPLIT: "return 1, 1"}, 0, "should be"),
    ("trace_shapes", {"shapes = []": "shapes = [input_shape]"}, 0.5, "starts with the input"),
    ("trace_shapes", {ENTRY: "(channels, height, height))"}, 0.5, "square"),
    ("trace_shapes", {'layer["padding"]': "0"}, 0.5, "padding is ignored"),
    ("trace_shapes", {'channels = layer["out_channels"]': "pass"}, 0.5, "channels never change"),
    ("trace_shapes", {"return shapes": "return []"}, 0, "should be"),
    ("flattened_size", {"channels * height": "height"}, 0.5, "channels are left out"),
    ("flattened_size", {"channels * height * width": "1568"}, 0, "should be"),
    ("parameter_count", {" + 1)": ")"}, 0.5, "The biases are left out"),
    ("parameter_count", {"2 + 1)": "2)"}, 0.5, "convolutions' biases"),
    ("parameter_count", {HEAD: "0"}, 0.5, "linear layer is left out"),
    ("parameter_count", {"(channels * ": "("}, 0.5, "one input channel"),
    ("parameter_count", {"(channels * ": "(input_shape[0] * "}, 0.5, "the image's channels"),
    ("receptive_field", {JUMP: ""}, 0.5, "strides are ignored"),
    ("receptive_field", {GROW + JUMP: JUMP + GROW}, 0.5, "its own kernel"),
    ("receptive_field", {"jump *=": "jump ="}, 0.5, "strides compound"),
    ("mended_network", PADDING_LEFT, 0.6, "does not keep the size"),
    ("mended_network", CHANNELS_LEFT, 0.7, "in_channels"),
    ("mended_network", FEATURES_LEFT, 0.7, "in_features"),
    ("mended_network", PADDING_LEFT | CHANNELS_LEFT | FEATURES_LEFT, 0, "in_features"),
    ("mended_network", {"nn.ReLU(),": ""}, 0.5, "a layer is new, lost or changed"),
    ("mended_network", {"Conv2d(3, 8": "Conv2d(3, 3", **CHANNELS_LEFT}, 0, "not the plan's"),
]
ANSWERS = [*((question, change, 1, "") for question, change in RIGHT), *WRONG]


@pytest.mark.parametrize("student", ["first", "second", "third"])
def test_the_solution_earns_every_point(try_answers, student):
    results = try_answers(ID, {}, student=student).values()
    assert sum(result.score for result in results) == 90


@pytest.mark.parametrize(("question", "change", "share", "message"), ANSWERS)
def test_score_and_message(try_answers, question, change, share, message):
    result = try_answers(ID, changed_answer(ID, question, change), questions=[question])[question]
    assert result.score == pytest.approx(share * result.max_score), result.message
    assert message in result.message


def test_a_wrong_size_rule_is_charged_once(try_answers):
    results = try_answers(ID, changed_answer(ID, "output_size", {"2 * padding": "padding"}))
    assert [name for name, r in results.items() if r.score < r.max_score] == ["output_size"]
