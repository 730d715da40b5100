"""Comparing answers with reference values."""

import math

import numpy as np


def numbers(value):
    """The numbers in a value of the JSON output, in order."""
    if isinstance(value, dict):
        return [number for entry in value.values() for number in numbers(entry)]
    if isinstance(value, list):
        return [number for entry in value for number in numbers(entry)]
    return [float(value)]


def values(answers):
    return {name: answer.to_json()["value"] for name, answer in answers.items()}


def assert_close(got, wanted, relative=1e-8, absolute=0.0):
    assert got.keys() == wanted.keys()
    for name in wanted:
        np.testing.assert_allclose(numbers(got[name]), numbers(wanted[name]), relative, absolute, err_msg=name)


def assert_honest(answer, truth, relative=1e-8, reference_error=4e-16):
    """The reported error covers the true one, and meets the tolerance."""
    for value, error, true in zip(np.ravel(answer.value), np.ravel(answer.error), np.ravel(truth), strict=True):
        if math.isinf(true):
            assert value == true
        else:
            assert abs(value - true) <= error + reference_error * abs(true), (value, true, error)
            assert error <= max(relative * abs(true), 1e-250), (value, error)
