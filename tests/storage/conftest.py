from tests.storage.fixtures import server  # noqa: F401
