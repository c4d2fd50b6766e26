"""What a run found wrong with itself, as its summary keeps it. The rules are in callbacks/."""

from typing import TypedDict


class Finding(TypedDict):
    kind: str  # a key of PHRASES
    agent_steps: int  # when it was found
    message: str  # the measured fact, its likeliest cause, and the key to try


# Each reads on as "... by step 40,000" or "... in 3 of 3 seeds".
PHRASES = {
    "no_updates": "hardly any updates",
    "values_diverge": "values diverged",
    "dead_units": "hidden units died",
    "no_reward": "no reward",
    "support_too_narrow": "support too narrow",
    "forgot": "forgot its best play",
}


def in_brief(finding: Finding) -> str:
    return f"{PHRASES[finding['kind']]} by step {finding['agent_steps']:,}"
