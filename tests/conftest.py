import pytest

from harness import REAL_GPU, Machine


@pytest.fixture
def machine(request, tmp_path):
    if REAL_GPU and request.node.get_closest_marker("simulated"):
        pytest.skip("needs the simulator's own count or controls")
    made = Machine(tmp_path)
    yield made
    made.close()
