"""What the figures show."""

import matplotlib.pyplot as plt
import pytest
import torch
from PIL import Image

from cnnlab.kit import plots
from cnnlab.kit.errors import UserError


@pytest.fixture(autouse=True)
def shown(monkeypatch):
    figures = []
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: figures.append(plt.gcf()))
    return figures


def test_images_are_titled_stretched_and_saved(shown, tmp_path):
    images = torch.linspace(-2, 2, 3 * 3 * 16).view(3, 3, 4, 4).requires_grad_()
    plots.show_images(images, torch.arange(3), 2, save_to=tmp_path / "plots/grid.png")
    assert [axes.get_title() for axes in shown[0].axes] == ["0", "1", "2", ""]
    pixels = shown[0].axes[0].images[0].get_array()
    assert (pixels.shape, pixels.min(), pixels.max()) == ((4, 4, 3), 0, 1)
    with Image.open(tmp_path / "plots/grid.png") as saved:
        assert saved.format == "PNG"


def test_histories(shown):
    history = {key: [torch.tensor(0.5), 0.25] for key in plots.HISTORY_KEYS}
    plots.plot_history(history)
    plots.plot_history({"plain": history, "short": {"val_acc": [0.9]}})
    assert [len(axes.lines) for figure in shown for axes in figure.axes] == [2, 2, 2, 3]
    assert shown[0].axes[0].lines[0].get_xydata().tolist() == [[1, 0.5], [2, 0.25]]


def test_true_classes_are_rows(shown):
    plots.plot_confusion(torch.tensor([[5, 1], [2, 7]]), ["cat", "dog"])
    [axes] = shown[0].axes
    assert {text.get_position(): text.get_text() for text in axes.texts}[1, 0] == "1"
    assert axes.get_ylabel() == "True class"


@pytest.mark.parametrize("probabilities", [[0.9, 0.75], [[0.9, 0.1], [0.75, 0.25]]])
def test_only_mistakes_are_shown(shown, probabilities):
    plots.show_mistakes(torch.zeros(2, 1, 4, 4), [0, 1], [0, 0], ["cat", "dog"], probabilities)
    assert [axes.get_title() for axes in shown[0].axes] == ["true: dog\npredicted: cat\np = 0.750"]


def test_wrong_shapes_are_explained():
    with pytest.raises(UserError, match="2×2 matrix"):
        plots.plot_confusion([[1]], ["cat", "dog"])
    with pytest.raises(UserError, match="as many titles"):
        plots.show_images(torch.zeros(2, 4, 4), ["one"])
    with pytest.raises(UserError, match="train_loss"):
        plots.plot_history({"loss": [1.0]})
