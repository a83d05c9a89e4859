"""A prompt for an agent of the OpenAI Agents SDK. It needs the extra `openai-agents`."""

from ._approvals import approval_reason
from ._plan import PromptPlan

__all__ = ["PromptPlan", "approval_reason"]
