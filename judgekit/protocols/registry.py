"""The protocols that score one item, by name."""

from collections.abc import Callable, Mapping

from judgekit.errors import InputError
from judgekit.protocols.base import BlindItem, Dialogue
from judgekit.protocols.checklist import checklist
from judgekit.protocols.direct import direct
from judgekit.rubric import Rubric
from judgekit.runs.records import Judgement

PROTOCOLS: Mapping[str, Callable[[Rubric, BlindItem], Dialogue[Judgement]]] = {
    "direct": direct,
    "checklist": checklist,
}


def protocol_for(rubric: Rubric, wanted: str | None) -> str:
    """The wanted protocol, or the rubric's default."""
    default = rubric.spec.protocols[0]
    if wanted and wanted not in rubric.spec.protocols:
        raise InputError(
            f"Rubric {rubric.name} has no {wanted} protocol. Use --protocol {default}."
        )
    return wanted or default
