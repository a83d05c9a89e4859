"""Tools whose schemas the installed pydantic writes."""

from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, RootModel

from .cases import Case
from .offers import BYSTANDER, cases_for, offer


# The lint step has no pydantic, so there this base is `Any`.
class Model(BaseModel):  # type: ignore[misc, unused-ignore]
    pass


class Tuples(Model):
    point: tuple[float, float]
    entry: tuple[str, int]
    single: tuple[str]
    many: tuple[int, ...]


class Circle(Model):
    kind: Literal["circle"]
    radius: float


class Label(Model):
    kind: Literal["label"]
    text: str
    font: str | None = None


class Unions(Model):
    key: int | str
    shape: Annotated[Circle | Label, Field(discriminator="kind")]


class Tree(Model):
    name: str
    children: list["Tree"]


class Chain(Model):
    value: int
    rest: "Chain | None" = None


class Forest(Model):
    trees: list[Tree] = Field(description="Every root.")
    path: Chain = Field(description="Where to start.")


class NullDefaults(Model):
    query: str
    since: date | None = None
    labels: list[Label] | None = None


class ValueDefaults(Model):
    query: str
    limit: int = 10
    order: Literal["new", "old"] | None = "new"
    tags: list[str] = Field(default_factory=list)


class Dicts(Model):
    counts: dict[str, int]
    anything: dict[str, Any]
    by_number: dict[int, Circle]


class Extras(Model):
    model_config = {"extra": "allow"}
    id: str


class Untyped(Model):
    value: Any
    values: list[Any]


class Constrained(Model):
    tags: set[str]
    price: Decimal
    code: str = Field(min_length=2, pattern="^[A-Z]+$")
    count: int = Field(gt=0, le=5)


CIRCLE = {"kind": "circle", "radius": 1.5}
LABEL = {"kind": "label", "text": "a"}
TREE = {"name": "a", "children": [{"name": "b", "children": []}]}
CHAIN = {"value": 1, "rest": {"value": 2}}
EXAMPLES: dict[Any, list[dict[str, Any]]] = {
    Tuples: [
        {"point": [1.5, 2], "entry": ["a", 1], "single": ["a"], "many": [1, 2, 3]}
    ],
    Unions: [{"key": 1, "shape": CIRCLE}, {"key": "a", "shape": LABEL}],
    Tree: [TREE],
    Chain: [{"value": 1}, {"value": 1, "rest": None}, CHAIN],
    Forest: [{"trees": [TREE], "path": CHAIN}],
    NullDefaults: [
        {"query": "a"},
        {"query": "a", "since": "2026-01-01", "labels": [LABEL]},
    ],
    ValueDefaults: [
        {"query": "a"},
        {"query": "a", "limit": 1, "order": None, "tags": []},
    ],
    Dicts: [
        {"counts": {"a": 1}, "anything": {"b": [None]}, "by_number": {"1": CIRCLE}}
    ],
    Extras: [{"id": "a"}, {"id": "a", "colour": "red"}],
    Untyped: [{"value": {"a": 1}, "values": [1, "a", {"b": 2}]}],
    Constrained: [{"tags": ["a"], "price": "1.50", "code": "NO", "count": 5}],
}


def cases() -> Iterator[Case]:
    offers = [
        offer(model.__name__, model.model_json_schema(), *examples)
        for model, examples in EXAMPLES.items()
    ]
    offers += [
        offer(
            "RootUnion", RootModel[Circle | Label].model_json_schema(), CIRCLE, LABEL
        ),
        offer("RootDict", RootModel[dict[str, int]].model_json_schema(), {}, {"a": 1}),
    ]
    for it in offers:
        yield from cases_for(f"pydantic/{it.name}", [it, BYSTANDER])
