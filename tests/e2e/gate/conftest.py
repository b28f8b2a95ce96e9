import pytest


@pytest.fixture
def rules(scratch):
    """Writes a rule file, or a file beside one, and returns its path."""

    def write(text, name="team.yaml"):
        path = scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write
