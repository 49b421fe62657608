"""Section F: the one answer that is a number."""

from cnnlab.judge.api import HiddenTrial, check, number

RECEPTIVE_FIELD = 18
MISTAKES = {
    7: "The pools are left out.",
    9: "The strides are ignored: after a pool, one step covers more input pixels.",
    15: "The pools' strides are counted, but a pool's own window widens the field too.",
    21: "A pool's stride is applied too early: it affects only the layers after it.",
    RECEPTIVE_FIELD**2: "That is the area. The question asks for the width.",
}


@check("field")
def field(t: HiddenTrial) -> None:
    found = number(t.value("RECEPTIVE_FIELD"), "RECEPTIVE_FIELD")
    named = [message for value, message in MISTAKES.items() if value == found]
    t.require(
        found == RECEPTIVE_FIELD, " ".join([f"The field is not {found:g} pixels wide.", *named])
    )
