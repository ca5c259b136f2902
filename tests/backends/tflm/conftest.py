import re

import pytest

from tests.builders.tflite_builder import interpreter_for


@pytest.fixture
def true_head(capfd):
    def measure(data):
        interpreter_for(data).print_allocations()
        return int(re.search(r"head (\d+)", "".join(capfd.readouterr()))[1])

    return measure
