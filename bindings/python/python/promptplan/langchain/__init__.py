"""A prompt as middleware for LangChain's `create_agent`. It needs the extra `langchain`."""

from ._middleware import PromptPlan

__all__ = ["PromptPlan"]
