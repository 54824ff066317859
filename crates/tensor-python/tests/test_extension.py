"""The PyO3 functions of docs/extensions.md, which `cargo xtask frameworks` builds."""

import numpy as np
import pytest
from frameworks import FRAMEWORKS

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
IMAGE = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)


@pytest.fixture
def extension():
    return pytest.importorskip("extension", reason="`cargo xtask frameworks` builds it")


@pytest.fixture
def normalise(extension):
    return extension.normalise


@pytest.mark.parametrize("producer", FRAMEWORKS, ids=lambda f: f.name)
@pytest.mark.parametrize("consumer", FRAMEWORKS, ids=lambda f: f.name)
def test_any_framework_in_and_any_out(normalise, producer, consumer):
    result = normalise(producer.make(IMAGE), MEAN, STD)
    theirs = consumer.take(result)
    expected = ((IMAGE / 255 - MEAN) / STD).transpose(2, 0, 1)
    np.testing.assert_allclose(consumer.read(theirs), expected, atol=1e-6)
    assert consumer.address(theirs) == np.from_dlpack(result).ctypes.data


def test_errors_become_exceptions(normalise):
    with pytest.raises(ValueError, match="expected 3 axes, but found 2"):
        normalise(IMAGE[0], MEAN, STD)
    with pytest.raises(TypeError, match="__dlpack__"):
        normalise(IMAGE.tolist(), MEAN, STD)


def test_an_output_argument_is_written_in_place(extension):
    x = np.arange(4, dtype=np.float32)
    extension.scale(x[::-1], 2.0, x)
    assert x.tolist() == [6, 4, 2, 0]


def test_python_exceptions_pass_through_unchanged(extension):
    x = np.ones(4, np.float32)
    with pytest.raises(ValueError, match="^the factor must be finite$"):
        extension.scale(x, float("nan"), x)
    with pytest.raises(TypeError, match="__dlpack__"):
        extension.scale(x, 2.0, [0.0] * 4)
