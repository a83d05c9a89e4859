"""What every check reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    path: str
    rule: str
    cause: str

    def __str__(self) -> str:
        return f"{self.path}: {self.cause} [{self.rule}]"
