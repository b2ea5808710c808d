"""What differs between providers, as data."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Provider:
    """`stall` is the seconds of silence after which a request is given up and sent again."""

    base_url: str | None = None
    key_variable: str | None = None
    is_hosted: bool = True
    sees_images: bool = True
    stall: float | None = 120.0


# The key for an address that is no provider's own.
OTHER_KEY = "PALADIN_API_KEY"

PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", stall=240.0),
    "anthropic": Provider("https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "deepseek": Provider("https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "compatible": Provider(None, OTHER_KEY, is_hosted=False),
    # A CPU can take minutes to read a prompt, so only the run's timeout limits these two.
    "ollama": Provider("http://127.0.0.1:11434/v1", is_hosted=False, stall=None),
    "local": Provider(is_hosted=False, sees_images=False, stall=None),
}
