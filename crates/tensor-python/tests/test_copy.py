"""`tensor_bridge.copy`."""

import random
import sys
import threading

import jax
import numpy as np
import pytest
import torch
from frameworks import FRAMEWORKS, assert_same, at_alignment, sample

import tensor_bridge as tb


@pytest.mark.parametrize("framework", FRAMEWORKS, ids=lambda f: f.name)
def test_it_broadcasts_and_casts_from_any_framework(framework):
    dst = torch.zeros(2, 4, 6, 2, dtype=torch.float16)
    tb.copy(dst, framework.make(sample("int32")))
    assert_same(dst.numpy(), np.stack([sample("float16")] * 2))


def test_it_writes_in_place_to_reversed_and_unaligned_memory():
    for wrapper in tb.from_dlpack, np.asarray:
        dst = np.zeros((4, 6, 2), np.float32)
        tb.copy(wrapper(dst)[::-1], sample()[None])
        assert_same(dst, sample()[::-1])
    dst = at_alignment(np.zeros((2, 6, 4)), 3)
    tb.copy(dst, at_alignment(sample(), 1).T)
    assert_same(dst, sample("float64").T)


@pytest.mark.parametrize("code", "?bhilqBHILQefdFD")
def test_numpy_arrays_of_every_dtype_are_borrowed_and_given_back(code):
    base = np.arange(-30, 30).reshape(3, 4, 5).astype(code)
    for src in base[::-1, 1::2].T, base[0, 0], base[0, 0, 0, ...], base[(None,) * 6], base[:0]:
        same, wide = np.ones(src.shape, code), np.ones(src.shape, complex)
        references = sys.getrefcount(src), sys.getrefcount(same)
        tb.copy(same, src)
        tb.copy(wide, src)
        assert references == (sys.getrefcount(src), sys.getrefcount(same))
        assert_same(same, src)
        assert_same(wide, src.astype(complex))


def test_a_subclass_of_numpys_array_exports_itself():
    class Doubled(np.ndarray):
        def __dlpack__(self, **keywords):
            return (np.asarray(self) * 2).__dlpack__(**keywords)

    dst = np.zeros(3)
    tb.copy(dst, np.ones(3).view(Doubled))
    assert dst.tolist() == [2, 2, 2]


@pytest.mark.parametrize("src", [np.ones(1), torch.ones(1)], ids=["borrowed", "imported"])
def test_a_coefficient_may_reallocate_the_destination(src):
    class Scale:
        def __float__(self):
            dst.resize(1000, refcheck=False)
            return 2.0

    dst = np.zeros(3)
    tb.copy(dst, src, scale=Scale())
    assert_same(dst, np.full(1000, 2.0))


@pytest.mark.parametrize(
    ("scale", "bias"),
    [
        (0.1, None),
        (None, -3),
        ([0.5, 3], (1, 2)),
        (np.float32(0.3), np.arange(6.0)[:, None]),
        (torch.tensor([1.5, 2.5]), tb.from_dlpack(sample("uint8"))),
    ],
)
def test_scale_and_bias_are_a_multiply_and_then_an_add(scale, bias):
    def as_float32(value, default):
        value = np.from_dlpack(value) if hasattr(value, "shape") and value.shape else value
        return np.asarray(default if value is None else value, np.float32)

    dst = np.empty((4, 6, 2), np.float32)
    tb.copy(dst, -sample(), scale, bias)
    assert_same(dst, -sample() * as_float32(scale, 1) + as_float32(bias, -0.0))


def test_scaling_into_an_integer_rounds_and_saturates():
    dst = np.empty(4, np.uint8)
    tb.copy(dst, np.array([-1.0, 1, 3, 900]), scale=0.5)
    assert dst.tolist() == [0, 0, 2, 255]


@pytest.mark.parametrize("seed", range(5))
def test_overlap_gives_numpys_result(seed):
    rng = random.Random(seed)
    for _ in range(200):
        size = rng.randint(1, 12)
        choices = [
            (rng.randint(0, 12), rng.randint(0, 12), rng.choice([1, -1, 2]), rng.random() < 0.5)
            for _ in range(2)
        ]
        ours, theirs = np.arange(2500).reshape(50, 50), np.arange(2500).reshape(50, 50)
        for array, copy in (ours, tb.copy), (theirs, np.copyto):
            dst, src = (
                (array.T if turn else array)[row:, column:][:size][:, ::step][:, :size]
                for row, column, step, turn in choices
            )
            copy(dst, src)
        assert_same(ours, theirs)


def test_the_destination_may_overlap_a_source_of_another_dtype_or_a_coefficient():
    array = np.arange(1000, dtype=np.int32)
    narrow = array.view(np.int16)[:1000]
    expected = narrow * array[::-1]
    tb.copy(array, narrow, scale=array[::-1])
    assert_same(array, expected)


@pytest.mark.parametrize("threads", [2, 1_000_000])
def test_threads_give_the_same_result(threads):
    src = np.arange(3_000_000, dtype=np.int32).reshape(1500, 2000)
    dst = np.empty((2000, 1500), np.float64)
    tb.copy(dst, src.T, 2, 1, threads=threads)
    assert_same(dst, src.T * 2.0 + 1)


def test_other_threads_run_meanwhile():
    dst, src = np.zeros(1 << 22), np.ones(1 << 22)
    woken, ran = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: woken.wait() and ran.set())
    thread.start()
    interval = sys.getswitchinterval()
    # From here on this thread keeps the GIL, unless a call gives it up.
    sys.setswitchinterval(1000)
    try:
        woken.set()
        assert any(tb.copy(dst, src) or ran.is_set() for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        ({"dst": jax.numpy.zeros(3)}, ValueError, "read-only"),
        ({"dst": np.frombuffer(bytes(24))}, ValueError, "read-only"),
        ({"dst": torch.zeros(1).expand(3)}, ValueError, "twice"),
        ({"dst": [0, 0, 0]}, TypeError, "__dlpack__"),
        ({"src": np.ones(2)}, ValueError, r"can't broadcast shape \[2\] to \[3\]"),
        ({"src": np.ones(3, complex)}, TypeError, "complex"),
        ({"src": np.ones(3, np.dtype(float).newbyteorder())}, BufferError, "byte order"),
        ({"src": np.ones(3, "f4,u1")["f0"]}, BufferError, "strides"),
        ({"src": np.ones(3, "m8[s]")}, BufferError, "DLPack"),
        ({"dst": np.ndarray(3, float, bytearray(8), strides=0)}, ValueError, "twice"),
        ({"scale": [1, 2]}, ValueError, "can't broadcast"),
        ({"scale": "2"}, TypeError, "scale"),
        ({"bias": 10**400}, ValueError, "bias"),
        ({"threads": 0}, ValueError, "at least 1"),
        ({"threads": -(2**70)}, ValueError, "threads"),
    ],
)
def test_a_refused_copy_writes_nothing(change, error, cause):
    arguments = {"dst": np.zeros(3), "src": np.ones(3)} | change
    with pytest.raises(error, match=cause):
        tb.copy(**arguments)
    assert not np.asarray(arguments["dst"]).any()
