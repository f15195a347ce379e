"""Vision-LLM reports and their vectors."""
