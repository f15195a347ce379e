import copy

import pytest
import torch
from torch import nn

from fairtrial.config.errors import UserError
from fairtrial.models.resnet import create_resnet, live_taps
from fairtrial.training.job import count_parameters
from fairtrial.training.loop import Learner, Task
from fairtrial.training.settings import Schedule
from fairtrial.trials.rows import blind


def train(model, images, labels):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for _ in range(3):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()


@pytest.mark.parametrize("name", ["resnet18", "resnet26d"])
@pytest.mark.parametrize("size", [12, 28, 32, 33])
def test_training_the_live_taps_gives_the_weights_of_plain_convolutions(name, size):
    torch.manual_seed(0)
    ours = create_resnet(name, None, 3, channels=(4, 6, 8, 10), zero_init_last=False)
    plain = copy.deepcopy(ours.double().to(memory_format=torch.channels_last))
    for layer in plain.modules():
        if isinstance(layer, nn.Conv2d):
            layer.__class__ = nn.Conv2d
    images, labels = torch.randn(8, 3, size, size).double(), torch.arange(8) % 3
    with live_taps(ours, size):
        assert (count_parameters(ours) < count_parameters(plain)) == (size <= 32)
        train(ours, images, labels)
    train(plain, images, labels)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
    torch.testing.assert_close(ours.eval()(images), plain.eval()(images))


def test_images_that_need_other_taps_are_refused_until_the_network_is_whole_again():
    model, larger = create_resnet("resnet18", None, 3, channels=(4, 6, 8, 10)), torch.zeros(2, 3, 64, 64)
    with pytest.raises(UserError, match="`image_size` alone"), live_taps(model, 28):
        model(larger)
    assert model(larger).shape == (2, 3)


@pytest.mark.parametrize("channels", [3, 6, 12, 16])
def test_a_narrow_network_gets_the_gradients_of_exact_convolutions(channels):
    torch.manual_seed(0)
    model = create_resnet("resnet18", None, 3, channels=(channels, 24, 8, 8))
    ours = model.layer2[0].downsample[0].to(memory_format=torch.channels_last)
    maps = torch.randn(32, channels, 32, 32).contiguous(memory_format=torch.channels_last)
    weight = ours.weight.detach().double().requires_grad_()  # float64 does not go through oneDNN
    ours(maps).square().mean().backward()
    nn.functional.conv2d(maps.double(), weight, stride=2).square().mean().backward()
    torch.testing.assert_close(ours.weight.grad, weight.grad.float())


def test_the_loop_guards_any_network_with_a_narrow_strided_convolution(cohort):
    torch.manual_seed(0)
    layer = nn.Conv2d(6, 24, 1, stride=2, bias=False).to(memory_format=torch.channels_last)
    data = blind(cohort)
    Learner(Task(nn.Sequential(layer), None, data, data.groups(None), data.train, data.val), Schedule())
    maps = torch.randn(32, 6, 32, 32).contiguous(memory_format=torch.channels_last)
    weight = layer.weight.detach().double().requires_grad_()
    layer(maps).square().mean().backward()
    nn.functional.conv2d(maps.double(), weight, stride=2).square().mean().backward()
    assert type(layer) is not nn.Conv2d
    torch.testing.assert_close(layer.weight.grad, weight.grad.float())


@pytest.mark.parametrize(("side", "stride"), [(2, 1), (3, 2), (4, 1), (4, 2)])
def test_a_convolution_of_few_positions_has_torchs_values_and_gradients(side, stride):
    layer = create_resnet("resnet18", None, 0).layer3[stride % 2].conv1
    maps = torch.randn(3, layer.in_channels, side, side + 1, requires_grad=True)
    found = []
    for forward in (type(layer).forward, torch.nn.Conv2d.forward):
        output = forward(layer, maps)
        found.append([output, *torch.autograd.grad(output.square().sum(), [maps, layer.weight])])
    assert layer.stride == (stride, stride)
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)
