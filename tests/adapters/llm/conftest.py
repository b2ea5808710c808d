from tests.support.llm import no_typed_keys, waits

__all__ = ["no_typed_keys", "waits"]
