from tests.storage.fixtures import hub, server  # noqa: F401
