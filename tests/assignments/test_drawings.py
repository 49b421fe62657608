"""The drawings show the sizes and places that torch's layers have."""

import matplotlib.pyplot as plt
import pytest
from torch import nn

from cnnlab.kit import drawings
from cnnlab.kit.errors import UserError


@pytest.fixture
def shown(monkeypatch):
    """The axes of the figures shown."""
    plt.switch_backend("agg")
    axes = []
    monkeypatch.setattr(plt, "show", lambda: axes.extend(plt.gcf().axes))
    return axes


def test_the_last_window_is_the_last_that_fits(shown):
    drawings.sliding_kernel(size=6, kernel_size=3, stride=2, padding=1)
    assert [axes.patches[-1].get_xy() for axes in shown[:3]] == [
        (-1.5, -1.5),
        (0.5, -1.5),
        (2.5, 2.5),
    ]
    assert shown[3].get_title() == "Output, 3×3"


def test_a_kernel_that_does_not_fit_is_refused(shown):
    with pytest.raises(UserError, match="cannot slide"):
        drawings.sliding_kernel(size=3, kernel_size=5)


def test_the_receptive_field_is_counted(shown):
    drawings.receptive_field([nn.Conv2d(1, 1, 5), nn.MaxPool2d(2), nn.Conv2d(1, 1, 3)], size=16)
    assert shown[0].get_title() == "The top cell sees 10 pixels"


def test_a_trace_leaves_out_layers_that_keep_the_shape(shown):
    drawings.shape_trace(nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten()), (3, 9, 6))
    labels = [text.get_text() for text in shown[0].texts if text.get_text() != "→"]
    assert labels == ["3×9×6", "input", "4×7×4", "conv 3×3", "112", "flatten"]


def test_the_table_counts_parameters_and_leaves_the_model_alone(capsys):
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2))
    drawings.print_layers(model, (1, 5, 5))
    assert capsys.readouterr().out.split()[-2:] == ["Total", "24"]
    assert model.training
    assert model[1].num_batches_tracked == 0
