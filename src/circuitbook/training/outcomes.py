"""The names of what a run can become, and the rule between them."""

TWO_STAGE, SINGLE_STAGE = TYPES = ("two-stage", "single-stage")
NOT_LEARNED, DIVERGED = "not learned", "diverged"
LEARNED_ACCURACY = 0.95
TWO_STAGE_ACCURACY = 0.5


def outcome(own_accuracy: float, ablated_accuracy: float, diverged: bool) -> str:
    """From sample accuracy with every attention layer, and with only the first."""
    if diverged:
        return DIVERGED
    if own_accuracy < LEARNED_ACCURACY:
        return NOT_LEARNED
    return TWO_STAGE if ablated_accuracy <= TWO_STAGE_ACCURACY else SINGLE_STAGE
