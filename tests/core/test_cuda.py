"""The GPU's kernels pass the reference tests: all on a GPU, and the tiny ones on a simulator."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import cuda
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import epitomic as ep
from epitomic.tasks.reconstruct import ReconstructTask

needs_gpu = pytest.mark.skipif(not cuda.is_available(), reason="there is no NVIDIA GPU")


def test_the_reference_tests():
    command = [
        sys.executable,
        "-m",
        "pytest",
        Path(__file__).with_name("test_against_reference.py"),
    ]
    environment = {**os.environ, "EPITOMIC_TEST_DEVICE": "cuda"}
    if not cuda.is_available():
        environment["NUMBA_ENABLE_CUDASIM"] = "1"
        command += ["-k", "tiny_cases or copied_region"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.skipif(cuda.is_available(), reason="there is an NVIDIA GPU")
def test_a_missing_gpu_is_named():
    with pytest.raises(ep.InputError, match="No NVIDIA GPU"):
        ep.learn(np.eye(16), device="cuda")


@needs_gpu
def test_a_photograph_comes_out_as_well_as_on_the_cpu():
    image = data.astronaut()[:300, :400]
    ours, theirs = (ep.learn(image, channel_axis=-1, device=name) for name in ("cuda", "cpu"))
    assert ours.history[-1] == pytest.approx(theirs.history[-1], abs=5)
    exact = ep.match(image, ours, method="exact", device="cuda").log_likelihood
    assert_allclose(exact, ep.match(image, ours, method="exact").log_likelihood, atol=0.2)
    losses = [exact - ep.match(image, ours, device=name).log_likelihood for name in ("cuda", "cpu")]
    assert losses[0].mean() < losses[1].mean() + 0.5


@needs_gpu
def test_exact_learning_is_the_same_as_on_the_cpu():
    options = {"method": "exact", "n_iter": 3, "shape": 64}
    ours, theirs = (ep.learn(data.coins(), device=name, **options) for name in ("cuda", "cpu"))
    assert_allclose(ours.mean, theirs.mean, atol=0.1)
    assert_allclose(ours.history, theirs.history, atol=0.01)


@needs_gpu
def test_a_task_that_has_run_can_go_to_another_process():
    block = data.coins()[None, :40, :40, None].astype(float)
    task = ReconstructTask(ep.learn(data.coins(), n_iter=2), device="cuda")
    first = task.apply(block, (0, 0))["reconstruction"]
    assert_array_equal(
        pickle.loads(pickle.dumps(task)).apply(block, (0, 0))["reconstruction"], first
    )
